"""GlobalPIQA (Chang et al. 2025): the solution to an everyday physical problem, among two or among four."""

from collections.abc import Sequence

import pandas as pd

from memling.evaluate.task_files import TaskFile
from memling.evaluate.tasks.base import Candidate, Task
from memling.evaluate.tasks.ranking import Item, Ranking

SOLUTIONS = [f"solution{number}" for number in range(4)]
ENGLISH = "eng_latn"


class GlobalPiqa(Ranking):
    """The parallel set has four solutions for each prompt, and the nonparallel one has two."""

    title = "GlobalPIQA"
    description = "An item is right when its solution has the highest log-probability per token after the prompt."
    columns = ("prompt", *SOLUTIONS[:2])
    table = "global_piqa"
    per_token = True

    def recognises(self, file: TaskFile) -> bool:
        return file.has_columns((*self.columns, "label", "example_id"))

    def tasks(self, files: Sequence[TaskFile]) -> list[Task]:
        """The challenge's suite is English. Other languages are not averaged into it."""
        return [
            self.task(
                "global_piqa" if file.name == ENGLISH else f"global_piqa_{file.name}",
                "parallel" if self._get_solution_columns(file) == SOLUTIONS else "nonparallel",
                file,
            )
            for file in files
        ]

    def read(self, task: Task) -> pd.DataFrame:
        (file,) = task.files
        solutions = self._get_solution_columns(file)
        items = file.table(("example_id", "prompt", *solutions, "label"), verbatim=True)
        return items.drop(columns="label").assign(right=self.parse_right_numbers(file, items["label"], len(solutions)))

    def candidates(self, item: Item) -> list[Candidate]:
        return [Candidate(item["prompt"], f" {item[solution]}") for solution in SOLUTIONS if solution in item]

    def _get_solution_columns(self, file: TaskFile) -> list[str]:
        return SOLUTIONS if file.has_columns(SOLUTIONS[2:3]) else SOLUTIONS[:2]
