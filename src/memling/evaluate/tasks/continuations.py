"""A user's own table of contexts and continuations.

Candidate N is `context_N`, a space and `continuation_N`. A part that all candidates share stands in one column without
a number, `context` or `continuation`. The column `right` has the number of the right candidate.
"""

import pandas as pd

from memling.errors import InputError
from memling.evaluate.task_files import TaskFile
from memling.evaluate.tasks.base import Candidate, Task
from memling.evaluate.tasks.ranking import Item, Ranking
from memling.lm.scoring.sentences import clean_text

PARTS = ("context", "continuation")
LAYOUTS = (("continuation_1", "continuation_2"), ("context_1", "context_2", "continuation"))
MAX_CANDIDATE_COUNT = 50
# The numbers just outside the range are read so that they can be refused.
KNOWN_COLUMNS = [*PARTS, "right", *(f"{part}_{number}" for part in PARTS for number in range(MAX_CANDIDATE_COUNT + 2))]


class Continuations(Ranking):
    title = "Continuations"
    description = "An item is right when the right candidate's continuation is the most probable after its context."
    columns = ("context_1", "continuation_1", "context_2", "continuation_2")
    table = "continuations"
    start_token = "document"
    first_number = 1

    def recognises(self, file: TaskFile) -> bool:
        return any(file.has_columns(layout) for layout in LAYOUTS)

    def read(self, task: Task) -> pd.DataFrame:
        """The items with both parts of every candidate. Those that an item lacks are empty."""
        (file,) = task.files
        layout = next(layout for layout in LAYOUTS if file.has_columns(layout))
        required = [column for column in layout if column.startswith("continuation")]
        table = file.table(required, optional=[column for column in KNOWN_COLUMNS if column not in required])
        if "right" not in table:
            raise InputError(f"{file} needs a column 'right', with the number of each item's right candidate.")
        if "context" not in table and "context_1" not in table:
            raise InputError(f"{file} needs a column 'context'. Leave its cells empty if the items have none.")
        columns = {}
        counts = pd.Series(0, table.index)
        for number in range(1, _count_candidates(file, table) + 1):
            numbered = table.filter([f"{part}_{number}" for part in PARTS])
            exists = (numbered != "").any(axis=1) | (number <= 2)
            for part in PARTS:
                cells = table[part if part in table else f"{part}_{number}"]
                columns[f"{part}_{number}"] = cells.map(clean_text).str.strip().where(exists, "")
            incomplete = exists & ((columns[f"continuation_{number}"] == "") | (counts < number - 1))
            if incomplete.any():
                raise InputError(
                    f"{file}, line {incomplete.idxmax()}: candidate {number} lacks its continuation, or follows an "
                    "empty candidate. Fill the cell."
                )
            counts += exists
        return pd.DataFrame(columns).assign(right=self.parse_right_numbers(file, table["right"], counts))

    def candidates(self, item: Item) -> list[Candidate]:
        candidates = []
        for number in range(1, MAX_CANDIDATE_COUNT + 1):
            if not item.get(f"continuation_{number}"):
                break
            context, continuation = (item[f"{part}_{number}"] for part in PARTS)
            candidates.append(Candidate(context, f" {continuation}" if context else continuation))
        return candidates

    def answer(self, candidate: Candidate) -> str:
        return candidate.context + candidate.completion


def _count_candidates(file: TaskFile, table: pd.DataFrame) -> int:
    counts = set()
    for part in PARTS:
        numbers = [number for number in range(MAX_CANDIDATE_COUNT + 2) if f"{part}_{number}" in table]
        if numbers and part in table:
            raise InputError(f"{file} has both {part!r} and '{part}_{numbers[0]}'. Keep one kind of column.")
        if numbers != list(range(1, min(len(numbers), MAX_CANDIDATE_COUNT) + 1)):
            raise InputError(f"{file}: number the {part} columns from 1 without a gap, up to {MAX_CANDIDATE_COUNT}.")
        if numbers:
            counts.add(len(numbers))
    if len(counts) > 1:
        raise InputError(f"{file} needs as many numbered contexts as numbered continuations.")
    return counts.pop()
