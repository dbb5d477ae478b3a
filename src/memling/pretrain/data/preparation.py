"""Preparing a curriculum for training: lexicons, views, tokenizers and packed rows on disk."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from tokenizers import Tokenizer

from memling.corpus.lines import Ints, Lines, count_words, iter_blocks
from memling.corpus.stages import Curriculum
from memling.errors import InputError
from memling.files.text import read_text
from memling.files.writing import write_atomically, write_text
from memling.lexicon.history import build_history_tables, select_notable_percepts
from memling.lexicon.learning import LexiconLearner, learn_stages
from memling.lexicon.lexicon import Lexicon
from memling.pretrain.data.packing import TokenArray
from memling.pretrain.data.rows import TokenizedLines, pack_held_out, pack_views, repack_rows
from memling.pretrain.data.stage_order import StageText, split_curriculum
from memling.pretrain.data.views import build_example_table, iter_views
from memling.pretrain.manifest import PretrainingManifest, PretrainingRun
from memling.pretrain.settings import PretrainSettings
from memling.pretrain.tokenizers.bpe import find_usable_ids
from memling.pretrain.tokenizers.encoding import encode_lines
from memling.pretrain.tokenizers.training import learn_tokenizers
from memling.runs.progress import track_progress
from memling.stats.rng import create_rng

SHARD_BYTES = 64 << 20


@dataclass(frozen=True)
class ValidationRows:
    """The held-out lines of the whole corpus, unshaped, in one stage's tokens."""

    rows: TokenArray
    line_numbers: Ints
    """The line or passage that each piece in the rows comes from, since a long line is split into several."""


@dataclass(frozen=True)
class PreparedStage:
    """A stage that is ready to train on. The first has the number 1."""

    number: int
    tokenizer: Tokenizer
    rows: TokenArray
    """The packed lines of all its views, memory-mapped."""
    words: NDArray[np.float64]
    """The number of words that each row counts as."""
    held_out: Mapping[int, ValidationRows] = field(default_factory=dict)
    """The validation rows for each row length that the run uses. It is empty if no lines are held out."""
    line_starts: NDArray[np.uint8] | None = None
    """For each row, a bitmask of the first tokens of lines. Only `early_lengths` needs it."""

    def read_rows(self, row_indices: Ints, row_tokens: int, rng: np.random.Generator) -> Ints:
        """Return the rows at `row_indices`, repacked if `row_tokens` is less than their stored length."""
        rows = self.rows[row_indices]
        if self.line_starts is not None and row_tokens < rows.shape[1]:
            starts_line = np.unpackbits(self.line_starts[row_indices], axis=1, count=rows.shape[1]).view(bool)
            rows = repack_rows(rows, starts_line, row_tokens, rng)
        return rows.astype(np.int64)


def prepare_stages(
    run: PretrainingRun, curriculum: Curriculum, settings: PretrainSettings, cache_directory: Path | None = None
) -> None:
    """Write the stages to the run directory, unless they exist. Tokenizers are cached in `cache_directory`."""
    if not (run.work / "prepared").exists():
        _write_stages(run, curriculum, settings, cache_directory or run.work)
        write_text(run.work / "prepared", "")


def load_stages(run: PretrainingRun, settings: PretrainSettings) -> list[PreparedStage]:
    """Load the stages that `prepare_stages` wrote."""
    stages = []
    for stage_number in range(1, settings.stage_count + 1):
        tokenizer = Tokenizer.from_str(read_text(_get_tokenizer_path(run, stage_number)))
        rows = _load_array(run, "rows", stage_number)
        words = _load_array(run, "words", stage_number)
        held_out = {}
        if run.manifest["held_out_lines"]:
            for row_tokens in settings.row_lengths:
                names = _get_held_out_names(row_tokens, settings)
                held_out[row_tokens] = ValidationRows(*(_load_array(run, name, stage_number) for name in names))
        line_starts = _load_array(run, "line-starts", stage_number) if len(settings.row_lengths) > 1 else None
        stages.append(PreparedStage(stage_number, tokenizer, rows, words, held_out, line_starts))
    return stages


def _get_tokenizer_path(run: PretrainingRun, stage_number: int) -> Path:
    return run.path / "tokenizers" / f"stage-{stage_number}.json"


def _get_array_path(run: PretrainingRun, name: str, stage_number: int) -> Path:
    return run.work / f"{name}-{stage_number}.npy"


def _load_array(run: PretrainingRun, name: str, stage_number: int) -> NDArray[Any]:
    file = _get_array_path(run, name, stage_number)
    try:
        return np.load(file, mmap_mode="r")
    except ValueError, EOFError, FileNotFoundError:
        raise InputError(f"{file} is damaged. Delete {run.work / 'prepared'} to regenerate it.") from None


def _save_array(run: PretrainingRun, name: str, stage_number: int, array: NDArray[Any]) -> None:
    with (
        write_atomically(_get_array_path(run, name, stage_number)) as temporary_path,
        temporary_path.open("wb") as file,
    ):
        np.save(file, array)


def _write_stages(
    run: PretrainingRun, curriculum: Curriculum, settings: PretrainSettings, cache_directory: Path
) -> None:
    texts, held_out = split_curriculum(curriculum, settings)
    stage_lines = [text.lines for text in texts]
    lexicons = _learn_lexicons(run, stage_lines, settings)
    tokenizers = learn_tokenizers(stage_lines, settings, cache_directory)
    if not settings.curriculum:
        texts = [StageText.concatenate(texts)]
        lexicons = lexicons[-1:]

    summaries, examples = [], []
    with track_progress("Shaping and packing", len(texts)) as advance:
        for stage_number, (text, lexicon, tokenizer) in enumerate(zip(texts, lexicons, tokenizers, strict=True), 1):
            write_text(_get_tokenizer_path(run, stage_number), tokenizer.to_str())
            training_text = text.select_training_lines(settings)
            lines = training_text.lines
            summary: dict[str, Any] = {
                "stage": stage_number,
                "lines": len(lines),
                "words": int(count_words(lines).sum()),
            }
            if lexicon is not None:
                lexicon.save(run.path / "lexicons" / f"stage-{stage_number}.json")
                examples.append(build_example_table(stage_number, text.lines, lexicon, settings))
                summary["percepts"] = len(lexicon)
            summary["vocabulary"] = len(find_usable_ids(tokenizer))
            summary |= _write_rows(run, stage_number, training_text, lexicon, tokenizer, settings)
            summary["sources"] = ", ".join(text.sources)
            summaries.append(summary)
            if len(held_out.lines):
                _write_held_out(run, stage_number, held_out, tokenizer, settings)
            advance(1)
    run.write_table("stages", pd.DataFrame(summaries))
    if examples:
        run.write_table("examples", pd.concat(examples))
    run.update_manifest(PretrainingManifest(stage_method=curriculum.method, held_out_lines=len(held_out.lines)))


def _learn_lexicons(run: PretrainingRun, stages: list[Lines], settings: PretrainSettings) -> Sequence[Lexicon | None]:
    """Learn the lexicon of each stage, and write the tables of its growth. Only shaping needs it."""
    if settings.shaping == "off":
        return [None] * len(stages)
    lexicons = list(learn_stages(stages, settings))
    run.write_tables(
        build_history_tables(partial(LexiconLearner, stages, settings), select_notable_percepts(lexicons[-1]))
    )
    return lexicons


def _write_rows(
    run: PretrainingRun,
    stage_number: int,
    text: StageText,
    lexicon: Lexicon | None,
    tokenizer: Tokenizer,
    settings: PretrainSettings,
) -> dict[str, int]:
    """Shape, tokenize and pack a stage, and return its counts of tokens and rows.

    The stage is processed in shards, so that memory use does not grow with the stage's views.
    """
    view_rng = create_rng(settings.seed, "views", stage_number)
    packing_rng = create_rng(settings.seed, "packing", stage_number)
    token_counts: Counter[str] = Counter()
    row_words, line_starts = [], []
    row_count = first_line = 0
    with (
        write_atomically(_get_array_path(run, "rows", stage_number)) as temporary_path,
        temporary_path.open("wb") as file,
    ):
        for shard in iter_blocks(text.lines, SHARD_BYTES):
            words, positions = count_words(shard), text.positions[first_line:]
            views = []
            for view, view_lines, originals in iter_views(shard, lexicon, settings, view_rng):
                ids, lengths = encode_lines(tokenizer, view_lines)
                token_counts[f"{view}_tokens"] += len(ids)
                view_words = count_words(view_lines) if settings.view_words == "spaces" else words[originals]
                views.append(TokenizedLines(ids, lengths, view_words, positions[originals]))
            packed = pack_views(views, settings, packing_rng)
            row_words.append(packed.words)
            line_starts.append(packed.line_starts)
            row_count += len(packed.rows)
            first_line += len(shard)
            _append_rows(file, packed.rows, row_count)
    _save_array(run, "words", stage_number, np.concatenate(row_words))
    _save_array(run, "line-starts", stage_number, np.concatenate(line_starts))
    return {**token_counts, "rows": row_count}


def _append_rows(file: BinaryIO, rows: TokenArray, total_rows: int) -> None:
    """Add rows to a .npy file. NumPy pads the header so that it keeps its length as the first axis grows."""
    header = np.lib.format.header_data_from_array_1_0(rows) | {"shape": (total_rows, rows.shape[1])}
    file.seek(0)
    np.lib.format.write_array_header_1_0(file, header)
    file.seek(0, os.SEEK_END)
    file.write(rows.data)


def _write_held_out(
    run: PretrainingRun, stage_number: int, text: StageText, tokenizer: Tokenizer, settings: PretrainSettings
) -> None:
    tokenized = TokenizedLines(*encode_lines(tokenizer, text.lines), count_words(text.lines), text.positions)
    for row_tokens in settings.row_lengths:
        arrays = pack_held_out(tokenized, settings, row_tokens, create_rng(0, "packing"))
        for name, array in zip(_get_held_out_names(row_tokens, settings), arrays, strict=True):
            _save_array(run, name, stage_number, array)


def _get_held_out_names(row_tokens: int, settings: PretrainSettings) -> tuple[str, str]:
    """Return the names under which the fields of a `ValidationRows` are stored."""
    prefix = "" if row_tokens == settings.row_tokens else f"early-{row_tokens}-"
    return f"{prefix}held-out", f"{prefix}line-numbers"
