"""The compiled engine against the plain memories."""

import inspect
from fractions import Fraction

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba.extending import is_jitted

import memling
from memling.corpus.lines import as_lines
from memling.corpus.reading import read_corpus
from memling.lexicon.backends import activation_engine, activation_kernels, context_kernels, trie
from memling.lexicon.learning import LexiconLearner, learn_stages
from memling.lexicon.settings import LexiconSettings

theories = st.fixed_dictionaries(
    {
        "curve": st.sampled_from(["linear", "exponential", "power"]),
        "clock": st.sampled_from(["line", "percept"]),
        "forgetting": st.sampled_from([0.0, 0.05, 0.3]),
        "interference": st.sampled_from([0.0, 0.005, 0.1]),
        "gain": st.sampled_from([0.5, 1.0]),
        "threshold": st.sampled_from([0.0, 1.0]),
        "unit_length": st.integers(1, 3),
        "novelty": st.sampled_from([1.0, 300.0]),
    }
)


def assert_cogmemlm_equals_engine(stages, **theory):
    compiled, plain = (
        [lexicon.activations for lexicon in learn_stages(stages, LexiconSettings(memory=memory, **theory))]
        for memory in ("activation", "cogmemlm")
    )
    assert compiled == plain
    return compiled


@given(
    st.lists(st.lists(st.text("ab é🙂", max_size=30), max_size=40), min_size=1, max_size=4),
    st.sampled_from([0.0, 0.001, 0.1, 0.3, 1.0]),
    st.sampled_from(["characters", "symbols"]),
)
def test_papers_rule_equals_the_engine_exactly(stages, forgetting, primitives):
    theory = {"slots": [1, 2, 3, 4][: len(stages)], "forgetting": forgetting, "primitives": primitives, "sample": 0.8}
    assert_cogmemlm_equals_engine([as_lines(stage) for stage in stages], **theory)


def test_papers_rule_equals_the_engine_on_real_speech(data):
    lines = read_corpus(data / "segmentation/brent/br-text.txt").lines
    lexicons = assert_cogmemlm_equals_engine([lines[:600], lines[600:1200]], slots=[4, 5], sample=1.0)
    assert len(lexicons[-1]) > 1000


@pytest.mark.parametrize("memory", ["activation", "cogmemlm"])
def test_activations_equal_the_papers_sums_in_exact_fractions(memory):
    # With a maximum length of two characters, the percepts are deterministic.
    lines = ["abcd"] * 3 + ["abx"] * 4 + ["ef"]
    lexicon = memling.learn_lexicon(pd.Series(lines), memory=memory, slots=[1], unit_length=2, sample=1.0, order="file")
    decay = Fraction(1, 1000)
    assert lexicon.activations == {"ab": float(7 - 8 * decay), "cd": float(3 - 8 * decay), "ef": float(1 - decay)}


@settings(max_examples=100)
@given(theories, st.lists(st.text("abé🙂", max_size=7), min_size=4, max_size=25), st.sampled_from(["", "aé", "auto"]))
@pytest.mark.parametrize("percepts", ["spans", "units", "parse"])
def test_engine_equals_plain_memory_for_each_theory(percepts, theory, texts, vowels):
    lines = as_lines([*texts, "a"])
    theory |= {"percepts": percepts, "slots": [2, 3], "vowels": vowels, "sample": 1.0}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(activation_engine, "MIN_ENTRY_COUNT", 1)
        compiled, plain = (
            LexiconLearner([lines, lines], LexiconSettings(backend=backend, **theory), lines)
            for backend in ("auto", "plain")
        )
        assert list(compiled.read_stages(7)) == list(plain.read_stages(7))
    assert isinstance(compiled.backend, activation_engine.ActivationEngine)
    assert not isinstance(plain.backend, activation_engine.ActivationEngine)
    tolerance = {"rel": 0, "abs": 0 if theory["curve"] == "linear" else 1e-7}
    assert compiled.build_lexicon().activations == pytest.approx(plain.build_lexicon().activations, **tolerance)
    assert compiled.get_probe_activations() == pytest.approx(plain.get_probe_activations(), **tolerance)
    assert compiled.segment_probes().tolist() == plain.segment_probes().tolist()


@pytest.mark.parametrize("module", [activation_kernels, context_kernels, trie])
def test_kernels_use_no_function_or_constant_from_another_file(module):
    """Numba's cache would not notice an edit to such a function or constant."""
    source = inspect.getsource(module)
    functions = [value.py_func for value in vars(module).values() if is_jitted(value)]
    assert functions
    for function in functions:
        assert function.__module__ == module.__name__
        for name, value in inspect.getclosurevars(function).globals.items():
            if isinstance(value, int | float) and name != "SPACE":
                assert any(name in line.partition(" = ")[0].split(", ") for line in source.splitlines()), name
