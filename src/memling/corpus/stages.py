"""Splitting a corpus into curriculum stages of increasing complexity (CogMemLM, section 2.1 and Table 1).

The paper's Table 1 assigns the ten BabyLM 2023 files. Other corpora are assigned by the `stages` setting, or else by
measured complexity.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from memling.corpus.lines import Ints, Lines, concatenate_lines, count_words, index_words
from memling.corpus.readers.formats import get_babylm_name
from memling.corpus.reading import Corpus, CorpusFile
from memling.errors import InputError, format_truncated_list
from memling.runs.progress import log

# A file with several stages is split into consecutive parts with equal word counts.
TABLE_1: Mapping[str, Sequence[int]] = {
    "aochildes": [1],
    "cbt": [1],
    "children_stories": [1],
    "open_subtitles": [1, 2, 3, 4],
    "switchboard": [2],
    "bnc_spoken": [2],
    "simple_wikipedia": [2, 3],
    "qed": [3],
    "wikipedia": [4],
    "gutenberg": [4],
    # The names from 2024 on.
    "childes": [1],
    "simple_wiki": [2, 3],
}
TABLE_1_STAGE_COUNT = 4

MAX_PASSAGE_LINES = 100
MIN_PASSAGE_COUNT = 200


@dataclass(frozen=True)
class Curriculum:
    """`method` is "babylm", "table" or "complexity". Each stage lists its part of each file."""

    method: str
    stages: list[list[CorpusFile]]
    corpus: Corpus
    line_stages: Ints
    """The zero-based stage index of each line of `corpus`."""

    def get_stage_lines(self) -> list[Lines]:
        return [concatenate_lines(source.lines for source in stage) for stage in self.stages]


def make_curriculum(
    corpus: Corpus, stage_count: int, table: Mapping[str, Sequence[int]] | None = None, *, warn: bool = True
) -> Curriculum:
    """Assign each line of `corpus` to a stage. With `warn`, log a warning if Table 1 matches only in part."""
    names = [get_babylm_name(source.path) for source in corpus.sources]
    if table:
        method, line_stages = "table", _assign_stages_by_table(corpus, _lookup_file_stages(corpus, table))
    elif _matches_table_1(names, stage_count):
        method, line_stages = "babylm", _assign_stages_by_table(corpus, [TABLE_1[name] for name in names])
    else:
        if warn and sum(name in TABLE_1 for name in names) > 1:
            log.warning("Table 1 does not fit these files, so the stages go by measured complexity.")
        method, line_stages = "complexity", _assign_stages_by_complexity(corpus, stage_count)
    stages = [_select_stage_files(corpus, line_stages, stage) for stage in range(stage_count)]
    return Curriculum(method, stages, corpus, np.concatenate(line_stages))


def _matches_table_1(names: Sequence[str], stage_count: int) -> bool:
    """Return whether Table 1 lists every file in `names` and leaves no stage empty."""
    if stage_count != TABLE_1_STAGE_COUNT or not all(name in TABLE_1 for name in names):
        return False
    return len({stage for name in names for stage in TABLE_1[name]}) == stage_count


def _select_stage_files(corpus: Corpus, line_stages: Sequence[Ints], stage: int) -> list[CorpusFile]:
    """Return each file's lines in `stage`. `line_stages` has one array of stage indices per file."""
    return [
        CorpusFile(source.path, source.lines.filter(stages == stage))
        for source, stages in zip(corpus.sources, line_stages, strict=True)
        if (stages == stage).any()
    ]


def _lookup_file_stages(corpus: Corpus, table: Mapping[str, Sequence[int]]) -> list[Sequence[int]]:
    """Return each file's stages in `table`, whose keys are names of files or of their ancestor directories."""
    keys = {key.lower(): key for key in table}
    matched_keys = []
    for source in corpus.sources:
        path = source.path.absolute()
        names = [name.lower() for name in (path.name, path.stem, *reversed(path.parent.parts))]
        matches = [keys[name] for name in names if name in keys]
        if not matches:
            raise InputError(
                f"The `stages` setting has no entry for {source.path}. Its keys are: {format_truncated_list(table)}."
            )
        matched_keys.append(matches[0])
    if unused_keys := [key for key in table if key not in matched_keys]:
        raise InputError(
            f"The `stages` setting names {format_truncated_list(unused_keys)}, which is not in the corpus."
        )
    return [table[key] for key in matched_keys]


def _assign_equal_parts(word_counts: Ints, part_count: int) -> Ints:
    """Split consecutive items into parts with equal word counts. Return the part that contains each item's midpoint."""
    return (2 * np.cumsum(word_counts) - word_counts) * part_count // (2 * max(int(word_counts.sum()), 1))


def _assign_stages_by_table(corpus: Corpus, file_stages: Sequence[Sequence[int]]) -> list[Ints]:
    """Return the zero-based stage index of each file's lines. `file_stages` is one-based."""
    return [
        np.array(stages)[_assign_equal_parts(count_words(source.lines), len(stages))] - 1
        for source, stages in zip(corpus.sources, file_stages, strict=True)
    ]


def _assign_stages_by_complexity(corpus: Corpus, stage_count: int) -> list[Ints]:
    """Rank passages by mean unigram surprisal per line, which increases with line length and word rarity.

    Ranking single lines would fill the first stage with one-word utterances such as "yeah".
    """
    file_lines = np.array([len(source.lines) for source in corpus.sources])
    lines_per_passage = int(np.clip(file_lines.sum() // MIN_PASSAGE_COUNT, 1, MAX_PASSAGE_LINES))
    starts_passage = np.concatenate([np.arange(lines) % lines_per_passage == 0 for lines in file_lines])
    line_passage = np.cumsum(starts_passage) - 1

    _, word_ids, offsets = index_words(pc.utf8_lower(corpus.lines))
    word_surprisal = -np.log2(np.bincount(word_ids) / len(word_ids))
    line_surprisal = np.add.reduceat(word_surprisal[word_ids], offsets[:-1])
    complexity = np.bincount(line_passage, line_surprisal) / np.bincount(line_passage)
    passage_words = np.bincount(line_passage, np.diff(offsets)).astype(np.int64)

    order = np.argsort(complexity, kind="stable")
    passage_stage = np.empty_like(order)
    passage_stage[order] = _assign_equal_parts(passage_words[order], stage_count)
    return np.split(passage_stage[line_passage], np.cumsum(file_lines)[:-1])
