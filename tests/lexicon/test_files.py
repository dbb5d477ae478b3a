"""The files of lexicons, in both formats."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import memling
from memling import InputError, Lexicon
from memling.corpus.lines import as_lines
from memling.corpus.reading import read_corpus
from memling.lexicon.chunks import compute_chunk_measures
from memling.lexicon.learning import learn_stages
from memling.lexicon.settings import MAX_PERCEPT_LENGTH
from memling.pretrain.settings import PretrainSettings
from memling.runs.migration import FORMAT_VERSION

LINES = ["look at the dog", "the dog", "look at it", "it is a dog"] * 5


@pytest.fixture
def stored(tmp_path):
    for name in ("format-1", "format-1-more"):
        shutil.unpack_archive(Path(__file__).parents[1] / "stored" / f"{name}.zip", tmp_path / name)
    return tmp_path


@pytest.mark.parametrize(
    "entry", [{"": 1}, {"a" * (MAX_PERCEPT_LENGTH + 1): 1}, {"ab": 0}, {"ab": "1"}, {"ab": np.nan}, {"ab": 10**400}]
)
def test_invalid_entries_are_rejected(entry):
    with pytest.raises(InputError):
        Lexicon(entry)


@pytest.mark.parametrize(
    "change", [{"origin": {"settings": 3}}, {"activations": []}, {"format_version": 3}, {"primitives": ["words"]}]
)
def test_corrupt_and_newer_files_are_rejected(change, write):
    content = {"format_version": 1, "origin": {}, "activations": {"ab": 1}}
    assert Lexicon.load(write("a.json", json.dumps(content))).activations == {"ab": 1}
    with pytest.raises(InputError):
        Lexicon.load(write("a.json", json.dumps(content | change)))


def test_segmentation_lexicon_is_replayed_with_recorded_settings(tmp_path):
    memling.score_segmentation(LINES, tmp_path, preset="best", seeds=1)
    saved = Lexicon.load(tmp_path)
    assert json.loads((tmp_path / "lexicon.json").read_text())["format_version"] == FORMAT_VERSION
    learned = memling.learn_lexicon(LINES, preset="best")
    replays = [
        compute_chunk_measures(lexicon, read_corpus(LINES), ["the dog", "dog"]).filter(like="_at_")
        for lexicon in (saved, learned, Lexicon(saved.activations))
    ]
    assert replays[0].equals(replays[1]) and not replays[0].equals(replays[2])


def test_pretraining_lexicons_record_only_lexicon_settings():
    settings = PretrainSettings(percepts="parse", curve="power", speaker_tags="read")
    for lexicon in learn_stages([as_lines(LINES)] * 4, settings):
        assert (
            lexicon.origin["settings"]
            == memling.learn_lexicon(LINES, percepts="parse", curve="power").origin["settings"]
        )


@pytest.mark.parametrize(
    ("run", "file"),
    [
        ("format-1-more/best", "lexicon.json"),
        ("format-1-more/parser", "lexicon.json"),
        ("format-1-more/ablate/models/token_shaping-0", "lexicons/stage-1.json"),
        ("format-1/pretrain", "lexicons/stage-4.json"),
    ],
)
def test_format_1_lexicon_gets_settings_from_its_run(stored, run, file):
    path = stored / run / file
    before = path.read_bytes()
    lexicon = Lexicon.load(path)
    manifest = memling.Run.load(stored / run).manifest
    for key in ("memory", "percepts", "curve", "forgetting", "slots", "seed", "vowels"):
        assert lexicon.origin["settings"][key] == manifest["settings"][key]
    assert lexicon.origin["inputs"] == manifest["inputs"]
    assert Lexicon.load(stored / run).activations == lexicon.activations
    assert len(compute_chunk_measures(lexicon, read_corpus(LINES), ["the dog"]).columns) == 10
    assert path.read_bytes() == before


def test_run_without_a_lexicon_is_rejected(stored):
    with pytest.raises(InputError, match="learned a lexicon"):
        Lexicon.load(stored / "format-1/recall")
