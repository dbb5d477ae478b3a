"""The views of a stage's text that training sees beside the original (CogMemLM, section 2.3), and their control."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from memling.compute.jit import jit
from memling.corpus.lines import Bytes, Ints, Lines, as_lines, count_words, from_bytes, to_bytes
from memling.lexicon.lexicon import Lexicon
from memling.lexicon.shaping import SPACE
from memling.pretrain.data.stage_order import compute_block_size
from memling.pretrain.settings import PretrainSettings
from memling.pretrain.tokenizers.encoding import CUT
from memling.stats.rng import create_rng

EXAMPLE_SENTENCES = [
    "what are you doing with that little spoon?",
    "the children wanted to play in the garden.",
    "she said that it was already getting darker.",
]
"""Invented sentences, which a run shows instead of its corpus, since that may be private."""
EXAMPLE_WORD_COUNT = 7


def iter_views(
    lines: Lines, lexicon: Lexicon | None, settings: PretrainSettings, rng: np.random.Generator
) -> Iterator[tuple[str, Lines, Ints]]:
    """Yield each view that is trained on: its name, its lines, and the index of the original of each."""
    indices = np.arange(len(lines))
    yield "original", lines, indices
    if lexicon is not None:
        share = settings.effective_shaped_share
        block_lines = compute_block_size(int(share * len(lines)), settings)
        selected = rng.random(math.ceil(len(lines) / block_lines))[indices // block_lines] < share
        for view, shaped in _iter_shaped_views(lines.filter(selected), lexicon, settings, rng):
            yield view, shaped, indices[selected]


def _iter_shaped_views(
    lines: Lines, lexicon: Lexicon, settings: PretrainSettings, rng: np.random.Generator
) -> Iterator[tuple[str, Lines]]:
    """Yield the name and the lines of the coarse view, and then of the fine view."""
    separator = " " if settings.shaping == "text" else CUT
    for view in ("coarse", "fine"):
        shaped = lexicon.shape_lines(lines, view, separator, backend=settings.backend)
        if settings.cuts == "random":
            # A cut at a space changes nothing, and any other adds one byte.
            counts = _count_bytes(shaped) - _count_bytes(lines)
            shaped = insert_random_cuts(lines, counts, separator, rng)
        yield view, shaped


def build_example_table(number: int, lines: Lines, lexicon: Lexicon, settings: PretrainSettings) -> pd.DataFrame:
    """Return `EXAMPLE_SENTENCES` in each view, or with `save_text` a few of `lines`. A bar shows a token boundary."""
    rng = create_rng(settings.seed, "examples", number)
    if settings.save_text:
        distances = np.abs(count_words(lines) - EXAMPLE_WORD_COUNT) + rng.random(len(lines))
        selected = lines.take(np.argsort(distances)[: len(EXAMPLE_SENTENCES)])
    else:
        selected = as_lines(EXAMPLE_SENTENCES)
    columns = {"original": selected.to_pylist()}
    for view, shaped in _iter_shaped_views(selected, lexicon, settings, rng):
        columns[view] = [line.replace(CUT, "|") for line in shaped.to_pylist()]
    return pd.DataFrame({"stage": number, **columns})


def _count_bytes(lines: Lines) -> Ints:
    _, offsets = to_bytes(lines)
    return np.diff(offsets)


def insert_random_cuts(lines: Lines, counts: Ints, separator: str, rng: np.random.Generator) -> Lines:
    """Insert `counts[i]` separators into line i, at random positions between the characters of its words."""
    text, offsets = to_bytes(lines)
    return from_bytes(*_insert_random_cuts(text, offsets, counts, ord(separator), rng))


@jit()
def _insert_random_cuts(
    text: Bytes, offsets: Ints, counts: Ints, separator: int, rng: np.random.Generator
) -> tuple[Bytes, Ints]:
    def can_cut_before(position: int) -> bool:
        continues_character = text[position] & 0xC0 == 0x80  # In UTF-8, such a byte starts with the bits 10.
        return text[position - 1] != SPACE and text[position] != SPACE and not continues_character

    out = np.empty(offsets[-1] - offsets[0] + counts.sum(), np.uint8)
    out_offsets = np.zeros(len(offsets), np.int64)
    written = 0
    for line in range(len(counts)):
        start, end = offsets[line], offsets[line + 1]
        cuts_left = counts[line]
        candidates_left = 0
        for position in range(start + 1, end):
            if can_cut_before(position):
                candidates_left += 1
        for position in range(start, end):
            if position > start and can_cut_before(position):
                # Cutting with this probability makes every choice of positions equally likely.
                if rng.random() * candidates_left < cuts_left:
                    out[written] = separator
                    written += 1
                    cuts_left -= 1
                candidates_left -= 1
            out[written] = text[position]
            written += 1
        out_offsets[line + 1] = written
    return out[:written], out_offsets
