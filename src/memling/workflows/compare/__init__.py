"""Comparing runs of one type with the first, which is the baseline."""
