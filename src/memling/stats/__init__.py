"""Estimates, confidence intervals, significance tests and random streams."""
