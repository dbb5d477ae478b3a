"""COMPS (Misra et al. 2023): whether a property is more probable after the concept that has it."""

from collections.abc import Sequence

import pandas as pd

from memling.evaluate.task_files import TaskFile
from memling.evaluate.tasks.base import Candidate, Task
from memling.evaluate.tasks.ranking import Item, Ranking

PREFIXES = ("prefix_acceptable", "prefix_unacceptable")


class Comps(Ranking):
    title = "COMPS"
    description = "An item is right when its property is more probable after the concept that has it."
    columns = (*PREFIXES, "property_phrase")
    chance = 50.0
    table = "comps"

    def tasks(self, files: Sequence[TaskFile]) -> list[Task]:
        return [self.task("comps", file.name.removeprefix("comps_").replace("-", "_"), file) for file in files]

    def read(self, task: Task) -> pd.DataFrame:
        return task.files[0].table(self.columns, verbatim=True)

    def candidates(self, item: Item) -> list[Candidate]:
        return [Candidate(f"{item[prefix]} ", item["property_phrase"]) for prefix in PREFIXES]

    def answer(self, candidate: Candidate) -> str:
        return candidate.context + candidate.completion
