from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import memling
from memling.lexicon.evaluation import job
from memling.lexicon.evaluation.artificial_language import draw_word_order
from memling.lexicon.evaluation.intervals import compute_change_interval, compute_percent_interval
from memling.lexicon.settings import LexiconSettings

WORDS = ["pa bi ku", "ti bu do", "go la tu", "da ro pi"]
WITH_PHANTOMS = ["a b x", "y b c", "a z c", "d e x", "y e f", "d z f"]


class TrigramMemory:
    """A user's memory, with none of the optional parts."""

    def __init__(self, settings):
        self.counts = Counter()

    def start_stage(self, stage):
        pass

    def read(self, utterance):
        self.counts.update(utterance[start : start + 3] for start in range(len(utterance) - 2))

    def segment(self, utterance):
        return [utterance[start : start + 3] for start in range(0, len(utterance), 3)]

    def strength(self, unit):
        return self.counts[unit]

    def units(self):
        return self.counts


@pytest.fixture
def language(tmp_path):
    memling.generate_language(WORDS, tmp_path / "language", streams=3)
    return tmp_path / "language" / "streams", tmp_path / "language" / "choices.csv"


@given(st.lists(st.integers(1, 12), min_size=2, max_size=5), st.integers(0, 99))
def test_word_order_has_exact_counts_and_no_consecutive_repeats(counts, seed):
    assume(2 * max(counts) <= sum(counts))
    order = draw_word_order(counts, np.random.default_rng(seed))
    assert np.bincount(order).tolist() == counts
    assert all(first != second for first, second in pairwise(order))


def test_streams_contain_part_words_and_no_phantom_words():
    language = memling.generate_language(WITH_PHANTOMS, streams=2)
    items = language.items.groupby("kind")["item"].apply(list)
    assert items["phantom word"] == ["a b c", "d e f"]
    for (stream,) in language.streams.values():
        assert len(stream.split()) == 6 * 3 * 45
        assert all(item in stream and item not in WITH_PHANTOMS for item in items["part-word"])
        assert not any(item in stream for item in items["phantom word"])


def test_only_whole_units_distinguish_phantoms_from_words():
    language = memling.generate_language(WITH_PHANTOMS, streams=1)
    (stream,) = language.streams.values()
    transitions = memling.choose_words(stream, language.choices, preset="forward_tp")["accuracy"]
    units = memling.choose_words(stream, language.choices, memory=TrigramMemory)["accuracy"]
    assert transitions.tolist() == [100, 50, 100]
    assert units.tolist() == [100, 100, 0]


def test_puddle_requires_isolated_words():
    for lengths, accuracy in (([], 50), ([1, 2, 3], 100)):
        language = memling.generate_language(WORDS, streams=1, utterance_lengths=lengths)
        (stream,) = language.streams.values()
        assert {len(line.split()) // 3 for line in stream} == set(lengths or [180])
        assert memling.choose_words(stream, language.choices, preset="puddle")["accuracy"].item() == accuracy


def test_language_files_are_never_overwritten_with_other_content(language):
    output_directory = language[0].parent
    memling.generate_language([word.replace(" ", "-") for word in WORDS], output_directory, streams=3, separator="-")
    for change in ({"streams": 2}, {"streams": 3, "seed": 1}):
        with pytest.raises(memling.InputError, match="another --out"):
            memling.generate_language(WORDS, output_directory, **change)


@pytest.mark.parametrize(
    ("words", "settings", "message"),
    [
        (["pa-bi", "ku-do"], {}, "separator=-"),
        (["pa bi"], {}, "2 to 200"),
        (["pa bi", "pa bi", "ku do"], {}, "twice in a row"),
        (WORDS, {"utterance_lengths": [1]}, "No part-word"),
        (WORDS, {"repetitions": 10**9}, "limit"),
    ],
)
def test_invalid_languages_are_rejected(words, settings, message):
    with pytest.raises(memling.InputError, match=message):
        memling.generate_language(words, **settings)


@pytest.mark.parametrize("preset", LexiconSettings.presets)
def test_every_preset_supports_forced_choice(preset, language):
    (row,) = memling.choose_words(*language, preset=preset, seeds=2).to_dict("records")
    assert 0 <= row["low"] <= row["accuracy"] <= row["high"] <= 100


def test_familiarities_equal_activations_of_same_seed(language, command, tmp_path):
    streams, choices = language
    stream = streams / "stream-2.txt"
    printed = command(
        "lexicon", "choose", stream, "--choices", choices, "--preset", "parser", "--out", tmp_path / "run"
    )
    assert "20 participants" in printed.out
    trials = memling.Run.load(tmp_path / "run").table("trials").query("seed == 7")
    activations = memling.learn_lexicon(stream, preset="parser", seed=7).activations
    assert trials["target_familiarity"].tolist() == [activations.get(word, 0) for word in trials["target"]]
    assert trials["target_familiarity"].max() > 0


def test_seeds_that_agree_give_no_interval(language):
    streams, choices = language
    (row,) = memling.choose_words(streams / "stream-1.txt", choices, memory=TrigramMemory).to_dict("records")
    assert (row["accuracy"], row["participants"]) == (100, 1)
    assert np.isnan(row["low"])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("target,foil\npabiku,tudaro\n", "line 2: nothing in"),
        ("target,foil\npa bi,pa  bi\n", "both"),
        ("a,b\n", "foil"),
    ],
)
def test_invalid_choices_create_no_run_directory(table, message, language, write, tmp_path):
    with pytest.raises(memling.InputError, match=message):
        memling.choose_words(language[0], write("bad.csv", table), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_interrupted_run_resumes_after_last_saved_learner(language, tmp_path, monkeypatch):
    expected = memling.choose_words(*language, preset="parser", seeds=4)
    run_learner, calls = job.ChoiceJob.run_learner, []

    def run_interrupted_learner(*arguments):
        calls.append(1)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return run_learner(*arguments)

    monkeypatch.setattr(job.ChoiceJob, "run_learner", run_interrupted_learner)
    monkeypatch.setattr(job, "CHECKPOINT_INTERVAL_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        memling.choose_words(*language, tmp_path / "run", preset="parser", seeds=4)
    pd.testing.assert_frame_equal(memling.choose_words(*language, tmp_path / "run", preset="parser", seeds=4), expected)
    assert len(calls) == 3 * 4 + 1


@pytest.mark.parametrize("shape", [(20, 1), (1, 10), (5, 10)])
def test_interval_coverage_under_null(shape):
    rng = np.random.default_rng(0)

    def draw_cells():
        probabilities = 0.7 + rng.uniform(-0.15, 0.15, (shape[0], 1)) * (shape[0] > 1)
        return 100 * rng.binomial(8, probabilities + rng.uniform(-0.15, 0.15, (1, shape[1])) * (shape[1] > 1)) / 8

    scores = np.array([compute_percent_interval(draw_cells()) for _ in range(1200)])
    changes = np.array([compute_change_interval(draw_cells(), draw_cells()) for _ in range(1200)])
    assert np.mean((scores[:, 0] < 70) & (scores[:, 1] > 70)) > 0.92
    assert np.mean((changes[:, 0] < 0) & (changes[:, 1] > 0)) > 0.92


def test_parser_on_saffrans_streams(data):
    pairs = [(word, foil) for word in ("pA bi ku", "ti bu dO") for foil in ("pi gO lA", "tu dA rO")]
    streams = data / "segmentation/saffran1996_infants/complete.streams"
    scores = memling.choose_words(streams, pd.DataFrame(pairs, columns=["target", "foil"]), preset="parser", seeds=10)
    assert scores["low"].item() > 80


def test_pauses_are_detected_per_file(write):
    syllables = " ".join(WORDS * 5).split()
    files = [write("unbroken.txt", "\n".join(syllables)), write("paused.txt", "\n".join(WORDS))]
    choices = pd.DataFrame({"target": ["pa bi ku"], "foil": ["ku bi pa"]})
    assert memling.choose_words(files, choices, memory=TrigramMemory, seeds=1)["accuracy"].item() == 100

    titled = write("titled.txt", "\n".join(["Stream A", *syllables]))
    with pytest.raises(memling.InputError, match="but not in 'Stream A'"):
        memling.choose_words(titled, choices, memory=TrigramMemory, seeds=1)


def test_generated_language_objects_equal_their_files(language, tmp_path):
    generated = memling.generate_language(WORDS, streams=3)
    scores = memling.choose_words(generated.streams, generated.choices, tmp_path / "run", preset="puddle")
    pd.testing.assert_frame_equal(scores, memling.choose_words(*language, preset="puddle"))
    # Without pauses, PUDDLE finds no words, and the report says so.
    assert "In 100% of all trials the learner knows neither item" in (tmp_path / "run" / "report.html").read_text()


def test_conditions_are_case_insensitive(language):
    choices = pd.DataFrame({"condition": ["Part", "part"], "target": WORDS[:2], "foil": "ku ti bu"})
    assert list(memling.choose_words(language[0], choices, memory=TrigramMemory, seeds=1).index) == ["Part"]


def test_items_of_characters_cannot_have_spaces_that_the_stream_lacks(language):
    with pytest.raises(memling.InputError, match="no stream has one"):
        memling.choose_words(*language, primitives="characters")
