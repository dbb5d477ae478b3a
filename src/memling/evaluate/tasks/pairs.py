"""Minimal pairs in a table or in JSON lines: a good sentence and a bad one in each row."""

import pandas as pd

from memling.evaluate.task_files import TaskFile
from memling.evaluate.tasks.base import CandidateScores, Scorer, TaskFormat

PAIR = ("sentence_good", "sentence_bad")
LONG_ALIASES = {"good_sentence": "sentence_good", "bad_sentence": "sentence_bad"}


class MinimalPairs(TaskFormat):
    title = "Minimal pairs"
    description = "A pair is right when the good sentence has the higher log-probability, and a tie scores a half."
    columns = PAIR
    aliases = LONG_ALIASES | {"good": "sentence_good", "bad": "sentence_bad"}
    chance = 50.0

    def recognises(self, file: TaskFile) -> bool:
        # A tokenizer's vocab.json also has the fields "good" and "bad".
        return file.has_columns(PAIR, LONG_ALIASES if file.is_json else self.aliases)

    def score(self, items: pd.DataFrame, scorer: Scorer) -> pd.DataFrame:
        scores = self.score_pairs(items, scorer)
        ranked = scores.per_token() if scorer.per_token else scores
        return items.assign(
            leading_space=scorer.leading_space,
            log_prob_good=scores.log_probs[:, 0],
            log_prob_bad=scores.log_probs[:, 1],
            choice=ranked.choice(),
            correct=ranked.credit(right=0),
            unknown_tokens=scores.unknown_tokens.sum(axis=1),
        )

    def score_pairs(self, items: pd.DataFrame, scorer: Scorer) -> CandidateScores:
        return scorer.score(items, PAIR)
