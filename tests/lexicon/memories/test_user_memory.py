"""A memory from a user's own file, in every job that takes one."""

import sys

import pytest

import memling
from memling import InputError, Lexicon
from memling.corpus.reading import read_corpus
from memling.lexicon.chunks import compute_chunk_measures
from memling.lexicon.memories.cogmemlm import CogMemLM
from tests.conftest import MICRO

SOURCE = """
from collections import Counter

from memling.lexicon.memory import longest_units


class Openings:
    def __init__(self, settings, width=3):
        self.width = width
        self.counts = Counter()

    def start_stage(self, stage):
        self.gain = stage.number

    def read(self, utterance):
        self.counts[utterance[: self.width]] += self.gain

    def segment(self, utterance):
        return list(longest_units(utterance, self.strength))

    def strength(self, unit):
        return self.counts[unit]

    def units(self):
        return self.counts
"""
NAME = "my_memory:Openings"
LINES = ["the dog", "the cat", "a dog é"] * 4
ONE_STAGE = {"memory": NAME, "slots": [4], "sample": 1.0}


@pytest.fixture
def module(write, monkeypatch):
    file = write("code/my_memory.py", SOURCE)
    monkeypatch.syspath_prepend(file.parent)
    yield file
    sys.modules.pop("my_memory", None)


def test_user_memory_learns_characters_and_symbols_with_options(module):
    assert memling.learn_lexicon(LINES, **ONE_STAGE).activations == {"the": 8, "a d": 4}
    words = memling.learn_lexicon(LINES, **ONE_STAGE, primitives="symbols", memory_options={"width": 2})
    assert words.activations == {"a dog": 4, "the cat": 4, "the dog": 4}


def test_user_memory_is_traced_tested_and_compared(module, command, write, tmp_path):
    gold = write("gold.txt", "\n".join(LINES))
    run = memling.trace_lexicon(gold, tmp_path / "trace", "the", **ONE_STAGE)
    assert run.table("activations")["activation"].iloc[-1] == 8
    for width in (1, 3):
        options = "--set", f"memory={NAME}", "--set", f"memory_options={{width={width}}}", "--set", "seeds=2"
        command("lexicon", "test", gold, *options, "--set", "save_text=true", "--out", tmp_path / f"width-{width}")
    assert memling.Run.load(tmp_path / "width-3").table("segmented")["found"][2] == "ado g é"
    del sys.modules["my_memory"]
    row = memling.compare([tmp_path / "width-1", tmp_path / "width-3"]).runs.iloc[1]
    assert row["settings"] == 'memory_options={"width": 3}' and row["change"] > 0
    assert f"{NAME}, with width=3" in memling.write_report(tmp_path / "width-3").read_text(encoding="utf-8")
    assert "my_memory" not in sys.modules


def test_user_memory_shapes_pretraining_text(module, corpus, tmp_path):
    run = memling.pretrain_model(corpus, tmp_path / "run", **MICRO | {"steps": 4}, memory=NAME)
    lexicon = Lexicon.load(run)
    assert lexicon.origin["settings"]["memory"] == NAME
    assert {len(percept) for percept in lexicon.activations} == {3}
    for inputs in (lexicon.origin["inputs"], run.manifest["inputs"]):
        assert NAME in [entry["name"] for entry in inputs]


def test_stored_lexicon_is_replayed_only_if_the_user_names_its_class(module, tmp_path):
    learned = memling.learn_lexicon(LINES, path := tmp_path / "a.json", **ONE_STAGE)
    corpus, phrases = read_corpus(LINES), ["the", "dog"]
    expected = compute_chunk_measures(learned, corpus, phrases)
    assert expected["chunk_activation_at_0.001"][0] > 0 == expected["chunk_activation_at_0.001"][1]
    del sys.modules["my_memory"]
    assert Lexicon.load(path).shape("the dog") == "the d o g"
    with pytest.raises(InputError, match="--memory"):
        compute_chunk_measures(Lexicon.load(path), corpus, phrases)
    assert "my_memory" not in sys.modules
    assert compute_chunk_measures(Lexicon.load(path, NAME), corpus, phrases).equals(expected)
    with pytest.raises(InputError, match="not learned by"):
        Lexicon.load(path, "cogmemlm")


def test_edited_code_cannot_continue_a_run_or_replay_a_lexicon(module, tmp_path):
    run = memling.trace_lexicon(LINES, tmp_path / "run", **ONE_STAGE)
    module.write_text(SOURCE.replace("stage.number", "stage.number + 1"))
    del sys.modules["my_memory"]
    with pytest.raises(InputError, match="other inputs"):
        memling.trace_lexicon(LINES, run, **ONE_STAGE)
    with pytest.raises(InputError, match="not learned by the current code"):
        Lexicon.load(run, NAME)


def test_subclass_of_the_papers_rule_may_declare_further_settings():
    class Scaled(CogMemLM):
        settings_used = ("gain",)

        def strength(self, unit):
            return self.settings.gain * super().strength(unit)

    lexicon = memling.learn_lexicon(["a b"], memory=Scaled, slots=[1], unit_length=2, forgetting=0.0, gain=5.0)
    assert lexicon.activations == {"a ": 5}


class Lossy(CogMemLM):
    def segment(self, utterance):
        return [utterance[1:]]


class Negative(CogMemLM):
    def units(self):
        return [("a",)]

    def strength(self, unit):
        return -1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"memory": "parsr"}, "Unknown memory"),
        ({"memory": "no_such_module:Memory"}, "cannot be imported"),
        ({"memory": dict}, "lacks start_stage, read"),
        ({"memory_options": {"width": 2}}, "width"),
        ({"memory": "cogmemlm", "curve": "power"}, "`curve` needs"),
        ({"memory": Lossy, "gain": 5.0}, "`gain` needs"),
        ({"memory": Lossy}, "consecutive units"),
        ({"memory": Negative}, "from 0 up"),
    ],
)
def test_invalid_memory_creates_no_run_directory(settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        memling.score_segmentation(LINES, tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()
