"""The memory of preset `best`: its lattice against a list of all parses, and its engine against the plain class."""

import math
from collections import Counter
from itertools import compress, pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import memling
from memling.corpus.lines import as_lines
from memling.errors import InputError
from memling.lexicon.backends import context_engine
from memling.lexicon.learning import LexiconLearner
from memling.lexicon.memories.context import START, LatticeLink, compute_link_probabilities
from memling.lexicon.settings import LexiconSettings

WORDS = ["ba", "dog", "kit", "lu", "mesk", "pé", "stan", "tup"]

theories = st.fixed_dictionaries(
    {
        "forgetting": st.sampled_from([0.0, 0.05, 0.7]),
        "floor": st.sampled_from([0.0, 0.013, 0.31]),
        "threshold": st.sampled_from([0.0, 0.47]),
        "unit_length": st.integers(1, 2),
        "novelty": st.sampled_from([1.0, 500.0]),
        "pair_novelty": st.sampled_from([0.7, 80.0]),
        "onset_weight": st.sampled_from([0.0, 0.4]),
        "vowels": st.sampled_from(["", "aé", "auto"]),
    }
)


def generate_utterances(count, seed=0):
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(WORDS, rng.integers(1, 5))) for _ in range(count)]


def assert_engine_equals_plain_memory(stages, probes, **theory):
    compiled, plain = (
        LexiconLearner(stages, LexiconSettings.resolve("best", overrides=theory | {"backend": backend}), probes)
        for backend in ("auto", "plain")
    )
    assert isinstance(compiled.backend, context_engine.ContextEngine)
    assert not isinstance(plain.backend, context_engine.ContextEngine)
    assert list(compiled.read_stages(7)) == list(plain.read_stages(7))
    assert compiled.build_lexicon().activations == pytest.approx(plain.build_lexicon().activations, abs=1e-7)
    assert compiled.backend.count_percepts() == plain.backend.count_percepts()
    assert compiled.get_probe_activations() == pytest.approx(plain.get_probe_activations(), abs=1e-7)
    assert compiled.segment_probes().tolist() == plain.segment_probes().tolist()


@given(st.text("ab", min_size=1, max_size=7), st.integers(1, 4))
def test_link_probabilities_equal_exhaustive_enumeration(text, max_length):
    def compute_log_weight(link):
        return math.sin(link.start + 3 * len(link.previous) + 7 * link.unit.count("a"))

    weights, total = Counter(), 0.0
    for boundaries in product([False, True], repeat=len(text) - 1):
        edges = [0, *compress(range(1, len(text)), boundaries), len(text)]
        units = [tuple(text[start:stop]) for start, stop in pairwise(edges)]
        if max(map(len, units)) <= max_length:
            links = list(map(LatticeLink, edges, [START, *units], units, strict=False))
            weight = math.exp(sum(map(compute_log_weight, links)))
            weights.update(dict.fromkeys(links, weight))
            total += weight
    expected = {link: weight / total for link, weight in weights.items()}
    assert compute_link_probabilities(tuple(text), max_length, compute_log_weight) == pytest.approx(expected)


@settings(max_examples=60)
@given(theories, st.lists(st.text("abé🙂", max_size=7), min_size=4, max_size=15))
def test_engine_equals_the_plain_memory(theory, texts):
    lines = as_lines([*texts, "a"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(context_engine, "MIN_ENTRY_COUNT", 1)
        assert_engine_equals_plain_memory([lines, lines], lines, slots=[2, 3], **theory)


def test_engine_equals_the_plain_memory_on_real_speech(data):
    lines = (data / "segmentation/brent/br-phono.txt").read_text().replace(" ", "").splitlines()
    assert_engine_equals_plain_memory([as_lines(lines[:200])], as_lines(lines[200:250]))


def test_line_probability_below_float_range_does_not_underflow():
    lines = as_lines([*generate_utterances(5), " ".join(generate_utterances(60))])
    assert_engine_equals_plain_memory([lines], lines, slots=[1])


def test_small_language_is_segmented_accurately():
    scores = memling.score_segmentation(generate_utterances(500), preset="best", seeds=1)
    assert scores["token_f"]["memory"] > 95


def test_unit_decays_without_further_occurrences():
    theory = {"preset": "best", "forgetting": 0.05, "threshold": 0.0, "vowels": "ao"}
    assert "dog" in memling.learn_lexicon(["dog"] * 5 + ["cat"] * 20, **theory).activations
    assert "dog" not in memling.learn_lexicon(["dog"] * 5 + ["cat"] * 200, **theory).activations


def test_written_text_is_shaped_without_loss():
    lines = generate_utterances(300)
    lexicon = memling.learn_lexicon(lines, preset="best")
    assert {percept.strip() for percept in lexicon.activations} >= set(WORDS)
    assert lexicon.shape(lines[0]).replace(" ", "") == lines[0].replace(" ", "")


@pytest.mark.parametrize("setting", [{"curve": "linear"}, {"percepts": "spans"}, {"interference": 0.1}, {"gain": 2.0}])
def test_unused_setting_is_rejected(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        memling.learn_lexicon(["a dog"], preset="best", **setting)
