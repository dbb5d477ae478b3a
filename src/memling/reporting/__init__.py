"""The report: one self-contained page, built from a run directory alone."""
