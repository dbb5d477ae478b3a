"""Predictors of each stimulus from a lexicon (chunk measures) or a language model (surprisal)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from memling.corpus.reading import Corpus
from memling.errors import InputError, format_truncated_list
from memling.files.inputs import Fingerprint, compute_fingerprint
from memling.files.paths import PathArg
from memling.runs.progress import log
lazy from memling.lexicon.chunks import compute_chunk_measures
lazy from memling.lexicon.lexicon import Lexicon, LexiconArg, as_lexicon, resolve_lexicon_path
lazy from memling.lexicon.settings import LexiconSettings, get_learner_name
lazy from memling.lm.loading import list_model_files, resolve_model_directory
lazy from memling.lm.scoring.job import score


@dataclass(frozen=True)
class PredictorSource:
    """The predictors from one lexicon or language model. `predictors` has a row for each phrase."""

    name: str
    inputs: list[Fingerprint]
    predictors: pd.DataFrame
    coverage: dict[str, float]
    """For each activation column, the percentage of phrases for which it is positive."""
    learner: str
    """The name in the tables of `compare`: the memory theory that learned a lexicon, or else `name`."""


def compute_predictors(
    phrases: Sequence[str],
    corpus: Corpus,
    lexicon: LexiconArg | None,
    memory: str | type | None,
    model: PathArg | None,
    device: str,
) -> Iterator[PredictorSource]:
    """Yield the predictors from `lexicon` and from `model`. `memory` is the custom class that learned `lexicon`."""
    if lexicon is not None:
        yield _compute_lexicon_predictors(phrases, corpus, lexicon, memory)
    elif memory is not None:
        raise InputError("--memory names the class that learned a lexicon, so it needs --lexicon.")
    if model is not None:
        yield _compute_model_predictors(phrases, model, device)


def _compute_lexicon_predictors(
    phrases: Sequence[str], corpus: Corpus, lexicon: LexiconArg, memory: str | type | None
) -> PredictorSource:
    loaded_lexicon = as_lexicon(lexicon, memory)
    table = compute_chunk_measures(loaded_lexicon, corpus, phrases)
    if isinstance(lexicon, Lexicon):
        fingerprint = lexicon.fingerprint("predictor")
        name = f"lexicon {fingerprint['sha256'][:8]}"
    else:
        fingerprint = compute_fingerprint("predictor", resolve_lexicon_path(lexicon))
        name = Path(lexicon).name
    activations = table.filter(like="activation")
    coverage = {column: 100 * (activations[column] > 0).mean() for column in activations.columns}
    log.info("Coverage: %s.", ", ".join(f"{column} {percentage:.0f}%" for column, percentage in coverage.items()))
    theory_settings = loaded_lexicon.origin["settings"]
    learner = get_learner_name(LexiconSettings().model_dump(mode="json") | theory_settings) if theory_settings else name
    return PredictorSource(name, [fingerprint], _drop_constant_predictors(table, name), coverage, learner)


def _compute_model_predictors(phrases: Sequence[str], model: PathArg, device: str) -> PredictorSource:
    scores = score(model, phrases, device=device)
    name = Path(model).resolve().name
    inputs = [compute_fingerprint("predictor", file) for file in list_model_files(resolve_model_directory(model))]
    predictors = _drop_constant_predictors(pd.DataFrame({"surprisal": -scores["log_prob"]}), name)
    return PredictorSource(name, inputs, predictors, {}, name)


def _drop_constant_predictors(predictors: pd.DataFrame, source: str) -> pd.DataFrame:
    """Drop the constant columns of `predictors`, and raise `InputError` if all of them are constant."""
    if len(predictors) == 1:
        return predictors
    constant_columns = predictors.columns[predictors.max() - predictors.min() < 1e-9]
    if len(constant_columns) == predictors.shape[1]:
        raise InputError(f"{source} gives every stimulus the same values, which can predict nothing.")
    if len(constant_columns):
        log.warning("Refused, as the same for every stimulus: %s.", format_truncated_list(constant_columns))
    return predictors.drop(columns=constant_columns)
