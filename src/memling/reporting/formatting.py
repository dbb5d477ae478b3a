"""Formatting of counts, lists, intervals and headings in reports."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from memling.stats.intervals import compute_mean_interval, compute_proportion_interval


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_list(values: Sequence[object], conjunction: str = "and") -> str:
    *first, final = map(str, values)
    return f"{', '.join(first)} {conjunction} {final}" if first else final


def format_interval(row: Mapping[Any, Any], format_spec: str = "+.1f") -> str:
    low, high = row["low"], row["high"]
    return (
        "too few cases for an interval"
        if math.isnan(low)
        else f"95% interval {low:{format_spec}} to {high:{format_spec}}"
    )


def format_mean(values: pd.Series[float], format_spec: str) -> str:
    """Format the mean of non-negative `values` with its interval. A percent `format_spec` marks proportions."""
    compute_interval = compute_proportion_interval if "%" in format_spec else compute_mean_interval
    low, high = compute_interval(np.asarray(values.dropna(), float))
    bounds = {"low": max(low, 0), "high": high}
    return f"{values.mean():{format_spec}} ({format_interval(bounds, format_spec)})"


def format_input_names(manifest: Mapping[str, Any], role: str = "corpus") -> str:
    names = [file["name"] for file in manifest["inputs"] if file["role"] == role]
    return format_list(names) if len(names) < 4 else f"{len(names)} files"


def format_heading(name: str) -> str:
    """Return a column's name as it is printed."""
    return re.sub(r"\bf$", "F", name.replace("_", " "))
