"""Building and writing the tables of `recall run` and `recall test` from the models' responses."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from memling.corpus.ngrams import Ngrams
from memling.errors import InputError
from memling.files.columns import rename_conflicting_columns
from memling.files.outputs import remove_output
from memling.files.tables import write_csv
from memling.recall.analysis.architectures import map_architectures, select_architecture_rows
from memling.recall.analysis.effect import (
    ERROR_WINDOW,
    average_by_child,
    build_effect_table,
    build_error_curve_table,
    build_hearing_table,
)
from memling.recall.analysis.graded import STUDY_TABLES, build_score_curve_table, build_study_tables, check_analysis
from memling.recall.analysis.matching import build_pool_tables, select_example_models, select_example_targets
from memling.recall.data.batch import MARKER_ID, PaddedIds
from memling.recall.data.presentation import StimulusPresentation
from memling.recall.manifest import CHUNK_RUN_DIRECTORY, RecallManifest, RecallRun
from memling.recall.settings import ModelSpec, RecallSettings
from memling.responses.scoring.coding import Coded, check_columns, code_trials
from memling.responses.text.language import Language
from memling.stimuli.audit import build_audit_table
from memling.stimuli.items import Stimuli
from memling.stimuli.settings import AuditSettings
lazy from memling.recall.saved_models import SavedModels
lazy from memling.recall.storage import RecallResults

TEST_COLUMNS = ["hidden", "run", "epoch"]
MAX_WORD_ROWS = 20_000_000

Tests = Sequence[tuple[ModelSpec, int]]
"""The model and the epoch of each test."""


def check_stimuli(stimuli: Stimuli, test_count: int, advice: str) -> None:
    """Raise `InputError` if the tables would have clashing columns or too many rows. `advice` ends the latter error."""
    check_columns(
        stimuli.name, stimuli.to_target_table().columns.drop("target"), [*TEST_COLUMNS, "response", "log_prob"]
    )
    # `structure` is parsed on first use, and an error in it must be raised before training.
    _ = stimuli.structure
    word_count = sum(map(len, stimuli.words))
    if test_count * word_count > MAX_WORD_ROWS:
        raise InputError(
            f"{test_count:,} tests of models on {word_count:,} words would give words.csv "
            f"{test_count * word_count:,} rows, and the limit is {MAX_WORD_ROWS:,}. {advice}"
        )


def check_scoring(presentation: StimulusPresentation) -> None:
    """Raise `InputError` if the score or factors cannot be analysed, by analysing error-free responses."""
    trials = presentation.stimuli.to_target_table()
    check_analysis(
        _code_responses(trials.assign(response=trials["target"]), presentation, None).trials,
        presentation.sentence_encoder.settings,
    )


def build_learning_table(tests: Tests, results: RecallResults, settings: RecallSettings) -> pd.DataFrame:
    table = _build_test_columns(tests).assign(words_seen=results.words_seen, validation_loss=results.validation_loss)
    return table.join(_build_model_columns(tests, settings))


def build_trial_tables(
    tests: Tests, responses: PaddedIds, log_probs: np.ndarray, presentation: StimulusPresentation, ngrams: Ngrams | None
) -> Coded:
    """Code every response. The arrays are tests by stimuli by positions."""
    stimuli, sentence_encoder = presentation.stimuli, presentation.sentence_encoder
    model_columns = _build_model_columns(tests, sentence_encoder.settings)
    stimulus_table = rename_conflicting_columns(stimuli.to_target_table(), model_columns.columns)
    trials = (
        _build_test_columns(tests)
        .join(model_columns)
        .merge(stimulus_table, how="cross")[[*TEST_COLUMNS, *stimulus_table, *model_columns]]
    )
    response_texts = [sentence_encoder.decode(ids) for ids in responses.reshape(len(trials), -1).tolist()]
    trials.insert(list(trials.columns).index("target") + 1, "response", response_texts)
    trials, words = _code_responses(trials, presentation, ngrams)

    word_log_probs = log_probs[:, presentation.batch.words != MARKER_ID].ravel().astype(np.float64)
    # A word that the models do not know has no probability. The one in the array is that of its substitute.
    is_known = words["target_word"].isin(sentence_encoder.vocabulary)
    return Coded(trials, words.assign(log_prob=np.where(is_known, word_log_probs, np.nan)))


def write_tables(
    run: RecallRun,
    coded: Coded,
    learning: pd.DataFrame,
    presentation: StimulusPresentation,
    models: SavedModels,
    ngrams: Ngrams | None,
) -> None:
    """Write all the tables. With `hearing=both`, the chunk run inside `run` must be finished."""
    chunk_trials = None
    if run.manifest["settings"]["hearing"] == "both":
        chunk_trials = RecallRun.load(run.path / CHUNK_RUN_DIRECTORY).table("trials")
    summarise = partial(_build_summary_tables, presentation=presentation, models=models, chunk_trials=chunk_trials)
    tables = coded._asdict() | {"learning": learning} | map_architectures(summarise, coded)
    if ngrams is not None:
        tables["stimuli"] = build_audit_table(presentation.stimuli, ngrams, AuditSettings())
    if len(presentation.problems):
        tables["unknown"] = presentation.problems
    remove_optional_tables(run.path, keep=tables)
    run.write_tables(tables)
    write_csv(presentation.all_stimuli.table, run.path / "items.csv")
    run.update_manifest(RecallManifest(window=list(ERROR_WINDOW)))


def remove_optional_tables(run_directory: Path, keep: Collection[str]) -> None:
    """Remove the tables that a smaller size of the run had, and that are not among those to `keep`."""
    for name in set(STUDY_TABLES) - set(keep):
        remove_output(run_directory, f"{name}.csv")
        remove_output(run_directory, f"{name}.parquet")


def _build_summary_tables(
    coded: Coded, presentation: StimulusPresentation, models: SavedModels, chunk_trials: pd.DataFrame | None
) -> dict[str, pd.DataFrame]:
    """Return the tables that summarise the trials of one architecture."""
    settings = presentation.sentence_encoder.settings

    def to_independent_runs(trials: pd.DataFrame) -> pd.DataFrame:
        return average_by_child(trials, settings.score) if settings.by_child else trials

    trials = to_independent_runs(coded.trials)
    tables = {
        "curves": build_error_curve_table(trials),
        "effect": build_effect_table(trials),
        "score_curves": build_score_curve_table(trials, settings.score),
        "candidates": _build_candidate_table(models, coded.trials),
        **build_pool_tables(coded),
        **build_study_tables(coded, settings, presentation.stimuli.factors),
    }
    if chunk_trials is not None:
        tables["hearing"] = build_hearing_table(
            trials, to_independent_runs(select_architecture_rows(coded.trials["architecture"].iloc[0], chunk_trials))
        )
    return tables


def _build_candidate_table(models: SavedModels, trials: pd.DataFrame) -> pd.DataFrame:
    """Tables 2 and 3, for one item."""
    targets = select_example_targets(trials)
    tables = [
        models.load(name, epoch).candidates(targets)
        for name, epoch in select_example_models(trials, models.scheduled_epochs)
    ]
    return pd.concat(tables, ignore_index=True)


def _code_responses(trials: pd.DataFrame, presentation: StimulusPresentation, ngrams: Ngrams | None) -> Coded:
    """Code the trials of some tests, each of which has all the stimuli in order."""
    stimuli, languages = presentation.stimuli, presentation.sentence_encoder.settings.language
    test_count = len(trials) // len(stimuli.words)
    language = Language(languages.split(",")[0].strip() if languages else None)
    structures = None if stimuli.structure is None else stimuli.structure * test_count
    return code_trials(trials, stimuli.scored * test_count, ngrams, language, structures)


def _build_model_columns(tests: Tests, settings: RecallSettings) -> pd.DataFrame:
    """Each test's architecture, and its child if input is by child."""
    table = pd.DataFrame({"architecture": [settings.get_architecture_name(spec) for spec, _ in tests]})
    return table.assign(child=[spec.child for spec, _ in tests]) if settings.by_child else table


def _build_test_columns(tests: Tests) -> pd.DataFrame:
    return pd.DataFrame([(spec.hidden, spec.name, epoch) for spec, epoch in tests], columns=TEST_COLUMNS)
