"""Reading corpora, splitting them into words and curriculum stages, and generating a synthetic corpus."""
