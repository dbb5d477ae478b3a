import numpy as np
import pandas as pd
import pytest
from scipy import stats

from memling.ablation.differences import compute_paired_differences, compute_seed_interval


def test_differences_are_paired_and_need_plain_above_chance():
    def build_scores(suite, plain, change, chance, unit="points"):
        scores = {"plain": np.array(plain), "all": np.add(plain, change)}
        rows = [(name, seed, score) for name, values in scores.items() for seed, score in enumerate(values)]
        return pd.DataFrame(rows, columns=["condition", "seed", "score"]).assign(suite=suite, chance=chance, unit=unit)

    cases = [
        build_scores("a", [70.0, 73, 76], [1, 1.1, 1.2], 50),
        build_scores("b", [49.0, 53, 56], [1, 1.1, 1.2], 50),
        build_scores("c", [70.0, 73, 76], [1, -1, 2], 50),
        build_scores("validation_loss", [3.0, 4, 5], [1, 1.1, 1.2], np.nan, "nats"),
    ]
    differences = compute_paired_differences(pd.concat(cases), [("all", "plain")], "plain")
    assert differences["verdict"].tolist() == ["better", "plain may be at chance", "unclear", "worse"]
    assert differences.loc[2, ["low", "high"]].tolist() == pytest.approx(
        stats.ttest_1samp([1, -1, 2], 0).confidence_interval()
    )


@pytest.mark.parametrize("items", [13, 20, 120])
@pytest.mark.parametrize("seeds", [2, 3, 10])
@pytest.mark.parametrize("concentration", [0.1, 1.0])
def test_equal_conditions_seldom_differ_and_their_means_are_covered(items, seeds, concentration):
    """Each item has its own chance of being right. With a low `concentration`, most are near 0 or 1."""
    rng = np.random.default_rng(0)
    false_positives, misses = [], []
    for _ in range(2000):
        chances = rng.beta(3 * concentration, concentration, items)
        plain, other = 100 * (rng.random((2, seeds, items)) < chances).mean(axis=2)
        low, high = compute_seed_interval(other - plain)
        false_positives.append(low > 0 or high < 0)
        low, high = compute_seed_interval(plain)
        misses.append(low > 100 * chances.mean() or high < 100 * chances.mean())
    assert np.mean(false_positives) < 0.065
    assert np.mean(misses) < 0.065
