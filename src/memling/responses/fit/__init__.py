"""Correlating the scores of a recall run's models with those of the participants, over sentences and over words."""
