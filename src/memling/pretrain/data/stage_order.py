"""A curriculum's stages in the order in which they are trained, with some lines held out for validation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from memling.corpus.lines import Ints, Lines, concatenate_lines
from memling.corpus.reading import Corpus, compute_line_positions, read_corpus
from memling.corpus.stages import Curriculum
from memling.errors import InputError
from memling.pretrain.settings import PretrainSettings
from memling.stats.rng import create_rng

MAX_HELD_OUT_LINES = 5000
MAX_BLOCK_SIZE = 50
MIN_BLOCK_COUNT = 4


@dataclass(frozen=True)
class StageText:
    """A stage's lines, whether each is held out, and the names of the files that they come from."""

    lines: Lines
    positions: Ints
    """Each line's position in the corpus. See `compute_line_positions`."""
    held_out: NDArray[np.bool_]
    sources: list[str]

    @classmethod
    def concatenate(cls, texts: list[Self]) -> Self:
        lines = concatenate_lines(text.lines for text in texts)
        positions = np.concatenate([text.positions for text in texts])
        held_out = np.concatenate([text.held_out for text in texts])
        sources = dict.fromkeys(name for text in texts for name in text.sources)
        return cls(lines, positions, held_out, list(sources))

    def select_lines(self, indices: Ints) -> Self:
        return type(self)(self.lines.take(indices), self.positions[indices], self.held_out[indices], self.sources)

    def select_training_lines(self, settings: PretrainSettings) -> Self:
        """Return the lines that are not held out, in corpus order if `context` or `line_order` requires it."""
        indices = np.flatnonzero(~self.held_out)
        if settings.context == "passage" or settings.line_order == "given":
            indices = indices[np.argsort(self.positions[indices], kind="stable")]
        return self.select_lines(indices)


def split_curriculum(curriculum: Curriculum, settings: PretrainSettings) -> tuple[list[StageText], StageText]:
    """Return the stages and the held-out lines. The same lines are held out whatever the seed or the stages' order."""
    stages = curriculum.get_stage_lines()
    positions = _compute_positions(curriculum.corpus, settings)
    validation = read_validation_file(settings)
    share = 0.0 if validation else min(settings.validation, MAX_HELD_OUT_LINES / len(positions))
    texts = []
    for index, (lines, files) in enumerate(zip(stages, curriculum.stages, strict=True)):
        count = int(share * len(lines))
        ranks = _permute_blocks(len(lines), compute_block_size(count, settings), create_rng(0, "held out", index))
        sources = dict.fromkeys(file.path.name for file in files)
        texts.append(StageText(lines, positions[curriculum.line_stages == index], ranks < count, list(sources)))
    if validation:
        held_out = StageText(
            validation.lines, _compute_positions(validation, settings), np.ones(len(validation.lines), bool), []
        )
    else:
        held_out = StageText.concatenate([text.select_lines(np.flatnonzero(text.held_out)) for text in texts])

    if settings.stage_order == "random":
        texts = _assign_random_stages(StageText.concatenate(texts), len(texts), settings)
    elif settings.stage_order == "reversed":
        texts.reverse()
    return texts, held_out


def read_validation_file(settings: PretrainSettings) -> Corpus | None:
    if settings.validation_file is None:
        return None
    try:
        return read_corpus(Path(settings.validation_file), settings)
    except InputError as error:
        raise InputError(f"Setting validation_file: {error}") from None


def compute_block_size(line_count: int, settings: PretrainSettings) -> int:
    """Return the number of adjacent lines that are sampled as one block, when `line_count` lines are sampled."""
    if settings.context == "line":
        return 1
    return max(1, min(MAX_BLOCK_SIZE, line_count // MIN_BLOCK_COUNT))


def _compute_positions(corpus: Corpus, settings: PretrainSettings) -> Ints:
    return compute_line_positions(corpus, settings.document_break, settings.document_heading)


def _permute_blocks(line_count: int, block_lines: int, rng: np.random.Generator) -> Ints:
    """Return a permutation of the lines' indices that keeps blocks of neighbours together."""
    blocks = np.arange(line_count) // block_lines
    block_ranks = rng.permutation(-(-line_count // block_lines))
    return np.argsort(np.argsort(block_ranks[blocks], kind="stable"))


def _assign_random_stages(text: StageText, stage_count: int, settings: PretrainSettings) -> list[StageText]:
    """Assign shuffled blocks to stages round-robin. Held-out lines go last, so every stage has training lines."""
    block_lines = compute_block_size(int(np.count_nonzero(~text.held_out)) // stage_count, settings)
    order = _permute_blocks(len(text.lines), block_lines, create_rng(settings.seed, "random stages"))
    order = order[np.argsort(text.held_out[order], kind="stable")]
    stage_indices = np.arange(len(order)) // block_lines % stage_count
    return [text.select_lines(np.sort(order[stage_indices == stage])) for stage in range(stage_count)]
