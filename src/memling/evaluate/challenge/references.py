"""Published suite scores, each with the track of its model and the task set that it was measured on."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from memling.evaluate.challenge import protocol_2023, protocol_2026
from memling.evaluate.intervals import estimate_mean_score
from memling.evaluate.results import TaskResult, group_by_suite


class PublishedModel(NamedTuple):
    model: str
    trained_on: str
    source: str
    scores: dict[str, float]


def _zip_scores(suites: str, *scores: float) -> dict[str, float]:
    return dict(zip(suites.split(), scores, strict=True))


_PAPER = "Thoma et al. (2023)"
_README = "the {} pipeline's README"
_GPT_BERT = "arXiv 2410.24159, Table 1"
_SECOND_HAND = "second-hand; check before quoting"
_LEADERBOARD = "the leaderboard of 8 September 2026, second-hand"
_BLIMP = "blimp_2024 supplement_2024"
_ALL = f"overall {_BLIMP} ewok entity_tracking comps glue_2026 global_piqa reading"

# EWoK, entity tracking and (Super)GLUE were scored in other ways before 2026, so those years' figures are left out.
PUBLISHED: dict[str, list[PublishedModel]] = {
    "strict-small": [
        PublishedModel(
            "GPT-2 (2026 baseline)", "10M", _README.format(2026), _zip_scores(f"{_BLIMP} comps", 65.08, 57.25, 51.81)
        ),
        PublishedModel(
            "Qiushi, principle-guided",
            "10M",
            _LEADERBOARD,
            _zip_scores(_ALL, 42.25, 68.27, 63.28, 49.82, 29.40, 52.16, 69.05, 40.05, 8.20),
        ),
        PublishedModel(
            "RecGPT-10M",
            "10M",
            _LEADERBOARD,
            _zip_scores(_ALL, 41.53, 73.11, 61.73, 52.62, 16.59, 55.43, 66.64, 40.68, 6.92),
        ),
        PublishedModel(
            "GPT-BERT, causal focus (2025 baseline)", "10M", _README.format(2025), _zip_scores(_BLIMP, 71.66, 63.21)
        ),
        PublishedModel(
            "GPT-BERT, masked focus (2025 baseline)", "10M", _README.format(2025), _zip_scores(_BLIMP, 70.36, 63.71)
        ),
        PublishedModel(
            "AMLM-Hard-Decay (2025 winner)", "10M", _SECOND_HAND, _zip_scores(f"{_BLIMP} comps", 71.4, 59.2, 54.2)
        ),
    ],
    "strict": [
        PublishedModel(
            "GPT-2 (2026 baseline)", "100M", _README.format(2026), _zip_scores(f"{_BLIMP} comps", 74.53, 65.00, 55.85)
        ),
        PublishedModel(
            "masked diffusion (2025 winner)", "100M", "its README", _zip_scores(f"{_BLIMP} comps", 76.9, 72.4, 56.4)
        ),
    ],
    "strict-small-unlimited": [
        PublishedModel("ELC-BERT (2023 winner)", "10M", _SECOND_HAND, {"blimp": 80.0, "supplement": 67.0}),
        PublishedModel("ELC-BERT (2023 winner)", "10M", "arXiv 2311.02265", {"glue": 73.7, "msgs": 29.4}),
        PublishedModel("BabyLlama (2024 baseline)", "10M", _README.format(2024), _zip_scores(_BLIMP, 69.8, 59.5)),
        PublishedModel("LTG-BERT (2024 baseline)", "10M", _README.format(2024), _zip_scores(_BLIMP, 60.6, 60.8)),
        PublishedModel("GPT-BERT (2024 winner)", "10M", _GPT_BERT, _zip_scores(_BLIMP, 81.2, 69.4)),
    ],
    "strict-unlimited": [
        # The paper's Table 4 is known only by its means.
        PublishedModel(
            "CogMemLM-s", "100M", _PAPER, {"blimp": 77.27, "supplement": 61.94, "glue": 72.22, "msgs": -0.10}
        ),
        PublishedModel(
            "RoBERTa baseline", "100M", _PAPER, {"blimp": 50.22, "supplement": 42.43, "glue": 71.11, "msgs": 3.77}
        ),
        PublishedModel(
            "RoBERTa baseline", "100M", _README.format(2023), {"blimp": 75.06, "supplement": 42.4, "msgs": 3.8}
        ),
        PublishedModel("OPT-125m baseline", "100M", _README.format(2023), {"blimp": 75.3, "supplement": 67.8}),
        PublishedModel("BabyLlama (2024 baseline)", "100M", _README.format(2024), _zip_scores(_BLIMP, 73.1, 60.6)),
        PublishedModel("LTG-BERT (2024 baseline)", "100M", _README.format(2024), _zip_scores(_BLIMP, 69.2, 66.5)),
        PublishedModel("GPT-BERT (2024 winner)", "100M", _GPT_BERT, _zip_scores(_BLIMP, 86.1, 76.8)),
    ],
    "open": [PublishedModel("GPT-2 large", "WebText", "Warstadt et al. (2020), as released", {"blimp_full": 83.0})],
}
"""By track."""

# The numbers of tasks and of items in each suite.
OFFICIAL_SIZES = {
    "blimp": (12, 57_812),
    "supplement": (5, 5_468),
    "blimp_full": (67, 67_000),
    **{name: (suite.task_count, suite.item_count) for name, suite in protocol_2026.SUITES.items()},
}
# The official fine-tuning files are recognised only by having more training rows than the samples.
MAX_SAMPLE_ROW_COUNT = 4_000
LARGE_TASKS = {"glue": ["sst2", "qqp", "mnli", "qnli"], "msgs": protocol_2023.MSGS}
# The pipeline changed CoLA's metric to MCC late, and the published means of (Super)GLUE have its accuracy.
PUBLISHED_METRICS = {"glue/cola": "accuracy"}
AS_PUBLISHED = "scored as the published means are, with CoLA's accuracy in place of its MCC"
COLUMNS = ["suite", "published", "trained_on", "source", "score"]


def is_official(suite: str, results: list[TaskResult]) -> bool:
    """Whether `results` have all of the published `suite`, judged by their task and item counts."""
    tasks = {result.name: result for result in results if result.suite == suite}
    if suite in LARGE_TASKS:
        if tasks.keys() != set(protocol_2023.SUITES[suite]):
            return False
        return all(tasks[name].items["training_rows"].iloc[0] > MAX_SAMPLE_ROW_COUNT for name in LARGE_TASKS[suite])
    # The official size of `reading` includes the words that the regressions skip for a missing measure.
    sizes = [len(result.items if suite == "reading" else result.sample.items) for result in tasks.values()]
    return (len(sizes), sum(sizes)) == OFFICIAL_SIZES.get(suite)


def find_complete_suites(results: list[TaskResult], limit: int | None) -> list[str]:
    """Return the published suites that `results` have in full. With a `limit`, there are none."""
    return [] if limit else [suite for suite in group_by_suite(results) if is_official(suite, results)]


def list_tracks_with_scores(suite: str) -> list[str]:
    return [track for track, models in PUBLISHED.items() if any(suite in model.scores for model in models)]


def build_reference_table(runs: Mapping[str, list[TaskResult]], suites: list[str], track: str | None) -> pd.DataFrame:
    """Return the scores on `suites` of the published models of `track`. An unknown track has none.

    Where those scores use other metrics than a run's own mean, the run's mean by their metrics follows them.
    """
    rows = []
    for suite in suites:
        if track not in list_tracks_with_scores(suite):
            continue
        rows += [(suite, *labels, scores[suite]) for *labels, scores in PUBLISHED[track] if suite in scores]
        if has_other_metrics(suite):
            for name, results in runs.items():
                rows.append(
                    (
                        suite,
                        name,
                        "",
                        AS_PUBLISHED,
                        _compute_mean_with_published_metrics(group_by_suite(results)[suite]),
                    )
                )
    return pd.DataFrame(rows, columns=COLUMNS)


def has_other_metrics(suite: str) -> bool:
    """Whether the suite's published means count some task by another metric than memling's mean does."""
    return any(key.partition("/")[0] == suite for key in PUBLISHED_METRICS)


def _compute_mean_with_published_metrics(tasks: list[TaskResult]) -> float:
    return estimate_mean_score(
        [task.sample._replace(metric=PUBLISHED_METRICS.get(task.key, task.metric)) for task in tasks]
    ).value
