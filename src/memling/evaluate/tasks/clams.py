"""CLAMS (Mueller et al. 2020): a line `True<TAB>sentence`, then a line `False<TAB>sentence` for each bad form of it."""

import re

import pandas as pd

from memling.errors import InputError
from memling.evaluate.task_files import TaskFile
from memling.evaluate.tasks.base import Task
from memling.evaluate.tasks.pairs import PAIR, MinimalPairs

LINE = re.compile(r"\s*(true|false) *\t\s*(\S.*)", re.IGNORECASE)


class Clams(MinimalPairs):
    def recognises(self, file: TaskFile) -> bool:
        if file.suffix not in (".txt", ".tsv"):
            return False
        try:
            return bool(LINE.match(file.text()))
        except InputError:
            return False

    def read(self, task: Task) -> pd.DataFrame:
        (file,) = task.files
        pairs: dict[int, tuple[str, str]] = {}
        good, unpaired_line = None, None
        for number, line in enumerate(file.text().split("\n"), 1):
            if not line.strip():
                continue
            match = LINE.fullmatch(line.strip())
            if not match or "\t" in match[2]:
                raise InputError(f"{file}, line {number}: expected True or False, a tab, and a sentence.")
            if match[1].lower() == "true":
                if unpaired_line:
                    break
                good, unpaired_line = match[2], number
            elif good is None:
                raise InputError(f"{file}, line {number}: this False sentence has no True one before it.")
            else:
                pairs[number] = (good, match[2])
                unpaired_line = None
        if unpaired_line:
            raise InputError(f"{file}, line {unpaired_line}: this True sentence has no False one after it.")
        return pd.DataFrame(list(pairs.values()), index=list(pairs), columns=list(PAIR))
