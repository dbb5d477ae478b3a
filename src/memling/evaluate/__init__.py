"""Evaluating language models on tasks."""
