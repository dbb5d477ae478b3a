"""The caches that the evaluations of one model's checkpoints share, so that no task is read or tokenised twice."""

from collections.abc import Sequence

import pandas as pd

from memling.evaluate.settings import TaskSettings
from memling.evaluate.tasks.base import ScoreCache, Task, TokenCache
from memling.files.inputs import Fingerprint
from memling.lm.loading import Pretrained


class EvaluationCache:
    """It serves consecutive evaluations that have the same settings."""

    def __init__(self) -> None:
        self.expects_more_models = False
        self.score_cache: ScoreCache = {}
        self.scored_items: dict[Task, pd.DataFrame] = {}
        """This and `score_cache` are valid for one model. The final model often equals the last checkpoint."""
        self._token_cache: TokenCache = {}
        self._items: dict[Task, pd.DataFrame] = {}
        self._hashes: dict[Task, list[str]] = {}
        self._tokenizer_key: tuple[object, ...] = ()
        self._model_files: Sequence[Fingerprint] = []

    @property
    def token_cache(self) -> TokenCache:
        """Tokenised tasks take much memory, so they are cached only if `expects_more_models` is set."""
        return self._token_cache if self.expects_more_models else {}

    def set_model(self, pretrained: Pretrained, files: Sequence[Fingerprint]) -> None:
        """Invalidate cached scores if `files` changed, and cached token ids if the tokenizer changed."""
        start_ids = (pretrained.bos_id, pretrained.end_id, pretrained.start_is_added)
        sizes = (pretrained.max_tokens, pretrained.vocab_size)
        tokenizer_key = (pretrained.tokenizer.to_str(), pretrained.kind, *start_ids, *sizes)
        if tokenizer_key != self._tokenizer_key:
            self._token_cache = {}
        if files != self._model_files:
            self.score_cache, self.scored_items = {}, {}
        self._tokenizer_key, self._model_files = tokenizer_key, files

    def read_items(self, task: Task, settings: TaskSettings) -> pd.DataFrame:
        """Return a copy of the task's items, since a user's format may modify its argument."""
        if task not in self._items:
            self._items[task] = task.items(settings)
        return self._items[task].copy()

    def hash_files(self, task: Task) -> list[str]:
        if task not in self._hashes:
            self._hashes[task] = task.hash_files()
        return self._hashes[task]
