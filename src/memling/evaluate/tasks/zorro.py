"""Zorro (Huebner et al. 2021): text files in which each bad sentence is followed by its good one."""

import re
from collections.abc import Sequence

import pandas as pd

from memling.errors import InputError
from memling.evaluate.task_files import TaskFile
from memling.evaluate.tasks.base import Task
from memling.evaluate.tasks.pairs import MinimalPairs
from memling.files.sentences import read_sentences

PHENOMENA = (
    "agreement_determiner_noun agreement_subject_verb anaphor_agreement argument_structure binding case ellipsis "
    "filler-gap irregular island-effects local_attractor npi_licensing quantifiers"
).split()
FILE_NAME = re.compile(rf"({'|'.join(PHENOMENA)})-\w+")


class Zorro(MinimalPairs):
    def recognises(self, file: TaskFile) -> bool:
        """Bare lines do not say which sentence is the good one, so the file must have a name of Zorro's."""
        return file.suffix == ".txt" and bool(FILE_NAME.fullmatch(file.name)) and not super().recognises(file)

    def tasks(self, files: Sequence[TaskFile]) -> list[Task]:
        return [self.task("zorro", file.name, file) for file in files]

    def read(self, task: Task) -> pd.DataFrame:
        (file,) = task.files
        lines = pd.Series(read_sentences(file.path, file.encoding)).str.strip()
        if len(lines) % 2:
            raise InputError(f"{file} has an odd number of lines. Zorro has each bad sentence, then its good one.")
        return pd.DataFrame({"sentence_good": lines.to_numpy()[1::2], "sentence_bad": lines.iloc[::2]})
