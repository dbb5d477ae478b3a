"""The surprisal of words in their left context."""
