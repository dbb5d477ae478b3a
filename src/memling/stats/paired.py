"""Two-sided tests on paired differences. Zero differences are excluded, and if all are zero, p is 1."""

import numpy as np
lazy from scipy.stats import binomtest, wilcoxon

from memling.stats.intervals import Floats


def run_sign_test(differences: Floats) -> float:
    count = int(np.count_nonzero(differences))
    return float(binomtest(int((differences > 0).sum()), count).pvalue) if count else 1.0


def run_wilcoxon_test(differences: Floats) -> float:
    return float(wilcoxon(differences[differences != 0]).pvalue) if differences.any() else 1.0
