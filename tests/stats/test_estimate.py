import numpy as np
import pytest
from scipy import stats

from memling.stats.estimate import Estimate, compute_jackknife_variance, compute_pseudo_values

VALUES = np.array([1.0, 4.0, 2.0, 8.0, 3.0])
LEAVE_ONE_OUT_MEANS = (VALUES.sum() - VALUES) / (len(VALUES) - 1)


def test_jackknife_of_a_mean_gives_students_interval():
    expected = (VALUES.mean(), *stats.ttest_1samp(VALUES, 0).confidence_interval())
    assert Estimate.from_jackknife(VALUES.mean(), LEAVE_ONE_OUT_MEANS) == pytest.approx(expected)


def test_pseudo_values_of_a_mean_are_the_observations():
    assert compute_pseudo_values(VALUES.mean(), LEAVE_ONE_OUT_MEANS) == pytest.approx(VALUES)


def test_single_unit_has_no_variance():
    assert np.isnan(compute_jackknife_variance([1.0]))
