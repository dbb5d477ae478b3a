"""The suites of the BabyLM challenge of 2026, and its overall score."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

ACQUISITION = "aoa_2026"
"""Age of acquisition needs every checkpoint, so it is no suite of a single model's evaluation."""
REQUIRED_TOKEN_COUNT = 512
"""The length of the inputs in fine-tuning."""

_EVALS_SOURCE = "the Hub's data set BabyLM-community/BabyLM-2026-Strict-Evals (see `memling fetch eval-2026`)"
_EWOK_SOURCE = "the Hub's data set ewok-core/ewok-core-1.0, once you agree to its terms (see `memling fetch ewok`)"
_FAST_EWOK_SOURCE = "fast_eval/ewok_fast.zip, which has a password (see `memling fetch ewok`)"
_PIQA_SOURCE = "the pipeline's own downloader (see `memling fetch global-piqa`)"


@dataclass(frozen=True)
class OfficialSuite:
    title: str
    task_count: int
    item_count: int
    files: str
    """The path of the official files, under the pipeline's `evaluation_data/`."""
    source: str = _EVALS_SOURCE
    tasks_per_item: int = 1
    """`item_count` counts an item once for each task that has it."""
    task_item_counts: Mapping[str, int] = field(default_factory=dict)
    """The official size of each task, for the suites whose tasks the collator accepts one by one."""

    def select_official_tasks(self, item_counts: Mapping[str, int]) -> set[str]:
        """Return the tasks that have the official size, given the item count of each task that is present."""
        if (len(item_counts), sum(item_counts.values())) == (self.task_count, self.item_count):
            return set(item_counts)
        return {task for task, item_count in item_counts.items() if self.task_item_counts.get(task) == item_count}

    def describe_size_mismatch(self, task_count: int, item_count: int) -> str:
        """Describe how `task_count` and `item_count` differ from the official ones."""
        actual, expected = item_count // self.tasks_per_item, self.item_count // self.tasks_per_item
        text = f"{self.title} has {actual:,} items, not {expected:,}"
        return text if task_count == self.task_count else f"{text} ({task_count} of {self.task_count} tasks)"


NLP = {
    "blimp_2024": OfficialSuite("BLiMP", 67, 59_875, "full_eval/blimp_filtered/"),
    "supplement_2024": OfficialSuite("BLiMP Supplement", 5, 5_218, "full_eval/supplement_filtered/"),
    "ewok": OfficialSuite("EWoK", 11, 7_618, "full_eval/ewok_filtered/", _EWOK_SOURCE),
    "entity_tracking": OfficialSuite("Entity tracking", 18, 6_780, "full_eval/entity_tracking/"),
    "comps": OfficialSuite("COMPS", 4, 91_028, "full_eval/comps/"),
    "global_piqa": OfficialSuite(
        "GlobalPIQA",
        2,
        203,
        "full_eval/global_piqa_parallel/ and global_piqa_nonparallel/",
        _PIQA_SOURCE,
        task_item_counts={"parallel": 103, "nonparallel": 100},
    ),
    "glue_2026": OfficialSuite(
        "(Super)GLUE",
        7,
        29_477,
        "full_eval/glue_filtered/",
        task_item_counts={
            "boolq": 1_635,
            "mnli": 4_908,
            "mrpc": 204,
            "multirc": 2_424,
            "qqp": 20_215,
            "rte": 139,
            "wsc": 52,
        },
    ),
}
HUMAN_LIKENESS = {
    "reading": OfficialSuite("Reading", 2, 2 * 1_726, "full_eval/reading/reading_data.csv", tasks_per_item=2),
    ACQUISITION: OfficialSuite("Age of acquisition", 1, 8_005, "full_eval/aoa/cdi_childes.json and cdi_human.csv"),
}
COMPONENTS = NLP | HUMAN_LIKENESS
"""The nine scores whose plain mean is the overall score."""

FAST_SUITES = {
    "blimp_fast": OfficialSuite("Fast BLiMP", 67, 13_400, "fast_eval/blimp_fast/"),
    "supplement_fast": OfficialSuite("Fast BLiMP Supplement", 5, 250, "fast_eval/supplement_fast/"),
    "ewok_fast": OfficialSuite("Fast EWoK", 11, 1_100, "fast_eval/ewok_fast/", _FAST_EWOK_SOURCE),
    "entity_tracking_fast": OfficialSuite("Fast entity tracking", 6, 2_238, "fast_eval/entity_tracking_fast/"),
}
SUITES = COMPONENTS | FAST_SUITES
CHECKPOINT_SUITES = (*FAST_SUITES, "global_piqa", "reading")
"""The last two have no smaller set, so the files of the final model serve for the checkpoints too."""

MEANS = {"nlp": NLP, "human_likeness": HUMAN_LIKENESS, "overall": COMPONENTS}


def compute_overall_scores(scores: dict[str, float]) -> pd.DataFrame:
    """Return a row for each component and each of `MEANS`. A mean is NaN unless all its components have a score."""
    components = pd.Series(scores, dtype=float).reindex(list(COMPONENTS))
    means = pd.Series({name: components[list(suites)].mean(skipna=False) for name, suites in MEANS.items()})
    return pd.concat([components, means]).rename_axis("component").reset_index(name="score")
