"""ACT-R's base-level learning: the exact sum, the engine's approximation of it, and the spacing effect."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import memling
from memling.corpus.lines import as_lines
from memling.errors import InputError
from memling.lexicon.backends import activation_engine, activation_kernels
from memling.lexicon.learning import LexiconLearner
from memling.lexicon.settings import LexiconSettings

ACT_R = {"curve": "base_level", "exponent": 0.5, "forgetting": 0.5, "floor": 0.0}
PAVLIK_ANDERSON = ACT_R | {"exponent": 0.177, "forgetting": 0.177, "spacing": 0.217}


def learn_activation(times, test_time, **theory):
    """Return the activation at `test_time` of a percept that occurs at `times`, which are line indices."""
    lines = ["ab" if time in times else "x" for time in range(test_time)]
    return memling.learn_lexicon(lines, slots=[1], unit_length=2, sample=1.0, order="file", **theory).activations["ab"]


@pytest.mark.parametrize(("backend", "tolerance"), [("plain", 1e-7), ("auto", 1e-6)])
def test_activation_is_sum_of_power_laws(backend, tolerance):
    times = range(0, 900, 7)
    expected = sum((1 + 1000 - time) ** -0.5 for time in times)
    assert learn_activation(times, 1000, backend=backend, **ACT_R) == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("backend", ["auto", "plain"])
@pytest.mark.parametrize(("theory", "base_level"), [(ACT_R, -2.6496), (PAVLIK_ANDERSON, -0.6187)])
def test_base_levels_match_act_r(backend, theory, base_level):
    """The figures are from the tests in ACT-R's spacing-effect module. Its ages are one step less than ours."""
    actual = learn_activation([0, 126, 252, 4844], 5877, backend=backend, **theory)
    assert math.log(actual) == pytest.approx(base_level, abs=1e-3)


def test_spacing_effect_requires_activation_dependent_decay():
    massed, spaced = [97, 98, 99, 100], [10, 40, 70, 100]
    for test_time in (101, 200, 2000):
        assert learn_activation(massed, test_time, **ACT_R) > learn_activation(spaced, test_time, **ACT_R)
    assert learn_activation(massed, 101, **PAVLIK_ANDERSON) > learn_activation(spaced, 101, **PAVLIK_ANDERSON)
    assert learn_activation(spaced, 2000, **PAVLIK_ANDERSON) > learn_activation(massed, 2000, **PAVLIK_ANDERSON)


@pytest.mark.parametrize("exponent", [0.01, 0.177, 0.5, 2, 10])
def test_rate_grid_approximates_power_law(exponent):
    shares = np.zeros((1, len(activation_kernels.RATES)))
    activation_kernels._add_encounter(
        shares, 0, activation_kernels.Dynamics(activation_kernels.BASE_LEVEL, exponent, 0.0, 0, 0, 0, 0), 0, 0, 10**9
    )
    times = np.geomspace(1e-3, 1e6, 300)
    exact = (1 + times) ** -exponent
    actual = np.array([activation_kernels._compute_base_level(shares, 0, time) for time in times])
    assert actual == pytest.approx(exact, rel=5e-3, abs=1e-9)


@settings(max_examples=30)
@given(
    st.fixed_dictionaries(
        {
            "clock": st.sampled_from(["line", "percept"]),
            "forgetting": st.sampled_from([0.053, 0.71]),
            "interference": st.sampled_from([0.0, 0.11]),
            "spacing": st.sampled_from([0.0, 0.217]),
            "gain": st.sampled_from([0.5, 1.0]),
        }
    ),
    st.lists(st.text("abé", max_size=7), min_size=4, max_size=25),
)
@pytest.mark.parametrize("percepts", ["spans", "units", "parse"])
def test_engine_approximates_exact_sum(percepts, theory, texts):
    lines = as_lines([*texts, "a"])
    theory |= {"curve": "base_level", "floor": 0.3, "percepts": percepts, "slots": [2, 3], "sample": 1.0}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(activation_engine, "MIN_ENTRY_COUNT", 1)
        compiled, exact = (
            LexiconLearner([lines, lines], LexiconSettings(backend=backend, **theory), lines)
            for backend in ("auto", "plain")
        )
        assert list(compiled.read_stages()) == list(exact.read_stages())
    assert compiled.build_lexicon().activations == pytest.approx(exact.build_lexicon().activations, rel=5e-3)


def test_spacing_requires_base_level_curve():
    with pytest.raises(InputError, match="needs curve=base_level"):
        memling.learn_lexicon(["a dog"], spacing=0.2)
