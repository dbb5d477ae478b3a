import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from memling.stats.prediction import RIDGE, estimate_gain, fit_regressions


def simulate_study(rng, item_count, frequency_effect=0.6, predictor_effect=0.0):
    """Two stimuli an item, with eight correlated measures of frequency, and one predictor that is unrelated to them."""
    items = np.repeat(np.arange(item_count), 2)

    def sample_feature():
        return (rng.normal(size=len(items)) + rng.normal(size=item_count)[items]) / np.sqrt(2)

    frequency, predictor = sample_feature(), sample_feature()
    baseline = np.column_stack([frequency, *(0.7 * frequency + 0.7 * sample_feature() for _ in range(7))])
    probability = expit(-0.5 - frequency_effect * frequency + predictor_effect * predictor + 0.6 * sample_feature())
    return baseline, predictor[:, None], rng.binomial(60, probability) / 60, items


def test_regressions_equal_scikit_learn():
    rng = np.random.default_rng(0)
    features, shares, included = rng.normal(size=(40, 3)), rng.random(40), rng.random((2, 40)) < 0.8
    fitted = fit_regressions(np.column_stack([np.ones(40), features]), shares, included)
    for coefficients, rows in zip(fitted, included, strict=True):
        # A share is an error and a success, weighted.
        reference = LogisticRegression(C=1 / RIDGE, tol=1e-10).fit(
            np.tile(features[rows], (2, 1)), np.repeat([1, 0], rows.sum()), np.r_[shares[rows], 1 - shares[rows]]
        )
        assert coefficients == pytest.approx([*reference.intercept_, *reference.coef_[0]], abs=1e-5)


@pytest.mark.parametrize("item_count", [13, 20, 120])
def test_copy_of_baseline_has_zero_gain(item_count):
    rng = np.random.default_rng(0)
    for _ in range(5):
        baseline, _, shares, items = simulate_study(rng, item_count)
        assert estimate_gain(baseline, 3 * baseline[:, :1] + 1, shares, items) == (0, 0, 0)


@pytest.mark.parametrize("item_count", [13, 20, 120])
@pytest.mark.parametrize("predictors", ["noise", "a noisy copy", "ten noisy copies", "frequency without an effect"])
def test_uninformative_predictor_has_low_false_positive_rate(item_count, predictors):
    rng, gains = np.random.default_rng(0), []
    for _ in range(40 if item_count < 100 else 20):
        baseline, noise, shares, items = simulate_study(rng, item_count, 0.0 if "without" in predictors else 0.6)
        features = {
            "noise": (baseline, noise),
            "a noisy copy": (baseline, baseline[:, :1] + 0.3 * noise),
            "ten noisy copies": (baseline, baseline[:, :1] + rng.normal(size=(len(items), 10))),
            "frequency without an effect": (baseline[:, :0], baseline),
        }[predictors]
        gains.append(estimate_gain(*features, shares, items))
    estimates, lows, highs = np.transpose(gains)
    assert np.mean(lows > 0) <= 0.05
    assert np.mean((lows <= estimates.mean()) & (estimates.mean() <= highs)) >= 0.9


def test_informative_predictor_has_positive_gain():
    rng = np.random.default_rng(0)
    assert np.mean([estimate_gain(*simulate_study(rng, 120, predictor_effect=0.4)).low > 0 for _ in range(10)]) >= 0.9
