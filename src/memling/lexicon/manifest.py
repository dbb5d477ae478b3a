"""The `Run` class of `lexicon trace`. Its manifest has only the keys that all runs share."""

from memling.runs.run import Run


class LexiconRun(Run):
    KIND = "lexicon"
