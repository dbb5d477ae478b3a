from pathlib import Path

import pandas as pd
import pytest

import memling
from memling import InputError
from memling.corpus.reading import read_corpus

LINES = ["the dog ran", "no", "sit  down", "this and/or that"]


@pytest.mark.parametrize(
    "convert", [list, tuple, iter, pd.Series, lambda lines: pd.DataFrame({"id": 1, "Text": [*lines]})]
)
def test_utterances_in_memory_match_their_file(write, convert):
    corpus = read_corpus(convert(LINES))
    assert corpus.lines == read_corpus(write("a.txt", "\n".join(LINES))).lines
    assert corpus.fingerprints == read_corpus(LINES).fingerprints != read_corpus(LINES[1:]).fingerprints


def test_exported_lines_round_trip(corpus):
    assert read_corpus(memling.export_corpus(corpus)).lines == read_corpus(corpus).lines


def test_missing_value_is_blank_line():
    assert memling.corpus_stats(pd.Series(["a", None, "b"])).left_out == {"blank line": 1}


def test_childes_db_frame_has_speakers():
    frame = pd.DataFrame({"gloss": ["sit down", "no"], "speaker_role": ["Mother", "Target_Child"]})
    assert list(memling.export_corpus(frame, speakers="children")) == ["no"]


def test_lists_of_path_strings_are_read_as_paths(write):
    paths = [write("my data/a.txt", "one"), write("b.txt", "two")]
    assert list(memling.export_corpus(map(str, paths))) == ["one", "two"]


@pytest.mark.parametrize(
    "mistyped",
    [
        "my corpus",
        ["Brwn"],
        ["my data/Brwn"],
        ["my corpus.txt"],
        ["Brown", "Sachs corpus"],
        [Path("Brown"), "a b", "c d"],
    ],
)
def test_mistyped_path_is_rejected(write, tmp_path, monkeypatch, mistyped):
    write("Brown/a.txt", "one")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        read_corpus(mistyped)


def test_ambiguous_strings_log_a_warning(caplog):
    read_corpus(["my corpus"])
    assert "as utterances, not as paths: 'my corpus'" in caplog.text


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        ([], "empty"),
        (3, "not as int"),
        ([["a", "b"]], "strings, not list"),
        (pd.Series([1, 2]), "strings, not int"),
        (pd.Series(["a", "b" * 1_000_001]), "line 2: longer"),
        (pd.DataFrame({"sentence": ["a"]}), "`text`.*has: sentence"),
        (pd.DataFrame({"text": []}), "no text"),
    ],
)
def test_unsupported_objects_are_rejected(corpus, message):
    with pytest.raises(InputError, match=message):
        read_corpus(corpus)
