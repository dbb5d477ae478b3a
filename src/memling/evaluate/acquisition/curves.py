"""Age of acquisition from learning curves (Chang and Bergen 2022), as the BabyLM 2026 challenge measures it.

A word's surprisal is measured in the same contexts at every checkpoint. The model has acquired the word when its curve
is halfway from chance to its best, and children have when half of them say it. The score correlates the two ages.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from memling.errors import InputError, format_truncated_list
from memling.evaluate.acquisition.ages import compute_age_correlation, estimate_child_age, estimate_model_age
from memling.evaluate.manifest import CheckpointsManifest, CheckpointsRun, EvaluationRun
from memling.evaluate.settings import TaskSettings
from memling.evaluate.task_files import MISSING_VALUES, parse_numbers
from memling.files import paths
from memling.files.inputs import TableArg, compute_fingerprint, describe_input
from memling.files.sheets import read_table
from memling.files.text import read_json
from memling.lm.loading import Pretrained
from memling.lm.surprisal.next_word import WordQueries, build_word_queries
from memling.runs.progress import Advance, log, track_progress
from memling.stats.intervals import Floats

CONTEXTS_FILE, CHILDREN_FILE = "cdi_childes.json", "cdi_human.csv"
SURPRISAL_TABLE = "aoa_surprisals"
"""It has a row for each context at each checkpoint. The contexts' texts are in the table `aoa_contexts`."""
MONTH_COLUMNS = [str(month) for month in range(16, 31)]


def find_acquisition_files(sources: paths.PathArgs) -> tuple[Path, Path] | None:
    """Return the paths of `CONTEXTS_FILE` and `CHILDREN_FILE` among `sources`, or None unless both exist."""
    candidates, _ = paths.find_files(sources, (".json", ".csv"))
    contexts, children = ([path for path in candidates if path.name == name] for name in (CONTEXTS_FILE, CHILDREN_FILE))
    for copies in (contexts, children):
        if len({path.read_bytes() for path in copies}) > 1:
            raise InputError(f"Both {copies[0]} and {copies[-1]} were found. Name only one of their directories.")
    return (contexts[0], children[0]) if contexts and children else None


def read_contexts(path: paths.PathArg) -> pd.DataFrame:
    """Return each `word` with its numbered contexts, in file order. The challenge excludes words of one letter."""
    records_of_word = read_json(Path(path))
    layout = 'It must map each word to a list of records, as in {"dog": [{"context": "look at the"}]}.'
    if not isinstance(records_of_word, dict):
        raise InputError(f"{describe_input(path)} has no contexts. {layout}")
    rows = []
    for word, records in records_of_word.items():
        if not isinstance(records, list) or not all(map(_is_context, records)):
            raise InputError(f"{describe_input(path)}: the entry for {word!r} is malformed. {layout}")
        if len(word) > 1 and word.strip():
            rows += [(word, number, record["context"]) for number, record in enumerate(records)]
    if not rows:
        raise InputError(f"{describe_input(path)} has no contexts. {layout}")
    return pd.DataFrame(rows, columns=["word", "context_id", "context"])


def _is_context(record: object) -> bool:
    return isinstance(record, dict) and isinstance(record.get("context"), str)


def read_child_curves(source: TableArg, encoding: str = "utf-8") -> pd.DataFrame:
    """Return each `word` (Wordbank's `definition`) with the share of children who say it at each month."""
    cells = read_table(source, ["word"], MONTH_COLUMNS, {"definition": "word"}, encoding=encoding)
    missing = [month for month in MONTH_COLUMNS if month not in cells]
    if missing:
        months = format_truncated_list(missing)
        raise InputError(f"{describe_input(source)} needs a column for each month from 16 to 30, and lacks {months}.")
    shares = cells[MONTH_COLUMNS].apply(parse_numbers)
    is_valid = (shares.ge(0) & shares.le(1)) | cells[MONTH_COLUMNS].isin(MISSING_VALUES)
    if not is_valid.all(axis=None):
        line = cells.index[~is_valid.all(axis=1)][0]
        raise InputError(f"{describe_input(source)}, line {line}: each month needs a share of children from 0 to 1.")
    return cells[["word"]].join(shares.astype(float)).drop_duplicates("word").reset_index(drop=True)


def compute_context_surprisals(
    pretrained: Pretrained,
    contexts: pd.DataFrame,
    device: torch.device,
    advance: Advance = lambda share: None,
    token_cache: dict[object, Any] | None = None,
) -> Floats:
    """Return the surprisal, in nats, of each row's word after its context. Checkpoints may share `token_cache`."""
    token_cache = {} if token_cache is None else token_cache
    pairs = tuple(zip(contexts["context"].tolist(), contexts["word"].tolist(), strict=True))
    if ("acquisition", pairs) not in token_cache:
        token_cache["acquisition", pairs] = _build_queries(pretrained, pairs)
    queries: WordQueries = token_cache["acquisition", pairs]
    return queries.compute_surprisals(pretrained, device, advance)


def _build_queries(pretrained: Pretrained, pairs: tuple[tuple[str, str], ...]) -> WordQueries:
    """For a masked or mntp model, each token of the word is masked alone, and its other tokens stay visible."""
    encodings = pretrained.tokenizer.encode_batch([f"{context.strip()} {word.strip()}" for context, word in pairs])
    rows: list[list[int]] = []
    queries, word_of_query, truncated_count = [], [], 0
    for index, ((context, _), encoding) in enumerate(zip(pairs, encodings, strict=True)):
        ids = pretrained.apply_start_token(encoding.ids, "tokenizer")
        if len(ids) > pretrained.max_tokens:
            prefix_length = 0 if len(ids) < len(encoding) else encoding.special_tokens_mask[0]
            ids = ids[:prefix_length] + ids[prefix_length - pretrained.max_tokens :]
            truncated_count += 1
        if pretrained.kind == "causal":
            rows.append(ids[:-1])
        # Truncation removes leading tokens, so the word's positions are counted from the end.
        word_start = len(context.strip()) + 1
        from_end = [token - len(encoding) for token, (_, stop) in enumerate(encoding.offsets) if stop > word_start]
        for position in (len(ids) + offset for offset in from_end):
            position_read = position if pretrained.kind == "masked" else position - 1
            if position_read < 0:
                continue
            if pretrained.mask_id is not None:
                rows.append([*ids[:position], pretrained.mask_id, *ids[position + 1 :]])
            queries.append((len(rows) - 1, position_read, ids[position]))
            word_of_query.append(index)
    if truncated_count:
        log.warning(
            "%d contexts for age of acquisition are longer than the model's %d tokens, and are truncated on the left.",
            truncated_count,
            pretrained.max_tokens,
        )
    return build_word_queries(pretrained, rows, queries, word_of_query, len(pairs))


def compute_acquisition_score(
    surprisals: pd.DataFrame, child_curves: pd.DataFrame, final_model: Pretrained, advance: Advance = lambda share: None
) -> tuple[float, pd.DataFrame]:
    """Return the challenge's score, from -1 to 1, and a row for each word in `child_curves`.

    Args:
        surprisals: The columns `words_seen`, `word` and `surprisal`, with a row for each checkpoint and context.
        child_curves: The result of `read_child_curves`.
        final_model: The last model, whose tokenizer sets the chance level.
        advance: The progress callback, which receives fractions of the fits.

    Returns:
        The words have `child_age` in months and `model_age` in log10 of words seen. An age is missing where its
        curve could not be fitted or does not cross its threshold within the range observed.
    """
    tokenizer = final_model.tokenizer
    chance_per_token = np.log(tokenizer.get_vocab_size(with_added_tokens=False))
    shares = child_curves.set_index("word")
    months = shares.columns.to_numpy(float)

    def count_tokens(text: str) -> int:
        return len(tokenizer.encode(text, add_special_tokens=False))

    rows = []
    by_word = surprisals[surprisals["word"].isin(shares.index)].groupby("word", sort=False)
    for word, measured in by_word:
        means = measured.groupby("words_seen")["surprisal"].agg(lambda values: values.to_numpy().mean())
        # The word is counted after another, so that it has the tokens that it has in running text.
        token_count = max(1, count_tokens(f"The {word}") - count_tokens("The"))
        chance = token_count * chance_per_token
        ages = (
            estimate_child_age(months, shares.loc[word].to_numpy(float)),
            estimate_model_age(np.asarray(means.index, np.float64), np.asarray(means, np.float64), chance),
        )
        rows.append((word, token_count, chance, means.min(), *ages))
        advance(1 / len(by_word))
    words = pd.DataFrame(rows, columns=["word", "tokens", "chance", "lowest_surprisal", "child_age", "model_age"])
    return compute_age_correlation(words).score, words


class AcquisitionEvaluator:
    """The part of a `CheckpointsJob` that measures words' surprisals at each checkpoint, and then the score."""

    def __init__(self, contexts_file: Path, children_file: Path, settings: TaskSettings) -> None:
        contexts, limit = read_contexts(contexts_file), settings.limit
        self.contexts = contexts.groupby("word").head(limit).reset_index(drop=True) if limit else contexts
        self.child_curves = read_child_curves(children_file, settings.encoding)
        if not self.contexts["word"].isin(self.child_curves["word"]).any():
            raise InputError(
                f"{children_file} has none of the words in {contexts_file}. Use the same spelling in both."
            )
        self.sha256 = compute_fingerprint("task", contexts_file)["sha256"]

    def register_contexts(self, run: CheckpointsRun) -> None:
        """Record the hash of the contexts file, and raise `InputError` if `run` has another."""
        if run.manifest.get("aoa_contexts_sha256", self.sha256) != self.sha256:
            raise InputError(f"{run.path} holds age of acquisition from other contexts. Choose another --out.")
        run.update_manifest(CheckpointsManifest(aoa_contexts_sha256=self.sha256))

    def write_surprisals(
        self, evaluation: EvaluationRun, pretrained: Pretrained, device: torch.device, token_cache: dict[object, Any]
    ) -> None:
        with track_progress("Evaluating age of acquisition", 1) as advance:
            surprisals = compute_context_surprisals(pretrained, self.contexts, device, advance, token_cache)
        evaluation.write_table(SURPRISAL_TABLE, self.contexts[["word", "context_id"]].assign(surprisal=surprisals))

    def write_score(self, run: CheckpointsRun, surprisals: pd.DataFrame, final_model: Pretrained) -> None:
        with track_progress("Fitting ages of acquisition", 1) as advance:
            score, words = compute_acquisition_score(surprisals, self.child_curves, final_model, advance)
        run.write_tables({SURPRISAL_TABLE: surprisals, "aoa_contexts": self.contexts, "aoa_words": words})
        run.update_manifest(CheckpointsManifest(aoa_score=score))
