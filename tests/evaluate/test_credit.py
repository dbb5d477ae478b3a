import numpy as np
import pytest

from memling import InputError
from memling.evaluate.tasks.base import CandidateScores

SCORES = CandidateScores(np.array([[-1.0, -2.0], [-3.0, -3.0]]), np.ones((2, 2), int), np.zeros((2, 2), int))


def test_credit_accepts_a_scalar_or_a_value_per_item():
    assert SCORES.credit(0).tolist() == [1, 0.5]
    assert SCORES.credit(["1", "0"]).tolist() == [0, 0.5]


@pytest.mark.parametrize("right", [-1, 2, [0, "b"], 0.5])
def test_out_of_range_column_is_rejected(right):
    with pytest.raises(InputError, match="from 0 to 1"):
        SCORES.credit(right)
