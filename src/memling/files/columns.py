"""Adding columns to a user's table, and comparing the labels in its cells."""

from collections.abc import Iterable

import pandas as pd


def rename_conflicting_columns(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Rename each column of `table` that has one of `names` to `user_NAME`."""
    for name in table.columns.intersection(list(names)):
        new_name = f"user_{name}"
        while new_name in table:
            new_name = f"user_{new_name}"
        table = table.rename(columns={name: new_name})
    return table


def add_columns(table: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    """Add the columns of `added`. A column of `table` with the same name and other values becomes `user_NAME`."""
    shared = added.columns.intersection(table.columns)
    differing = [name for name in shared if table[name].astype(str).tolist() != added[name].astype(str).tolist()]
    return rename_conflicting_columns(table, differing).assign(**{name: added[name] for name in added.columns})


def normalize_names(names: pd.Series[str]) -> pd.Series[str]:
    """Return the keys by which labels are compared: "High" equals "high.", and "1" equals "1.0"."""
    return names.str.normalize("NFKC").str.lower().str.replace(r"\.0?$", "", regex=True)


def unify_spellings(levels: pd.Series[str], items: pd.Series[str]) -> pd.Series[str]:
    """Give each level its first spelling, unless one item has two spellings of it, as with AB and Ab."""
    keys = normalize_names(levels)
    first_spelling = levels.groupby(keys).transform("first").mask(keys.isin(["high", "low"]), keys)
    is_contrasted = levels.groupby([items, keys]).transform("nunique") > 1
    return first_spelling.mask(keys.isin(keys[is_contrasted]), levels)
