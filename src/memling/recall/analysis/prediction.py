"""`recall predict`: testing whether chunks or surprisal predict errors beyond n-gram frequency."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from memling.corpus.ngrams import Ngrams
from memling.corpus.reading import read_corpus
from memling.corpus.settings import CorpusSettings
from memling.corpus.words import Utterances
from memling.errors import InputError
from memling.files.inputs import CorpusArg, Fingerprint
from memling.files.paths import PathArg
from memling.lexicon.lexicon import LexiconArg
from memling.recall.analysis.architectures import select_architecture_rows
from memling.recall.analysis.effect import select_error_window
from memling.recall.manifest import RecallRun
from memling.responses import published
from memling.responses.manifest import PredictionManifest
from memling.responses.prediction_report import BASELINE_PREDICTOR
from memling.responses.scoring.pools import list_architectures, select_nearest_tests
from memling.runs.arguments import check_argument_types
from memling.runs.results import attach_run
from memling.runs.run import Run, lock_directory
from memling.stats.prediction import FOLD_COUNT, estimate_gain, estimate_log_odds_slope
from memling.stimuli.audit import count_frequencies
from memling.stimuli.predictors import PredictorSource, compute_predictors
lazy from memling.recall.report import REPORT as RECALL_REPORT
lazy from memling.responses.report import REPORT as STUDY_REPORT

JOINT_PREDICTOR = "together"


@check_argument_types
def predict_errors(
    run: PathArg,
    corpus: CorpusArg,
    *,
    lexicon: LexiconArg | None = None,
    memory: str | type | None = None,
    model: PathArg | None = None,
    device: str = "auto",
    **overrides: Any,
) -> pd.DataFrame:
    """Test whether chunks or surprisal predict a run's errors beyond n-gram frequency, and add that to its report.

    Args:
        run: A finished run of `run_recall` or of `code_responses`. Each lexicon or model adds to its tables.
        corpus: The corpus in which to count n-grams and to replay the lexicon, selected as the run's settings say.
        lexicon: A lexicon, or its file.
        memory: Your own `Memory` class, or its name as "module:Class", if that class learned the lexicon.
        model: A language model, as for `score`.
        device: "auto", "cpu", "cuda" or "cuda:N".
        overrides: Settings of the corpus that differ from the run's, such as `encoding="windows-1252"`.

    Returns:
        The table `prediction`. `gain` is the percentage by which the cross-validated log loss falls. Its
        attribute `run` is the updated run.
    """
    if lexicon is None and model is None:
        raise InputError("Give a lexicon with --lexicon, a language model with --model, or both.")
    stored = Run.load(run)
    by_architecture = _compute_outcomes(stored)
    selection = {key: value for key, value in stored.manifest["settings"].items() if key in CorpusSettings.model_fields}
    text = read_corpus(corpus, CorpusSettings.resolve(None, None, selection | overrides))
    targets = next(iter(by_architecture.values()))["target"].tolist()
    baseline = _build_frequency_features(Ngrams(Utterances.from_lines(text.lines)), targets)
    for source in compute_predictors(targets, text, lexicon, memory, model, device):
        gain_tables = {
            name: _estimate_gains(outcome, baseline, source.predictors) for name, outcome in by_architecture.items()
        }
        with lock_directory(stored.path):
            for name, outcome in by_architecture.items():
                named = replace(source, name=f"{source.name} (for {name})") if name else source
                _store_prediction(Run.load(run), named, text.fingerprints, outcome, gain_tables[name])
            _write_report(stored)
    return attach_run(stored.table("prediction"), Run.load(run))


def _compute_outcomes(run: Run) -> dict[str, pd.DataFrame]:
    """Return each stimulus's error rate, by architecture if there are several, and otherwise under the key ""."""
    if run.kind not in ("recall", "responses") or not run.finished:
        raise InputError(f"{run.path} is not a finished run of `memling recall run` or `memling recall code`.")
    trials = run.table("trials")
    architectures = list_architectures(trials) if run.kind == "recall" else []
    parts = {name: select_architecture_rows(name, trials) for name in architectures} or {"": trials}
    return {name: _compute_error_shares(rows, is_recall_run=run.kind == "recall") for name, rows in parts.items()}


def _compute_error_shares(trials: pd.DataFrame, is_recall_run: bool) -> pd.DataFrame:
    """For a recall run, use the tests in the error window, or if there are none, those nearest the paper's rate."""
    if is_recall_run:
        in_window = select_error_window(trials)
        trials = in_window if len(in_window) else trials.merge(select_nearest_tests(trials, published.POOL_SHARE))
    stimuli = trials.groupby(["item", "condition", "target"], sort=False, dropna=False)
    table = stimuli["error"].agg(trials="size", error="mean").reset_index()
    if table["item"].nunique() < FOLD_COUNT:
        raise InputError(
            f"Cross-validation needs at least {FOLD_COUNT} items, and the run has {table['item'].nunique()}."
        )
    if table["error"].nunique() == 1:
        raise InputError("Every stimulus has the same share of errors, so there is nothing to predict.")
    return table


def _build_frequency_features(ngrams: Ngrams, targets: Sequence[str]) -> pd.DataFrame:
    """For each target: the audit's log counts, the mean log count of its 1-, 2- and 3-grams, and its length."""
    phrases = [target.split() for target in targets]
    features = pd.DataFrame(np.log1p(count_frequencies(ngrams, phrases)))
    for n in (1, 2, 3):
        # A phrase of fewer than n words stands for its own n-gram.
        windows = [[words[start : start + n] for start in range(max(1, len(words) - n + 1))] for words in phrases]
        log_counts = np.log1p(ngrams.count_phrases([ngram for phrase in windows for ngram in phrase]))
        phrase_indices = np.repeat(np.arange(len(phrases)), [len(phrase) for phrase in windows])
        features[f"mean_{n}"] = pd.Series(log_counts).groupby(phrase_indices).mean()
    return features.assign(length=[len(words) for words in phrases])


def _estimate_gains(outcome: pd.DataFrame, baseline: pd.DataFrame, predictors: pd.DataFrame) -> pd.DataFrame:
    """The percentage by which the held-out log loss falls: for frequency over nothing, and then beyond frequency.

    Several predictors are tested together, and then one by one. A `slope` is in log odds a standard deviation.
    """
    shares = outcome["error"].to_numpy()
    items, item_names = pd.factorize(outcome["item"])
    frequency, scaled = baseline.to_numpy(float), predictors.apply(_transform_predictor)

    rows = [(BASELINE_PREDICTOR, *estimate_gain(frequency[:, :0], frequency, shares, items), np.nan)]
    if scaled.shape[1] > 1:
        rows.append((JOINT_PREDICTOR, *estimate_gain(frequency, scaled.to_numpy(float), shares, items), np.nan))
    for name in scaled.columns:
        predictor = scaled[[name]].to_numpy(float)
        rows.append(
            (
                name,
                *estimate_gain(frequency, predictor, shares, items),
                estimate_log_odds_slope(frequency, predictor, shares),
            )
        )
    return pd.DataFrame(rows, columns=["predictor", "gain", "low", "high", "slope"]).assign(items=len(item_names))


def _transform_predictor(predictor: pd.Series[float]) -> pd.Series[float]:
    """Activations, like counts, span orders of magnitude, so they enter as logarithms."""
    if "activation" not in str(predictor.name):
        return predictor
    return pd.Series(np.log(predictor + predictor[predictor > 0].min()))


def _store_prediction(
    run: Run, source: PredictorSource, corpus: list[Fingerprint], outcome: pd.DataFrame, gains: pd.DataFrame
) -> None:
    """Add the rows of `source` to the run's tables, replacing earlier rows only if they came from the same files."""
    inputs = [*corpus, *source.inputs]
    manifest = cast(PredictionManifest, run.manifest)
    stored_inputs = manifest.get("predictors", {})
    if source.name in stored_inputs and stored_inputs[source.name] != inputs:
        raise InputError(f"{run.path} has results for {source.name} from other files. Give this one another name.")
    tables = {
        "prediction": gains.assign(coverage=gains["predictor"].map(source.coverage).astype(float)),
        "predictors": outcome.join(source.predictors).melt(list(outcome), var_name="predictor"),
    }
    for name, table in tables.items():
        table.insert(0, "source", source.name)
        if name in run.tables:
            stored_rows = run.table(name)
            table = pd.concat(
                [stored_rows[stored_rows["source"].isin(stored_inputs.keys() - {source.name})], table],
                ignore_index=True,
            )
        run.write_table(name, table)
    intervals = manifest.get("predictor_intervals", {}) | {source.name: "jackknife"}
    learners = manifest.get("predictor_learners", {}) | {source.name: source.learner}
    run.update_manifest(
        PredictionManifest(
            predictors=stored_inputs | {source.name: inputs}, predictor_intervals=intervals, predictor_learners=learners
        )
    )


def _write_report(run: Run) -> None:
    if run.kind == RecallRun.KIND:
        RECALL_REPORT.write(run)
    else:
        STUDY_REPORT.write(run)
