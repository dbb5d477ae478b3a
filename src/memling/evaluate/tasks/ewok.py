"""EWoK (Ivanova et al. 2024): whether a sentence is more probable after the context that makes it plausible."""

import re
from collections.abc import Sequence

import pandas as pd

from memling.errors import InputError
from memling.evaluate.task_files import TaskFile
from memling.evaluate.tasks.base import Candidate, Task
from memling.evaluate.tasks.ranking import Item, Ranking


class Ewok(Ranking):
    """The protocol of 2026, which keeps the target and varies the context. Each domain is a task."""

    title = "EWoK"
    description = "An item is right when its target is more probable after the fitting context than after the other."
    columns = ("Context1", "Context2", "Target1")
    chance = 50.0
    table = "ewok"

    def recognises(self, file: TaskFile) -> bool:
        return file.is_json and file.has_columns((*self.columns, "Domain"))

    def tasks(self, files: Sequence[TaskFile]) -> list[Task]:
        return [
            self.task("ewok_fast" if file.directory_name == "ewok_fast" else "ewok", domain, file)
            for file in files
            for domain in self.list_task_names(file, lambda file: self._read_file(file)["Domain"])
        ]

    def read(self, task: Task) -> pd.DataFrame:
        items = self._read_file(task.files[0])
        return items[items["Domain"] == task.name].drop(columns="Domain")

    def candidates(self, item: Item) -> list[Candidate]:
        return [Candidate(item[context], f" {item['Target1']}") for context in ("Context1", "Context2")]

    def answer(self, candidate: Candidate) -> str:
        return candidate.context + candidate.completion

    def _read_file(self, file: TaskFile) -> pd.DataFrame:
        items = file.table((*self.columns, "Domain"), verbatim=True)
        for line, domain in items["Domain"].drop_duplicates().items():
            if not re.fullmatch(r"\w[\w -]*", domain):
                raise InputError(f"{file}, line {line}: the Domain names a task, so use only letters, digits and -.")
        return items
