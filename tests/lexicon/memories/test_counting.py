import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import memling
from memling.corpus.lines import as_lines
from memling.lexicon.backends.base import read_and_segment
from memling.lexicon.learning import LexiconLearner
from memling.lexicon.memories import MEMORIES
from memling.lexicon.settings import LexiconSettings

VARIANTS = [
    ("forward_tp", {}),
    ("backward_tp", {}),
    ("forward_tp", {"cut": "mean"}),
    ("backward_tp", {"cut": "mean"}),
    ("puddle", {}),
    ("puddle", {"like_wordseg": True}),
    ("cbl", {}),
]
WORDS = st.sampled_from(["ab", "é", "cab", "ba", "猫a", "bé", "a" * 70])
LINES = st.lists(st.lists(WORDS, max_size=5).map("".join), min_size=1, max_size=25)


def train_memory(name, lines, **options):
    memory = MEMORIES[name](LexiconSettings(), **options)
    for line in lines:
        memory.read(tuple(line))
    return memory


def segment_line(memory, line):
    return " ".join(map("".join, memory.segment(tuple(line))))


@pytest.mark.parametrize(("name", "options"), VARIANTS)
@given(lines=LINES, probes=LINES)
def test_engine_equals_plain_memory(name, options, lines, probes):
    results = []
    for backend in ("auto", "plain"):
        settings = LexiconSettings.resolve(name, None, {"memory_options": options, "backend": backend})
        settings = settings.model_copy(update={"primitives": "characters"})
        learner = LexiconLearner([as_lines(lines)], settings, as_lines(probes))
        observations = []
        for start in range(0, len(lines), 7):
            observations.append(read_and_segment(learner.backend, start, min(start + 7, len(lines))).tolist())
            observations += [learner.segment_probes().tolist(), learner.get_probe_activations().tolist()]
        results.append((observations, learner.backend.get_activations(), learner.backend.count_percepts()))
    assert results[0] == results[1]


def test_forward_and_backward_probabilities_differ():
    # "b" always leads to "c", but "c" has come from two primitives.
    forward, backward = (train_memory(name, ["abcd", "xycd"]) for name in ("forward_tp", "backward_tp"))
    assert (forward.compute_probability(("b", "c")), backward.compute_probability(("b", "c"))) == (1, 0.5)
    assert (segment_line(forward, "abcd"), segment_line(backward, "abcd")) == ("abcd", "ab cd")
    assert backward.familiarity(tuple("bcd")) == 0.75


def test_puddle_splits_with_known_words_only_at_known_edges():
    assert segment_line(train_memory("puddle", ["kitty"]), "lookkitty") == "lookkitty"
    assert segment_line(train_memory("puddle", ["kitty", "book"]), "lookkitty") == "look kitty"
    assert segment_line(train_memory("puddle", ["kitty", "book"], like_wordseg=True), "lookkitty") == "lookkitty"
    assert train_memory("puddle", ["kitty", "book", "lookkitty"]).strength(tuple("look")) == 1


def test_pair_that_was_joined_twice_stays_a_chunk():
    others = ["xy", "xy", "cb", "db", "eb", "fb", "gb", "hb", "pq", "pq"]
    assert segment_line(train_memory("cbl", ["ab", *others]), "ab") == "a b"
    assert segment_line(train_memory("cbl", ["ab", "ab", *others]), "ab") == "ab"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "puddle", "forgetting": 0.1}, "would ignore"),
        ({"preset": "forward_tp", "memory_options": {"cut": "low"}}, "dips"),
        ({"preset": "puddle", "memory_options": {"like_wordseg": "no"}}, "true or false"),
    ],
)
def test_invalid_options_are_rejected(settings, message):
    with pytest.raises(memling.InputError, match=message):
        memling.learn_lexicon(["a b", "c d"], **settings)


def test_memory_without_forgetting_is_replayed_once_as_a_predictor(write):
    lines = ["sit in your chair", "sit in your chair", "a big truck", "your truck"] * 5
    stimuli = write("pairs.csv", "item,condition,text\n1,high,sit in your chair\n1,low,sit in your truck\n")
    table = memling.audit_stimuli(stimuli, lines, lexicon=memling.learn_lexicon(lines, preset="cbl"))
    assert list(table.filter(like="_at_")) == ["chunk_count_at_0", "chunk_activation_at_0"]
    assert np.diff(table["chunk_count_at_0"]) > 0


@pytest.mark.parametrize("backend", ["auto", "plain"])
def test_read_and_segment_returns_units_recorded_during_reading(backend):
    lines = ["cd", "ba", "abcd"]
    assert segment_line(train_memory("cbl", lines), "abcd") == "a b cd"
    settings = LexiconSettings.resolve("cbl", None, {"backend": backend, "primitives": "characters"})
    learner = LexiconLearner([as_lines(lines)], settings, as_lines([]))
    assert read_and_segment(learner.backend, 0, 3)[-4:].tolist() == [True, False, False, False]
