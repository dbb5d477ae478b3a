"""The interface between a task format and the evaluation: `Task`, `TaskFormat`, and the `Scorer` that it receives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray

from memling.compute.checkpoints import Checkpoint
from memling.corpus.lines import Ints, Lines
from memling.errors import InputError
from memling.evaluate.manifest import FormatRecord, TaskManifest, TaskRecord, TaskRun
from memling.evaluate.results import get_items_path, get_task_records
from memling.evaluate.settings import EvaluateSettings, TaskSettings
from memling.evaluate.task_files import TaskFile
from memling.files.inputs import compute_fingerprint
from memling.files.writing import write_atomically
from memling.lm.loading import Pretrained
from memling.lm.scoring.sentences import TextScorer, format_model_input
from memling.lm.settings import StartToken
from memling.runs.progress import Advance
from memling.stats.intervals import Floats
from memling.stats.rng import create_rng


@dataclass(frozen=True, eq=False)
class Task:
    suite: str
    name: str
    format: TaskFormat
    files: tuple[TaskFile, ...]
    metric: str
    chance: float | None

    @property
    def key(self) -> str:
        return f"{self.suite}/{self.name}"

    def items(self, settings: TaskSettings) -> pd.DataFrame:
        """The items to be scored, each with its `row` (from 0) and its `line` in the file."""
        return self.sample(self.format.read(self), settings if self.format.can_be_sampled else TaskSettings())

    def sample(self, table: pd.DataFrame, settings: TaskSettings) -> pd.DataFrame:
        """Number a table's rows, and keep up to `limit` of them. The choice depends on no model and no seed."""
        if table.empty:
            raise InputError(f"{self.files[0]} has no items.")
        numbered = table.reset_index(drop=True)
        numbered.insert(0, "line", table.index)
        numbered.insert(0, "row", numbered.index)
        if settings.limit is None or len(table) <= settings.limit:
            return numbered
        rows = {
            "random": np.sort(create_rng(0, "limit", self.name).permutation(len(table))[: settings.limit]),
            "even": np.arange(settings.limit) * len(table) // settings.limit,
        }[settings.sampling]
        return numbered.iloc[rows].reset_index(drop=True)

    def hash_files(self) -> list[str]:
        return [compute_fingerprint("task", file.source)["sha256"] for file in self.files]

    def save_result(self, run: TaskRun, sha256: list[str], items: pd.DataFrame) -> None:
        """Write the scored `items`, add the task and its format to the manifest, and mark `run` as unfinished."""
        with write_atomically(get_items_path(run, self.key)) as temporary_path:
            items.to_parquet(temporary_path, index=False)
        task_format = self.format
        task_record = TaskRecord(format=task_format.name, metric=self.metric, chance=self.chance, sha256=sha256)
        format_record = FormatRecord(
            title=task_format.title,
            description=task_format.description,
            columns=list(task_format.columns),
            table=task_format.table,
        )
        run.update_manifest(
            TaskManifest(
                tasks=get_task_records(run) | {self.key: task_record},
                formats=run.manifest.get("formats", {}) | {task_format.name: format_record},
                finished=None,
            )
        )


class TaskFormat(ABC):
    """A kind of task: how its files are recognised and read, and how a model is scored on its items.

    If its files are tables or JSON lines of texts, a subclass needs only `columns`, `chance` and `score`.
    docs/contributing/extending.md has a worked example.
    """

    name: str
    """The format's key in `FORMATS`, or "module:Class" for a user's own. It is set when the format is loaded."""
    title = "Task"
    description = ""
    """How an item is scored, in a sentence or two for the report."""
    columns: Sequence[str] = ()
    """The columns that hold an item's texts. Two items with the same texts are the same item."""
    aliases: Mapping[str, str] = {}
    """Other names for those columns."""
    metric = "accuracy"
    """A key of `memling.evaluate.metrics.METRICS`."""
    chance: float | None = None
    """What guessing would score, in the metric's unit."""
    table = "items"
    """The table of the run that gets a row for each item."""
    leading_space = False
    start_token: StartToken = "document"
    per_token = False
    """Whether pairs and other candidates are compared by their log-probability per token."""
    can_be_sampled = True
    """Whether `limit` applies to the items."""
    trains_model = False
    needs_corpus = False

    def recognises(self, file: TaskFile) -> bool:
        """Whether the file is one of this format's."""
        return bool(self.columns) and file.has_columns(self.columns, self.aliases)

    def tasks(self, files: Sequence[TaskFile]) -> list[Task]:
        """The tasks in all the files that this format recognised. Usually each file is one."""
        return [self.task(file.suite, file.name, file) for file in files]

    def task(self, suite: str, name: str, *files: TaskFile) -> Task:
        return Task(suite, name, self, files, self.metric, self.chance)

    def read(self, task: Task) -> pd.DataFrame:
        """A row for each item, indexed by line number."""
        return task.files[0].table(self.columns, self.aliases)

    @abstractmethod
    def score(self, items: pd.DataFrame, scorer: Scorer) -> pd.DataFrame:
        """The items with the columns that the metric needs, and with the number of `unknown_tokens` in each.

        An item with unknown tokens is excluded from the score, unless the result has its own column `scored`.
        """


# Equal log-probabilities, summed in another order, can differ by this much.
TIE_TOLERANCE = 1e-9

WHOLE_TEXT = -1

ScoredText = tuple[str, int]
"""A text, and the number of its first characters that are only context. With `WHOLE_TEXT`, even a token that covers no
character is scored, such as a space that the tokenizer adds."""
ScoreCache = dict[tuple[str, ScoredText], tuple[float, int, int]]
"""By start token and text: the log-probability, the number of tokens, and the number of unknown tokens."""
TokenCache = dict[object, Any]
"""Tokenised texts, under keys that each format chooses."""


class Candidate(NamedTuple):
    """A text that ends in a completion. The two parts are joined with nothing between them."""

    context: str
    completion: str


@dataclass(frozen=True)
class CandidateScores:
    """Each array has a row for each item, and a column for each of the item's texts.

    Where an item has fewer texts than others, the rest of its row has a log-probability of minus infinity.
    """

    log_probs: Floats
    tokens: Ints
    unknown_tokens: Ints

    def credit(self, right: ArrayLike) -> Floats:
        """1 for each item whose most probable text is in the column `right`, else 0. Texts that tie share the point."""
        numbers = pd.to_numeric(np.atleast_1d(right), errors="coerce")
        is_column = np.isin(numbers, range(self.log_probs.shape[1]))
        if not is_column.all():
            invalid = np.atleast_1d(right)[~is_column][0]
            raise InputError(
                f"The right answer must be a number from 0 to {self.log_probs.shape[1] - 1}, not {invalid}."
            )
        is_best = self._is_best
        return is_best[np.arange(len(is_best)), numbers.astype(int)] / is_best.sum(axis=1)

    def choice(self) -> Ints:
        """The column of each item's most probable text. A tie is broken by a draw that is the same in every run."""
        draws = 1 + create_rng(0, "ties").random(self.log_probs.shape)
        return (draws * self._is_best).argmax(axis=1)

    def per_token(self) -> CandidateScores:
        """The same, with each log-probability divided by its number of tokens."""
        return replace(self, log_probs=self.log_probs / np.maximum(self.tokens, 1))

    @property
    def _is_best(self) -> NDArray[np.bool_]:
        return self.log_probs >= self.log_probs.max(axis=1, keepdims=True) - TIE_TOLERANCE


@dataclass(frozen=True)
class Scorer:
    """A model, set up for one task."""

    task: Task
    pretrained: Pretrained
    settings: EvaluateSettings
    device: torch.device
    corpus: Lines | None = None
    advance: Advance = lambda share: None
    score_cache: ScoreCache = field(default_factory=dict)
    """The tasks of a run share this, so that a repeated text is scored once."""
    token_cache: TokenCache = field(default_factory=dict)
    """The checkpoints of a model share this, so that each task is tokenised once."""
    default_start_token: StartToken = "document"
    """The start token of the tasks whose protocol prescribes none."""
    checkpoint: Checkpoint | None = None
    """Where a task that trains a model saves its state, so that it resumes after an interruption."""

    @property
    def leading_space(self) -> bool:
        return self.task.format.leading_space if self.settings.leading_space is None else self.settings.leading_space

    @property
    def start_token(self) -> StartToken:
        if self.pretrained.kind != "causal":
            return "document"
        if self.settings.start_token:
            return self.settings.start_token
        protocol_token = self.task.format.start_token
        return self.default_start_token if protocol_token == "document" else protocol_token

    @property
    def per_token(self) -> bool:
        return self.task.format.per_token if self.settings.per_token is None else self.settings.per_token

    def score(self, items: pd.DataFrame, columns: Sequence[str]) -> CandidateScores:
        """Score the texts in these columns of the items."""
        rows = zip(*(items[column].tolist() for column in columns), strict=True)
        texts = [[(format_model_input(text, self.leading_space), WHOLE_TEXT) for text in row] for row in rows]
        return self._score_texts(items, texts)

    def score_completions(self, items: pd.DataFrame, candidates: Sequence[Sequence[Candidate]]) -> CandidateScores:
        """Score each item's candidates as they stand. A token counts if it ends after the completion starts."""
        space = " " if self.leading_space else ""
        texts = [
            [(space + context + completion, len(space + context)) for context, completion in item_texts]
            for item_texts in candidates
        ]
        return self._score_texts(items, texts)

    def _score_texts(self, items: pd.DataFrame, texts: Sequence[Sequence[ScoredText]]) -> CandidateScores:
        start_token = self.start_token
        line_of_text: dict[ScoredText, int] = {}
        for line, item_texts in zip(items["line"].tolist(), texts, strict=True):
            for text in item_texts:
                if (start_token, text) not in self.score_cache:
                    line_of_text.setdefault(text, line)
        sentences = self._tokenise_texts(line_of_text)
        text_scores = zip(
            sentences.compute_log_probs(self.device, self.advance).tolist(),
            sentences.count_by_text(sentences.is_scored).tolist(),
            sentences.count_by_text(sentences.is_unknown).tolist(),
            strict=True,
        )
        for text, text_score in zip(line_of_text, text_scores, strict=True):
            self.score_cache[start_token, text] = text_score

        columns, padding = max(map(len, texts), default=1), (-np.inf, 0, 0)
        rows = [
            [self.score_cache[start_token, text] for text in item_texts] + [padding] * (columns - len(item_texts))
            for item_texts in texts
        ]
        log_probs, tokens, unknown_tokens = np.array(rows).reshape(len(texts), columns, 3).transpose(2, 0, 1)
        return CandidateScores(log_probs, tokens.astype(np.int64), unknown_tokens.astype(np.int64))

    def _tokenise_texts(self, line_of_text: Mapping[ScoredText, int]) -> TextScorer:
        texts = tuple(line_of_text)
        key = (self.start_token, texts)
        if key not in self.token_cache:
            sentences = TextScorer(
                self.pretrained,
                [text for text, _ in texts],
                lambda index: f"{self.task.files[0]}, line {line_of_text[texts[index]]}",
                self.settings.pll == "within_word",
                self.start_token,
            )
            sentences.restrict_to_suffixes(np.array([context_length for _, context_length in texts], np.int64))
            self.token_cache[key] = sentences
        sentences = self.token_cache[key]
        sentences.pretrained = self.pretrained
        return sentences
