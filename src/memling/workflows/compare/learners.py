"""Comparing learners by their results in segmentation, choice, production and prediction."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from memling.corpus.settings import CorpusSettings
from memling.errors import InputError
from memling.lexicon.evaluation.choice import compute_choice_cells
from memling.lexicon.evaluation.intervals import (
    compute_change_interval,
    compute_token_f_cells,
    compute_token_f_change_interval,
    compute_token_f_interval,
)
from memling.lexicon.evaluation.manifest import compute_checksum, get_text_checksum
from memling.lexicon.evaluation.production import compute_production_cells
from memling.lexicon.evaluation.settings import ChoiceSettings, ProductionSettings
from memling.lexicon.settings import SegmentationSettings, get_learner_name
from memling.responses.manifest import PredictionManifest
from memling.runs.run import Run
from memling.stats.intervals import Floats


class LearnerComparison(NamedTuple):
    learners: pd.DataFrame
    """A row for each learner and a column for each test, with the scores and their 95% intervals as text."""
    scores: pd.DataFrame
    """A row for each of those scores. `change` is from the first learner of the test, with its paired interval."""


@dataclass(frozen=True)
class LearnerResult:
    """One learner's score in one test."""

    learner: str
    test: str
    material: str
    """A checksum of the test's inputs. Only results with the same checksum share a column."""
    score: float
    low: float
    high: float
    chance: float
    cells: Floats | None
    """The data for paired intervals (see lexicon/evaluation/intervals.py), if the test has any."""
    run: str = ""
    single_words: float = np.nan
    """In production, the score of words that are ordered by their transitions, without any memory of units."""


def compare_learners(runs: Mapping[str, Run]) -> LearnerComparison:
    results = [replace(result, run=name) for name, run in runs.items() for result in RESULT_READERS[run.kind](run)]
    results = _number_repeated_learners(_number_test_materials(results))
    baselines: dict[str, LearnerResult] = {}
    rows = []
    for result in results:
        baseline = baselines.setdefault(result.test, result)
        change = np.nan, np.nan, np.nan
        if baseline is not result and baseline.cells is not None and result.cells is not None:
            # If either score has no interval, as with one seed of segmentation, the change has none.
            has_intervals = not np.isnan(baseline.low + result.low)
            interval = compute_change_interval(baseline.cells, result.cells) if has_intervals else (np.nan, np.nan)
            change = result.score - baseline.score, *interval
        estimate = result.score, result.low, result.high
        rows.append((result.test, result.learner, result.run, *estimate, result.chance, *change))
    columns = ["test", "learner", "run", "score", "low", "high", "chance", "change", "change_low", "change_high"]
    scores = pd.DataFrame(rows, columns=columns)
    if any(run.kind == "production" for run in runs.values()):
        scores["single_words"] = [result.single_words for result in results]

    texts = scores.assign(text=list(map(_format_score, results))).pivot(index="learner", columns="test", values="text")
    grid = texts.reindex(index=scores["learner"].unique(), columns=list(baselines)).fillna("")
    by_test = scores.iloc[np.argsort(pd.factorize(scores["test"])[0], kind="stable")]
    return LearnerComparison(grid.rename_axis(columns=None).reset_index(), by_test.reset_index(drop=True))


def get_prediction_manifest(run: Run) -> PredictionManifest:
    """Return the manifest of `run`, typed with the optional keys that `recall predict` adds."""
    return cast(PredictionManifest, run.manifest)


def _format_score(result: LearnerResult) -> str:
    interval = "" if np.isnan(result.low) else f" ({result.low:z.1f} to {result.high:z.1f})"
    return f"{result.score:z.1f}{interval}"


def _number_test_materials(results: list[LearnerResult]) -> list[LearnerResult]:
    """Append a number to the name of each test that occurs with more than one `material`."""
    materials: dict[str, list[str]] = {}
    for test, material in dict.fromkeys((result.test, result.material) for result in results):
        materials.setdefault(test, []).append(material)
    return [
        replace(result, test=f"{result.test}, material {materials[result.test].index(result.material) + 1}")
        if len(materials[result.test]) > 1
        else result
        for result in results
    ]


def _number_repeated_learners(results: list[LearnerResult]) -> list[LearnerResult]:
    """Append a number to the learner's name in its second and later results in one test, as with other seeds."""
    occurrence_counts: Counter[tuple[str, str]] = Counter()
    numbered_results = []
    for result in results:
        occurrence_counts[result.learner, result.test] += 1
        number = occurrence_counts[result.learner, result.test]
        numbered_results.append(replace(result, learner=f"{result.learner} ({number})") if number > 1 else result)
    return numbered_results


def _get_corpus_identity(run: Run) -> list[object]:
    """Return the checksums of the corpus files of `run`, and the settings that selected their lines."""
    files = [file["sha256"] for file in run.manifest["inputs"] if file["role"] == "corpus"]
    # `namesakes` only resolves an ambiguity that would otherwise be an error.
    return [files, [run.manifest["settings"][key] for key in CorpusSettings.model_fields if key != "namesakes"]]


def _read_segmentation_results(run: Run) -> Iterator[LearnerResult]:
    memory_scores, random_scores = run.table("scores").to_dict("records")
    yield LearnerResult(
        learner=get_learner_name(run.manifest["settings"], SegmentationSettings),
        test="segmentation",
        material=get_text_checksum(run),
        score=memory_scores["token_f"],
        low=memory_scores["token_f_low"],
        high=memory_scores["token_f_high"],
        chance=random_scores["token_f"],
        cells=compute_token_f_cells(run.table("lines")),
    )


def _read_choice_results(run: Run) -> Iterator[LearnerResult]:
    trials = run.table("trials")
    cells = compute_choice_cells(trials)
    material = compute_checksum(_get_corpus_identity(run), trials[["condition", "target", "foil"]].drop_duplicates())
    learner = get_learner_name(run.manifest["settings"], ChoiceSettings)
    for row in run.table("scores").to_dict("records"):
        estimate = row["accuracy"], row["low"], row["high"]
        yield LearnerResult(learner, f"choice: {row['condition']}", material, *estimate, 50.0, cells[row["condition"]])


def _read_production_results(run: Run) -> Iterator[LearnerResult]:
    attempts = run.table("attempts")
    scores = {row["producer"]: row for row in run.table("scores").to_dict("records")}
    yield LearnerResult(
        learner=get_learner_name(run.manifest["settings"], ProductionSettings),
        test="production",
        material=get_text_checksum(run),
        score=scores["memory"]["accuracy"],
        low=scores["memory"]["low"],
        high=scores["memory"]["high"],
        chance=scores["chance"]["accuracy"],
        cells=compute_production_cells(attempts),
        single_words=scores["single_words"]["accuracy"],
    )


def _read_prediction_results(run: Run) -> Iterator[LearnerResult]:
    """Yield a result for each lexicon or model that `recall predict` has added to `run`."""
    outcomes = run.table("predictors")
    for source, rows in run.table("prediction").groupby("source", sort=False):
        # The first row is the baseline, and the second has all of the source's predictors.
        baseline, row = rows.to_dict("records")[:2]
        errors = outcomes.loc[outcomes["source"] == source, ["target", "error"]].drop_duplicates()
        learner = get_prediction_manifest(run)["predictor_learners"][str(source)]
        material = compute_checksum(errors, round(baseline["gain"], 6))
        estimate = row["gain"], row["low"], row["high"]
        yield LearnerResult(learner, "prediction", material, *estimate, chance=0.0, cells=None)


RESULT_READERS: dict[str, Callable[[Run], Iterator[LearnerResult]]] = {
    "segmentation": _read_segmentation_results,
    "choice": _read_choice_results,
    "production": _read_production_results,
    "recall": _read_prediction_results,
    "responses": _read_prediction_results,
}


class SegmentationComparison(NamedTuple):
    runs: pd.DataFrame
    """A row for each run. `change` is that of token F from the first run, with its paired 95% interval."""


def compare_segmentations(runs: Mapping[str, Run]) -> SegmentationComparison:
    baseline_name, baseline = next(iter(runs.items()))
    baseline_checksum = get_text_checksum(baseline)
    baseline_lines = baseline.table("lines")
    baseline_token_f = baseline.table("scores")["token_f"][0]
    all_settings = [run.manifest["settings"] for run in runs.values()]
    varying_keys = [key for key, value in all_settings[0].items() if any(other[key] != value for other in all_settings)]
    varying_keys = [key for key in varying_keys if key not in ("save_text", "namesakes")]
    rows = []
    for name, run in runs.items():
        if get_text_checksum(run) != baseline_checksum:
            raise InputError(f"{baseline_name} and {name} were tested on different gold corpora.")
        scores = run.table("scores").iloc[0]
        lines = run.table("lines")
        low, high = compute_token_f_interval(lines)
        change_low, change_high = compute_token_f_change_interval(baseline_lines, lines)
        rows.append(
            {
                "run": name,
                "settings": ", ".join(f"{key}={json.dumps(run.manifest['settings'][key])}" for key in varying_keys),
                "boundary_f": scores["boundary_f"],
                "lexicon_f": scores["lexicon_f"],
                "token_f": scores["token_f"],
                "low": low,
                "high": high,
                "change": scores["token_f"] - baseline_token_f,
                "change_low": change_low,
                "change_high": change_high,
            }
        )
    return SegmentationComparison(pd.DataFrame(rows))
