"""Ablations: pre-training under several conditions, and the paired differences between them."""
