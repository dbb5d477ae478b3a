import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from memling.stats.crossed import TrialIndices
from memling.stats.measurement import (
    estimate_auc,
    estimate_cohen_kappa,
    estimate_cronbach_alpha,
    estimate_pearson,
    estimate_trial_spearman,
)

RNG = np.random.default_rng(0)
TABLE = (RNG.normal(size=(15, 6)) + RNG.normal(size=(15, 1))).round()
UNITS = TrialIndices(*np.indices(TABLE.shape).reshape(2, -1))
OTHER = (TABLE + RNG.normal(size=TABLE.shape)).round()


def test_cronbach_alpha_equals_standard_formula():
    expected = 6 / 5 * (1 - TABLE.var(0).sum() / TABLE.sum(1).var())
    assert estimate_cronbach_alpha(TABLE.ravel(), UNITS).value == pytest.approx(expected)


def test_coefficients_equal_scipy_and_scikit_learn():
    x, y = TABLE.ravel(), OTHER.ravel()
    assert estimate_auc(x[:30], x[30:]).value == pytest.approx(roc_auc_score(np.arange(90) >= 30, x))
    assert estimate_cohen_kappa(1.0 * (x > 0), 1.0 * (y > 0), UNITS).value == pytest.approx(
        cohen_kappa_score(x > 0, y > 0)
    )
    assert estimate_trial_spearman(x, y, UNITS).value == pytest.approx(stats.spearmanr(x, y).statistic)
    assert estimate_pearson(x, y).value == pytest.approx(stats.pearsonr(x, y).statistic)


def test_auc_interval_has_positive_width_for_separated_groups():
    area = estimate_auc(np.arange(10.0), np.arange(10.0) + 20)
    assert area.value == area.high == 1
    assert 0.7 < area.low < 0.9
