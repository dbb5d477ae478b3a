"""Tokenizing targets and transcriptions, and the rules and dictionaries of each language."""
