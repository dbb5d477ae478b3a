import gzip
import re

import pytest

import memling
from memling import InputError
from memling.corpus.readers import records
from tests.corpus.samples import ADULT_LINES, HEADERS, TRANSCRIPT, build_zip, export_lines


def test_punctuation_setting_retains_marks(write):
    assert export_lines(write("a.cha", "*MOT:\tlook ‡ a dog , yes ?"), punctuation=True) == ["look, a dog, yes?"]


def test_malformed_lines_are_counted_and_create_no_false_ngrams(write):
    lines = ["a xxx dog .", "a <yyy> [/] dog .", "sit [ down now .", "0 .", "", "a [x 99999999] .", "fine ."]
    path = write("a.cha", HEADERS + "".join(f"*MOT:\t{line}\n" for line in lines) + "*MOT sit .\nsome prose\n")
    stats = memling.corpus_stats(path)
    assert stats.left_out == {
        records.UNINTELLIGIBLE: 2,
        records.MALFORMED: 3,
        records.NO_WORDS: 2,
        records.NOT_A_SPEAKER_LINE: 1,
    }
    assert (stats.lines, stats.utterances) == (9, 1)
    assert memling.count_phrases(path, "a dog")["count"].tolist() == [0]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ADULT_LINES),
        ({"speakers": "children"}, ["no"]),
        ({"speakers": "all"}, [ADULT_LINES[0], "no", ADULT_LINES[1], "beep"]),
        ({"speakers": "mother, TOY"}, [ADULT_LINES[0], "beep"]),
        ({"language": "spa"}, ADULT_LINES[1:]),
        ({"min_age": 27, "max_age": 27}, ADULT_LINES),
    ],
)
def test_speaker_and_age_filters_use_roles(write, settings, expected):
    assert export_lines(write("a.cha", TRANSCRIPT), **settings) == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.CHA", TRANSCRIPT.replace("\n", "\r\n").encode("utf-16")),
        ("a.cha", TRANSCRIPT.replace("\n", "\r").encode()),
        ("a.cha", TRANSCRIPT.replace("\t", "    ").replace("\n", " \n\n")),
        (
            "a.cha",
            TRANSCRIPT.replace("*MOT", "*mot").replace("@Participants", "@participants").replace("\n\tyour", "\nyour"),
        ),
        ("a.txt", TRANSCRIPT),
        ("a.cha.gz", gzip.compress(TRANSCRIPT.encode())),
        (
            "a.zip",
            build_zip({"x/a.cha": TRANSCRIPT, "x/0metadata.cdc": "", "__MACOSX/x/._a.cha": "\0", "x/ages.csv": "a,b"}),
        ),
        ("a.zip", build_zip({"inner.zip": build_zip({"a.cha.gz": gzip.compress(TRANSCRIPT.encode())})})),
    ],
    ids=range(8),
)
def test_transcript_is_invariant_to_encoding_whitespace_and_archiving(write, name, content):
    assert export_lines(write(name, content), min_age=27) == ADULT_LINES


def test_concatenated_transcripts_use_their_headers(write):
    path = write("a.cha", TRANSCRIPT + TRANSCRIPT.replace("2;03.00", "4;00."))
    assert memling.corpus_stats(path).ages == {"min": 27, "median": 37.5, "max": 48}


@pytest.mark.parametrize("form", ["cleaned", "spoken"])
def test_real_speaker_lines_are_all_counted_and_have_no_markup(data, form):
    files = (data / "chat").rglob("*.cha")
    expected = sum(line.startswith(b"*") for file in files for line in file.read_bytes().splitlines())
    stats = memling.corpus_stats(data / "chat", speakers="all", form=form, copies="read")
    assert stats.utterances + sum(stats.left_out.values()) - stats.left_out[records.NOT_A_SPEAKER_LINE] == expected
    assert stats.utterances > 0.85 * expected
    words = set(" ".join(export_lines(data / "chat", speakers="all", form=form)).split())
    assert not words & {"xxx", "yyy", "www", "0"}
    assert [word for word in words if not re.fullmatch(r"(?:[^\W_]|['·\u0300-\u036f\u0900-\u0dff-])+", word)] == []


def test_unmarked_lines_use_first_declared_language(write):
    path = write("a.cha", TRANSCRIPT.replace("*MOT:\tsit", "@ID:\tspa, eng|x|MOT|||||Mother|||\n*MOT:\tsit"))
    assert export_lines(path, language="eng") == ADULT_LINES[:1]


def test_id_header_sets_language_without_languages_header(write):
    assert (
        export_lines(write("a.cha", TRANSCRIPT.replace("@Languages:\teng, spa\n", "")), language="eng")
        == ADULT_LINES[:1]
    )


def test_utf8_header_overrides_encoding_setting(write):
    write("a.cha", TRANSCRIPT)
    legacy_path = write("b.cha", TRANSCRIPT.removeprefix("@UTF8\n").encode("cp1252"))
    assert export_lines(legacy_path.parent, encoding="windows-1252") == ADULT_LINES * 2
    with pytest.raises(InputError, match=r"line 12.*@UTF8 line"):
        export_lines(write("c.cha", TRANSCRIPT.encode("cp1252")), encoding="windows-1252")
