"""Tasks in which a model ranks candidates that end in a completion, as in BabyLM 2026."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from statistics import mean
from typing import Any

import numpy as np
import pandas as pd

from memling.errors import InputError
from memling.evaluate.settings import TaskSettings
from memling.evaluate.task_files import TaskFile
from memling.evaluate.tasks.base import Candidate, Scorer, Task, TaskFormat
from memling.lm.settings import StartToken

Item = Mapping[Any, Any]


class Ranking(TaskFormat):
    """A subclass names its `columns` and lists an item's `candidates`.

    The first candidate is the right one, unless `read` gives the items a column `right` with its number.
    """

    start_token: StartToken = "tokenizer"
    first_number = 0
    """The number of an item's first candidate, in the file and in the table of items."""

    @abstractmethod
    def candidates(self, item: Item) -> list[Candidate]:
        """The texts among which the model chooses."""

    def answer(self, candidate: Candidate) -> str:
        """How the table of items shows the candidate that won."""
        return candidate.completion

    def task(self, suite: str, name: str, *files: TaskFile) -> Task:
        """Unless the format states its chance level, that follows from the items' numbers of candidates."""
        task = super().task(suite, name, *files)
        if self.chance is None:
            with suppress(InputError):  # The task raises the same error when it is evaluated.
                items = task.items(TaskSettings()).to_dict("records")
                task = replace(task, chance=mean(100 / len(self.candidates(item)) for item in items))
        return task

    def parse_right_numbers(
        self, file: TaskFile, cells: pd.Series[str], counts: int | pd.Series[int]
    ) -> pd.Series[int]:
        """Parse the `cells` with the right candidates' numbers. `counts` is each item's number of candidates."""
        numbers = pd.to_numeric(cells, errors="coerce")
        is_valid = (numbers % 1 == 0) & (numbers >= self.first_number) & (numbers < self.first_number + counts)
        if not is_valid.all():
            line = cells.index[~is_valid][0]
            raise InputError(
                f"{file}, line {line}: {cells.name!r} must be the number of one of the item's candidates, "
                f"counted from {self.first_number}, and not {cells.loc[line]!r}."
            )
        return numbers.astype(int)

    def list_task_names(self, file: TaskFile, read_names: Callable[[TaskFile], Iterable[str]]) -> list[str]:
        """Return the names of the tasks in `file`. A malformed file is one task, which fails when it is read."""
        try:
            return sorted(set(read_names(file))) or [file.name]
        except InputError:
            return [file.name]

    def score(self, items: pd.DataFrame, scorer: Scorer) -> pd.DataFrame:
        candidates = [self.candidates(item) for item in items.to_dict("records")]
        scores = scorer.score_completions(items, candidates)
        ranked = scores.per_token() if scorer.per_token else scores
        items = items if "right" in items else items.assign(right=self.first_number)
        choice = ranked.choice()
        measures: dict[str, Any] = {}
        for column in range(scores.log_probs.shape[1]):
            exists = np.array([column < len(item_candidates) for item_candidates in candidates])
            number = self.first_number + column
            measures[f"log_prob_{number}"] = np.where(exists, scores.log_probs[:, column], np.nan)
            measures[f"tokens_{number}"] = scores.tokens[:, column]
        return items.assign(
            **measures,
            choice=self.first_number + choice,
            answer=[
                self.answer(item_candidates[chosen]) for item_candidates, chosen in zip(candidates, choice, strict=True)
            ],
            correct=ranked.credit(items["right"] - self.first_number),
            unknown_tokens=scores.unknown_tokens.sum(axis=1),
        )
