"""An estimate with its 95% interval, and the jackknife.

The jackknife's `leave_one_out` values are those of a statistic with each independent unit omitted in turn.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from memling.stats.intervals import Floats, compute_student_interval


class Estimate(NamedTuple):
    """A value and its 95% interval. A field that cannot be estimated is NaN."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan

    @classmethod
    def from_variance(cls, value: float, variance: float, degrees_of_freedom: float) -> Self:
        """Return `value` with Student's interval."""
        return cls(value, *compute_student_interval(value, variance, degrees_of_freedom))

    @classmethod
    def from_jackknife(cls, value: float, leave_one_out: ArrayLike, degrees_of_freedom: float | None = None) -> Self:
        """Return `value` with the jackknife's interval. `degrees_of_freedom` defaults to the unit count minus 1."""
        if degrees_of_freedom is None:
            degrees_of_freedom = np.size(leave_one_out) - 1
        return cls.from_variance(value, compute_jackknife_variance(leave_one_out), degrees_of_freedom)


def compute_jackknife_variance(leave_one_out: ArrayLike) -> float:
    """Return the variance of a statistic, or NaN with fewer than two units. A Series's NaN values are skipped."""
    unit_count = np.size(leave_one_out)
    return (unit_count - 1) * float(np.var(leave_one_out)) if unit_count > 1 else np.nan  # type: ignore[arg-type]


def compute_pseudo_values(values: Floats, leave_one_out: Floats) -> Floats:
    """Return the jackknife's pseudo-values along the last axis of `leave_one_out`, centred on `values`."""
    unit_count = leave_one_out.shape[-1]
    return np.asarray(values + (unit_count - 1) * (leave_one_out.mean(axis=-1, keepdims=True) - leave_one_out))
