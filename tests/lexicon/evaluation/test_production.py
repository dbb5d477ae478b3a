from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import memling
from memling.lexicon.evaluation.production import START, UnitTransitions, compute_shuffled_success_probability
from memling.lexicon.settings import LexiconSettings
from tests.lexicon.evaluation.test_choice import TrigramMemory

UNITS = st.lists(st.sampled_from(["a", "b", "aa", "ab", "c"]), min_size=1, max_size=5)
DIALOGUE = ["MOT:\tyou want the ball", "CHI:\twant the ball", "MOT:\tlook at the dog", "CHI:\tthe dog", "CHI:\tyes"]


def format_transcript(child, age, lines):
    header = (
        f"@Begin\n@Participants:\tCHI {child} Target_Child, MOT Mother\n@ID:\teng|Test|CHI|{age}||||Target_Child|||\n"
    )
    return header + "".join(f"*{line} .\n" for line in lines) + "@End\n"


@pytest.fixture
def children(write, tmp_path):
    write("chat/anne.cha", format_transcript("Anne", "2;00.00", DIALOGUE * 3))
    write("chat/ben.cha", format_transcript("Ben", "2;00.00", DIALOGUE[::-1] * 3))
    return tmp_path / "chat"


def iter_outcomes(transitions, previous, bag):
    """Yield the utterance that results from each way of breaking the ties, with its probability."""
    if not bag:
        yield "", 1.0
        return
    probabilities = [transitions.compute_backward_probability(previous, unit) for unit in bag]
    tied = [index for index, probability in enumerate(probabilities) if probability == max(probabilities)]
    for index in tied:
        for rest, path_probability in iter_outcomes(transitions, bag[index], bag[:index] + bag[index + 1 :]):
            yield bag[index] + rest, path_probability / len(tied)


@given(st.lists(UNITS, max_size=6), UNITS)
def test_success_probabilities_equal_exhaustive_enumeration(training_lines, bag):
    transitions = UnitTransitions()
    for units in training_lines:
        transitions.count_units(units)
    expected = sum(
        path_probability
        for utterance, path_probability in iter_outcomes(transitions, START, bag)
        if utterance == "".join(bag)
    )
    assert transitions.compute_success_probability(bag) == pytest.approx(expected)
    assert compute_shuffled_success_probability(bag) == pytest.approx(
        np.mean(["".join(order) == "".join(bag) for order in permutations(bag)])
    )


def test_transcripts_are_sorted_by_age_and_attempts_precede_learning(write, command, tmp_path):
    write("chat/a.cha", format_transcript("Anne", "2;06.00", ["CHI:\tmore red juice", "CHI:\tno no daddy"]))
    write("chat/b.cha", format_transcript("Anne", "1;06.00", ["MOT:\tmore red juice", "CHI:\tjuice"]))
    printed = command("lexicon", "produce", tmp_path / "chat", "--preset", "cbl", "--out", tmp_path / "run")
    assert "2 utterances by one child" in printed.out
    attempts = memling.Run.load(tmp_path / "run").table("attempts")
    assert attempts[["line", "units"]].to_numpy().tolist() == [[3, 1], [4, 3]]
    assert attempts["memory"].tolist() == pytest.approx([1, 1 / 3])
    assert attempts["chance"].tolist() == pytest.approx([1 / 6, 1 / 3])


@pytest.mark.parametrize("preset", LexiconSettings.presets)
def test_production_scores_are_equal_across_backends(preset, children):
    compiled, plain = (memling.score_production(children, preset=preset, backend=name) for name in ("auto", "plain"))
    assert compiled.equals(plain)
    assert compiled["accuracy"]["chance"] == pytest.approx(100 / 3)


def test_user_memory_supports_production(children):
    scores = memling.score_production(children, memory=TrigramMemory, seeds=2)["accuracy"]
    assert scores["memory"] >= scores["units_shuffled"] > scores["chance"]


def test_invalid_corpora_and_settings_are_rejected(children, write):
    with pytest.raises(memling.InputError, match="no utterance of 2 to 40 words"):
        memling.score_production(children, speakers="adults")
    with pytest.raises(memling.InputError, match="in order"):
        memling.score_production(children, order="shuffled")
    with pytest.raises(memling.InputError, match="does not name its children"):
        memling.score_production(["plain text", "has no child"])
    write("chat/undated.cha", format_transcript("Anne", "", DIALOGUE))
    with pytest.raises(memling.InputError, match=r"age is missing in undated\.cha"):
        memling.score_production(children)
    assert len(memling.score_production(children, min_age=0))
