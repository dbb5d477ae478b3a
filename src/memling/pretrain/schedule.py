"""The rows, row length and learning rate of each step. All are functions of its index, so a run can resume."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from memling.corpus.lines import Ints
from memling.errors import InputError
from memling.pretrain.settings import PretrainSettings
from memling.stats.rng import create_rng

WORD_COUNT_TOLERANCE = 0.001
"""A row's word count may be fractional, so a sum of them has rounding error."""


@dataclass(frozen=True)
class TrainingStep:
    index: int
    """Counted from 0, through all stages."""
    row_indices: Ints
    row_tokens: int
    learning_rate: float
    starts_stage: bool
    ends_stage: bool


class TrainingSchedule:
    """The steps of a run, given the number of words in each row of each stage."""

    def __init__(self, stage_words: Sequence[NDArray[np.float64]], settings: PretrainSettings) -> None:
        self.stage_row_counts = [len(words) for words in stage_words]
        self.settings = settings
        # A read is one use of a row, so a stage that runs for two epochs has twice as many reads as rows.
        if settings.words is None:
            self.stage_read_counts = count_rows_to_read(self.stage_row_counts, settings)
        else:
            self.stage_read_counts = self._count_rows_within_budget(settings.words, stage_words)
        self.stage_steps = count_stage_steps(self.stage_read_counts, settings)
        self.total_steps = sum(self.stage_steps)

    def iter_remaining_steps(self, stage_number: int, steps_done: int) -> Iterator[TrainingStep]:
        """Yield the steps of a stage that remain after `steps_done` steps of the run. `stage_number` starts at 1."""
        index, settings = stage_number - 1, self.settings
        step_count = self.stage_steps[index]
        steps_before = sum(self.stage_steps[:index])
        first_step = steps_done - steps_before
        get_epoch_order = partial(self.get_epoch_order, stage_number)
        batch_indices = iter_batch_indices(
            self.stage_row_counts[index],
            self.stage_read_counts[index],
            settings.batch_rows,
            first_step,
            get_epoch_order,
        )
        for step, row_indices in enumerate(batch_indices, first_step):
            yield TrainingStep(
                index=steps_before + step,
                row_indices=row_indices,
                row_tokens=get_row_length((steps_before + step + 1) / self.total_steps, settings),
                learning_rate=compute_learning_rate(step, step_count, settings),
                starts_stage=step == 0,
                ends_stage=step == step_count - 1,
            )

    def get_epoch_order(self, stage_number: int, epoch: int) -> Ints:
        row_count = self.stage_row_counts[stage_number - 1]
        if self.settings.line_order == "given":
            return np.arange(row_count)
        return create_rng(self.settings.seed, "order", stage_number, epoch).permutation(row_count)

    def _count_rows_within_budget(self, budget: int, stage_words: Sequence[NDArray[np.float64]]) -> list[int]:
        """Return the maximum number of rows that each stage reads, if `budget` words are divided by stage size."""
        sizes = [float(words.sum()) for words in stage_words]
        # Each stage is allotted at least the words of its largest row.
        reserves = [float(words.max()) + WORD_COUNT_TOLERANCE for words in stage_words]
        if sum(reserves) > budget:
            raise InputError(f"words={budget} leaves a stage less than one row. Raise it, and use a new directory.")
        words_left, read_counts = budget + WORD_COUNT_TOLERANCE, []
        for index, words in enumerate(stage_words):
            share = words_left * sizes[index] / sum(sizes[index:])
            allowance = np.clip(share, reserves[index], words_left - sum(reserves[index + 1 :]))
            epochs, remainder = divmod(allowance, sizes[index])
            last_epoch = words[self.get_epoch_order(index + 1, int(epochs))]
            row_count = int(np.searchsorted(last_epoch.cumsum(), remainder, side="right"))
            read_counts.append(int(epochs) * len(words) + row_count)
            words_left -= epochs * sizes[index] + last_epoch[:row_count].sum()
        return read_counts


def count_rows_to_read(stage_row_counts: Sequence[int], settings: PretrainSettings) -> list[int]:
    """Return the number of rows that each stage reads, repeats included, under a budget of `epochs` or `steps`."""
    if settings.steps is None:
        return [max(1, round(settings.epochs * row_count)) for row_count in stage_row_counts]
    # Each stage gets one step, and the rest are divided by stage size.
    other_steps = settings.steps - len(stage_row_counts)
    edges = np.round(np.cumsum([0, *stage_row_counts]) / sum(stage_row_counts) * other_steps)
    return [int(1 + steps) * settings.batch_rows for steps in np.diff(edges)]


def count_stage_steps(read_counts: Sequence[int], settings: PretrainSettings) -> list[int]:
    """Return the number of steps in which each stage's rows are read. A stage's last step may be short."""
    return [math.ceil(row_count / settings.batch_rows) for row_count in read_counts]


def iter_batch_indices(
    row_count: int, read_count: int, batch_rows: int, first_step: int, get_epoch_order: Callable[[int], Ints]
) -> Iterator[Ints]:
    """Yield the row indices of each step of a stage from `first_step` on. A batch may span two epochs."""
    epoch, already_read = divmod(first_step * batch_rows, row_count)
    queue = get_epoch_order(epoch)[already_read:]
    for start in range(first_step * batch_rows, read_count, batch_rows):
        size = min(batch_rows, read_count - start)
        while len(queue) < size:
            epoch += 1
            queue = np.concatenate([queue, get_epoch_order(epoch)])
        yield queue[:size]
        queue = queue[size:]


def get_row_length(progress: float, settings: PretrainSettings) -> int:
    """Return the row length of the step after which the share `progress` of all steps is complete."""
    if settings.context == "line":
        return settings.row_tokens
    lengths = [*settings.early_lengths, settings.row_tokens]
    return min(lengths[bisect_left(settings.early_until, progress)], settings.row_tokens)


def compute_learning_rate(step: int, steps: int, settings: PretrainSettings) -> float:
    """Return the learning rate at `step` of a stage's `steps`: a linear warm-up, then a linear decay towards zero."""
    warmup_steps = max(1, round(settings.warmup * steps))
    rising = (step + 1) / warmup_steps
    falling = (steps - step) / (steps - warmup_steps + 1)
    return settings.learning_rate * min(rising, falling)
