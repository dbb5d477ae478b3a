"""The distance of some models from the paper's."""

import numpy as np
import pandas as pd
import pytest

from memling.recall.analysis.distance import build_table_1, compute_distance_from_paper, select_matched_pool
from memling.responses import published
from memling.responses.scoring.coding import Coded


def simulate_published_models(speed=1):
    """Twenty models with the paper's errors at four tests each, and nothing right at an earlier one.

    The tables have no conditions, since the measure must do without them.
    """
    rng = np.random.default_rng(0)
    epochs = [epoch / speed for epoch in published.POOL_EPOCHS]
    trials = pd.DataFrame(
        [(f"h40r{run}", epoch, int(item < 10)) for run in range(20) for epoch in epochs for item in range(26)],
        columns=["run", "epoch", "error"],
    )
    trials["response"] = np.where(trials["error"] & (trials.index % 2), "in in the bath", "in the theatre in")
    words = []
    for position in range(1, 5):
        types = [name for name, counts in published.TABLE_1.items() for _ in range(counts[position - 1])]
        rank = np.arange(len(types)) / len(types)
        errors = pd.DataFrame({"error_type": types, "left_context": 1 + (rank < (1 if position == 1 else 0.6))})
        errors["right_context"] = 1 + (rank < 0.3)
        errors.index = rng.permutation(len(trials))[: len(types)]
        words.append(trials[["run", "epoch"]].assign(position=position).join(errors))
    early = trials.assign(epoch=1, error=1)
    return Coded(pd.concat([early, trials]), pd.concat([*words, words[0].assign(epoch=1, error_type="intrusion")]))


def test_published_errors_have_zero_distance():
    coded = simulate_published_models()
    assert build_table_1(select_matched_pool(coded)).to_dict("list") == published.TABLE_1
    values = compute_distance_from_paper(coded)["value"]
    assert values["distance"] == pytest.approx(0, abs=1e-3)
    assert values["doubled"] == 0.5


def test_distance_weights_components_equally():
    trials, words = simulate_published_models(speed=3)
    words = words.replace({"error_type": {"intrusion": "omission"}})
    values = compute_distance_from_paper(Coded(trials, words))["value"]
    assert values["learning"] == pytest.approx(0.5)
    assert values["table_1"] == pytest.approx(507 / 1685)
    assert values["distance"] == pytest.approx((0.5 + 507 / 1685) / 3, abs=1e-3)


def test_jackknife_standard_error_of_mean_equals_sem():
    delays = {f"h40r{run}": run**2 for run in range(20)}
    coded = Coded(
        *(table.assign(epoch=table["epoch"] + table["run"].map(delays)) for table in simulate_published_models())
    )
    assert compute_distance_from_paper(coded).loc["epoch", "standard_error"] == pytest.approx(pd.Series(delays).sem())
