"""BLiMP (Warstadt et al. 2020), as released and as the BabyLM challenges filtered it."""

import zlib
from collections.abc import Sequence
from contextlib import suppress

import pandas as pd

from memling.errors import InputError
from memling.evaluate.challenge import protocol_2023
from memling.evaluate.task_files import TaskFile
from memling.evaluate.tasks.base import Candidate, CandidateScores, Scorer, Task
from memling.evaluate.tasks.pairs import PAIR, MinimalPairs
from memling.files.text import read_json

PAIR_IDS = "blimp_filtered_pair_ids"
SUITES_2026 = ("blimp_2024", "supplement_2024", "blimp_fast", "supplement_fast")
# The CRC-32 of the first pair of each of BLiMP's 67 paradigms. Other benchmarks reuse its fields and UIDs.
FIRST_PAIR_CHECKSUMS = (
    "e535d97e 6b07eb30 b5b76dd4 95ecafeb 1681233c 6af31dac b04852f5 79bf7eee 34b8c94e 6bdf91ad f800d1bf 6d7bf041 "
    "522c9582 9661dbc4 c8945de5 9a1e9ac3 206e0940 5290c6f2 c73e1a15 6a2147e1 863df1fb 60e32269 80922273 542ee0dc "
    "07b9a335 af58a34d 8e36617d 1f6db0f7 20c59c92 66f23bf2 0a1787e1 c2a42b7a f2b4f4c5 7592af0f fcf7e5c0 feb65d64 "
    "1820e3c2 0ad0b2e1 4ea8cb28 64f00676 458c06d1 924d87b6 f2088a33 2ac1c8fb 49fada15 41ea099f 942c9a17 2d28404e "
    "66ab798c e260ba59 31883f4d 37fda48b 7faed130 da63659a be1058fd 66b199d2 b418efb6 cb26b5fa cf54cd17 ab70155e "
    "f7f3d492 8d795343 cea101f6 d47a95ca 6dfc9b0b 725eb9fb 22ae2afc "
).split()


class Blimp2023(MinimalPairs):
    """The 12 BLiMP files and the 5 supplement files of BabyLM 2023, scored by that year's protocol."""

    leading_space = True
    start_token = "eos"

    def recognises(self, file: TaskFile) -> bool:
        has_official_name = file.suffix == ".json" and file.name in (*protocol_2023.BLIMP, *protocol_2023.SUPPLEMENT)
        return has_official_name and super().recognises(file)

    def tasks(self, files: Sequence[TaskFile]) -> list[Task]:
        return [self.task(protocol_2023.SUITE_OF_TASK[file.name], file.name, file) for file in files]


class Blimp(MinimalPairs):
    """BLiMP as released, and as BabyLM has filtered it since 2024. The latter is scored by `Pairs2026`.

    The released files give the filtered suite too, if the list of the pairs that were kept is with them. Other files
    with BLiMP's fields are a suite of the user's own.
    """

    def recognises(self, file: TaskFile) -> bool:
        fields = PAIR if file.suite in SUITES_2026 else (*PAIR, "UID", "pairID")
        return file.is_json and (file.name == PAIR_IDS or file.has_columns(fields))

    def tasks(self, files: Sequence[TaskFile]) -> list[Task]:
        id_lists = [file for file in files if file.name == PAIR_IDS]
        paradigms = [file for file in files if file.name != PAIR_IDS]
        unfiltered = [file for file in paradigms if file.suite not in SUITES_2026]
        listed_names = {name for id_list in id_lists for name in read_json(id_list.path)}
        released = [file for file in unfiltered if file.name in listed_names or _has_released_pair(file)]
        released_tasks = [self.task("blimp_full", file.name, file) for file in released]
        custom_tasks = [self.task(file.suite, file.name, file) for file in unfiltered if file not in released]
        protocol_2026 = Pairs2026()
        filtered = [protocol_2026.task(file.suite, file.name, file) for file in paradigms if file.suite in SUITES_2026]
        if not any(task.suite == "blimp_2024" for task in filtered):
            filtered += [
                protocol_2026.task("blimp_2024", task.name, *task.files, ids)
                for ids in id_lists
                for task in released_tasks
            ]
        return released_tasks + custom_tasks + filtered

    def read(self, task: Task) -> pd.DataFrame:
        paradigm, *id_lists = task.files
        pairs = paradigm.table([*PAIR, "pairID"] if id_lists else PAIR, optional=["linguistics_term"])
        for id_list in id_lists:
            listed_ids = {str(pair_id) for pair_id in read_json(id_list.path).get(task.name, ())}
            pairs = pairs[pairs["pairID"].isin(listed_ids)].drop(columns="pairID")
            if pairs.empty:
                raise InputError(f"{id_list} lists no pairs of {task.name}.")
        return pairs.rename(columns={"linguistics_term": "phenomenon"})


def _has_released_pair(file: TaskFile) -> bool:
    """Whether `file` has the first pair of a BLiMP paradigm. A malformed file fails when it is read as a task."""
    with suppress(InputError):
        for _, record in file.records():
            pair = "\n".join(str(record.get(column)) for column in PAIR)
            if f"{zlib.crc32(pair.encode(errors='replace')):08x}" in FIRST_PAIR_CHECKSUMS:
                return True
    return False


class Pairs2026(Blimp):
    """Each sentence is one completion with no context, and a causal model gets no start token that it lacks."""

    name = "pairs_2026"
    start_token = "tokenizer"

    def score_pairs(self, items: pd.DataFrame, scorer: Scorer) -> CandidateScores:
        pairs = zip(*(items[column].tolist() for column in PAIR), strict=True)
        return scorer.score_completions(items, [[Candidate("", sentence) for sentence in pair] for pair in pairs])
