"""Aligning responses with their targets, and scoring them."""
