"""Ranking candidate phrases by their plausibility under a language model."""

from dataclasses import dataclass

import numpy as np

from memling.files.paths import PathArg
from memling.stats.intervals import Floats
from memling.stimuli.design.usage import Phrases, UsageIndex
lazy from memling.lm.scoring.job import score

# The cost of a candidate for each standard deviation by which its plausibility is below the mean.
MODEL_WEIGHT = 1.0


@dataclass(frozen=True)
class PlausibilityModel:
    """`model` and `device` are the arguments of `memling.score`."""

    model: PathArg
    device: str

    def score_phrases(self, usage: UsageIndex, phrases: Phrases) -> Floats:
        """Return each phrase's log probability as a statement or a question, minus its unigram one, per word.

        Subtracting the unigram log probability keeps rare words from making a phrase implausible.
        """
        texts = usage.decode_phrases(phrases)
        scores = score(self.model, [text + mark for mark in ".?" for text in texts], device=self.device)
        statements, questions = scores["log_prob"].to_numpy(float).reshape(2, -1)
        unigram_log_probs = np.log(usage.word_counts[phrases] / len(usage.ids)).sum(axis=1)
        return np.asarray((np.logaddexp(statements, questions) - unigram_log_probs) / phrases.shape[1])


def compute_model_costs(plausibilities: Floats) -> Floats:
    """Return the term that the model adds to each candidate's cost."""
    return MODEL_WEIGHT * (plausibilities.mean() - plausibilities) / (plausibilities.std() or 1)
