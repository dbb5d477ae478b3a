"""Analysing each architecture of a run separately, so that no table pools them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pandas as pd

from memling.recall.manifest import RecallRun
from memling.recall.settings import load_stored_settings
from memling.responses.scoring.coding import Coded
from memling.responses.scoring.pools import list_architectures

Tables = Mapping[str, pd.DataFrame]


@dataclass
class ArchitectureView(RecallRun):
    """A run whose tables have only the rows of `architecture`."""

    architecture: str

    def table(self, name: str) -> pd.DataFrame:
        return select_architecture_rows(self.architecture, super().table(name)).drop(columns="architecture")


def split_by_architecture(run: RecallRun) -> dict[str, RecallRun]:
    """Return a view of `run` by architecture name. With a single architecture, return `{"": run}`."""
    names = load_stored_settings(run.manifest).architectures
    if len(names) == 1:
        return {"": run}
    return {name: ArchitectureView(run.path, run.manifest, name) for name in names}


def select_architecture_rows(architecture: str, table: pd.DataFrame) -> pd.DataFrame:
    return table[table["architecture"] == architecture].reset_index(drop=True)


def map_architectures(analyse: Callable[[Coded], Tables], coded: Coded) -> dict[str, pd.DataFrame]:
    """Apply `analyse` to each architecture and concatenate the tables, with an `architecture` column if several."""
    architectures = list_architectures(coded.trials)
    if not architectures:
        return dict(analyse(coded))
    parts: dict[str, list[pd.DataFrame]] = {}
    for architecture in architectures:
        rows = Coded(
            select_architecture_rows(architecture, coded.trials), select_architecture_rows(architecture, coded.words)
        )
        for name, table in analyse(rows).items():
            labelled = table.assign(architecture=architecture)[["architecture", *table.columns]]
            parts.setdefault(name, []).append(labelled)
    # An empty table has object dtypes, which concatenation would spread to the others.
    non_empty = {name: [table for table in tables if len(table)] or tables for name, tables in parts.items()}
    return {name: pd.concat(tables, ignore_index=True) for name, tables in non_empty.items()}
