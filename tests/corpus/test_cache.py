import pytest

from memling import InputError
from memling.corpus import cache, contents
from memling.corpus.reading import read_corpus
from memling.corpus.settings import CorpusSettings
from tests.corpus.samples import ADULT_LINES, CHILDES_DB_CSV, TRANSCRIPT, export_lines


def test_cache_is_keyed_by_content_and_ignores_corrupt_entries(write, tmp_path, monkeypatch):
    monkeypatch.setenv("MEMLING_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "MIN_ENTRY_BYTES", 0)
    assert export_lines(write("a.cha", TRANSCRIPT)) == ADULT_LINES
    with monkeypatch.context() as patch:
        patch.delattr(contents, "read_file")
        assert export_lines(write("moved/a.cha", TRANSCRIPT), speakers="children") == ["no"]
    (entry,) = tmp_path.glob("cache/*/*.arrow")
    entry.write_bytes(entry.read_bytes()[:-50])
    assert export_lines(tmp_path / "a.cha") == ADULT_LINES
    assert export_lines(write("a.cha", TRANSCRIPT.replace("sit", "hop")))[0] == "hop in your chair"
    monkeypatch.setenv("MEMLING_CACHE", str(tmp_path / "a.cha"))
    assert len(export_lines(tmp_path / "a.cha")) == 2


def test_parallel_reading_matches_serial_reading(corpus, write, monkeypatch):
    paths = [corpus, write("a.cha", TRANSCRIPT), write("a.csv", CHILDES_DB_CSV.format(24))]
    serial_lines = export_lines(paths)
    monkeypatch.setattr(contents, "MIN_PARALLEL_BYTES", 0)
    assert export_lines(paths) == serial_lines
    with pytest.raises(InputError, match="not a CHAT"):
        export_lines([*paths, write("b.cha", "prose")])


@pytest.mark.parametrize(
    ("name", "content", "first", "second"),
    [
        ("a.txt", b"ni\x96o", {"encoding": "mac-roman"}, {"encoding": "cp1252"}),
        ("a.txt", "*MOT:\thi .", {}, {"speaker_tags": "keep"}),
        ("a.cha", "*MOT:\t&-um hi .", {}, {"form": "spoken"}),
        ("a.csv", CHILDES_DB_CSV.format(24), {"age_unit": "days"}, {"age_unit": "months"}),
    ],
)
def test_cache_key_includes_reader_options(write, tmp_path, monkeypatch, name, content, first, second):
    monkeypatch.setenv("MEMLING_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "MIN_ENTRY_BYTES", 0)
    tables = [read_corpus(write(name, content), CorpusSettings(**settings)).table for settings in (first, second)]
    assert tables[0].to_pylist() != tables[1].to_pylist()
