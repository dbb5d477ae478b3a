import pytest

import memling
from memling import InputError
from memling.corpus.readers import formats, records
from memling.corpus.reading import read_corpus
from memling.corpus.settings import CorpusSettings, SpeakerTags
from tests.corpus.samples import export_lines

TAGGED = "= = = childes/a.cha = = =\n*MOT:\tlook [points].\n%add:\tCHI\n*CHI:\tdoggy.\n[CHI turns]\n"


class KeepTagsSettings(CorpusSettings):
    speaker_tags: SpeakerTags = "keep"


@pytest.mark.parametrize("block", [1, 1000])
def test_babylm_speaker_tags_are_read_alone_or_among_plain_text(write, monkeypatch, block):
    monkeypatch.setattr(formats, "CHARACTERS_PER_BLOCK", block)
    tagged = "*MOT:\tlook [points].\n*CHI:\tdoggy.\n[CHI turns]\n*ZED:\thm.\n*FAT:\tyes?\n"
    assert export_lines(write("childes.train", f"= = = childes/a.cha = = =\n{tagged}")) == ["look", "yes"]
    prose = ["One.", "*USA: a bullet.", *"abcdef"]
    assert export_lines(write("all.txt", tagged + "\n".join(prose))) == ["look", "[CHI turns]", "yes", *prose]


def test_plain_lines_are_normalised_and_blank_ones_counted(write):
    path = write("a.TXT", "\ufeffone  two\r\n\r\n \tthree\u00a0four \rfive")
    assert export_lines(path.parent) == ["one two", "three four", "five"]
    assert memling.corpus_stats(path).left_out == {records.BLANK: 1}


@pytest.mark.parametrize("separator", ["\t", " "])
def test_dependent_tiers_are_dropped_in_transcript_without_headers(write, separator):
    text = "*MOT:_sit\n\tdown .\n%mor:_v|sit\n\tadv|down .\n*ZED:_hm .\n*FAT:_yes ?\n".replace("_", separator)
    assert export_lines(write("talk.txt", text)) == ["sit down", "yes"]


def test_untagged_lines_are_read_unless_speaker_tags_is_majority(write):
    path = write("all.txt", "*CHI:\tno.\n" * 9 + "Once upon a time.\n*MOT:\tyes.\n")
    assert export_lines(path) == ["Once upon a time.", "yes"]
    assert export_lines(path, speaker_tags="majority") == ["yes"]


def test_keeping_tags_preserves_every_babylm_word(write):
    lines = read_corpus(write("childes.train.txt", TAGGED), KeepTagsSettings()).lines.to_pylist()
    assert lines == [" ".join(line.split()) for line in TAGGED.splitlines()]


def test_selecting_speakers_enables_tag_parsing(write):
    path = write("childes.train.txt", TAGGED)
    assert read_corpus(path, KeepTagsSettings(speakers="adults")).lines.to_pylist() == ["look"]
    assert len(read_corpus(path, KeepTagsSettings(speakers="adults", speaker_tags="keep")).lines) == 5


def test_real_babylm_file_is_unchanged_when_keeping_tags(data):
    path = data / "babylm2024_sample" / "bb25_small.dev"
    assert " ".join(export_lines(path, speaker_tags="keep")).split() == path.read_text(encoding="utf-8").split()


def test_invalid_byte_error_names_its_line(write):
    with pytest.raises(InputError, match=r"line 101.*CSV UTF-8.*encoding"):
        export_lines(write("a.txt", "el niño\n".encode() * 100 + b"caf\xe9\n"))


@pytest.mark.parametrize(("word", "encoding"), [("niño", "mac-roman"), ("děvče", "cp1250"), ("þýðing", "cp1252")])
def test_encoding_setting_applies_to_corpus_and_phrases(write, command, word, encoding):
    path = write("a.txt", f"{word}\n".encode(encoding))
    assert export_lines(path, encoding=encoding) == [word]
    assert memling.count_phrases(path, path, encoding=encoding)["count"].tolist() == [1]
    assert f"{word},1," in command("corpus", "count", path, "--phrases", path, "--encoding", encoding).out
    with pytest.raises(InputError, match="line 1"):
        export_lines(path)
