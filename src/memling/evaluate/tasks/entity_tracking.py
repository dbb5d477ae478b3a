"""Entity tracking (Kim & Schuster 2023): what a box holds after some things have been moved."""

from collections.abc import Sequence

import pandas as pd

from memling.errors import InputError
from memling.evaluate.task_files import TaskFile
from memling.evaluate.tasks.base import Candidate, Task
from memling.evaluate.tasks.ranking import Item, Ranking


class EntityTracking(Ranking):
    """The protocol of 2026. Each number of operations in each file is a task, such as `regular_3_ops`."""

    title = "Entity tracking"
    description = (
        "An item is right when the true contents of a box are the most probable of the options. "
        'Items in which an option has the word "nothing" are left out.'
    )
    columns = ("input_prefix", "option_0", "option_1")
    table = "entity_tracking"

    def recognises(self, file: TaskFile) -> bool:
        return file.is_json and file.has_columns(("input_prefix", "options", "numops"))

    def tasks(self, files: Sequence[TaskFile]) -> list[Task]:
        return [
            self.task(
                "entity_tracking_fast" if file.directory_name.endswith("_fast") else "entity_tracking", name, file
            )
            for file in files
            for name in self.list_task_names(file, lambda file: self._read_file(file)["task"])
        ]

    def read(self, task: Task) -> pd.DataFrame:
        items = self._read_file(task.files[0])
        return items[items["task"] == task.name].drop(columns="task")

    def candidates(self, item: Item) -> list[Candidate]:
        options = [text for column, text in item.items() if column.startswith("option_") and text]
        return [Candidate(item["input_prefix"], option) for option in options]

    def _read_file(self, file: TaskFile) -> pd.DataFrame:
        rows = {}
        for line, record in file.records():
            match record:
                case {"input_prefix": str(prefix), "numops": int(moves), "options": options} if _is_option_list(
                    options
                ):
                    if not any("nothing" in option for option in options):
                        numbered = {f"option_{number}": option for number, option in enumerate(options)}
                        rows[line] = {"task": f"{file.name}_{moves}_ops", "input_prefix": prefix, **numbered}
                case _:
                    raise InputError(
                        f"{file}, line {line}: expected a text as input_prefix, a whole number as numops, "
                        "and a list of two or more texts as options."
                    )
        if not rows:
            raise InputError(f'{file} has no item without the word "nothing" in its options.')
        return pd.DataFrame(list(rows.values()), index=list(rows)).fillna("")


def _is_option_list(value: object) -> bool:
    return isinstance(value, list) and len(value) >= 2 and all(isinstance(text, str) and text for text in value)
