import gzip
import os
import threading

import pytest

import memling
from memling import InputError
from memling.corpus.reading import read_corpus
from memling.files import archives
from tests.corpus.samples import ADULT_LINES, CHILDES_DB_CSV, TRANSCRIPT, build_zip, export_lines


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("a.cha", "Once upon a time.\n", {}, "not a CHAT transcript.*Once upon"),
        ("a.cha", TRANSCRIPT, {"speakers": "Mothr"}, "Did you mean 'Mother'"),
        ("a.cha", TRANSCRIPT, {"language": "deu"}, "eng, spa"),
        ("a.cha", TRANSCRIPT, {"max_age": 12}, "outside the age range.*27.0 to 27.0 months"),
        ("a.txt", "plain\n", {"speakers": "children"}, "names no speaker"),
        ("a.txt", " \n\n", {}, "no text"),
        ("a.txt", "", {}, "no text"),
        ("a.json", "{}", {}, "plain text, CHAT or"),
        ("a.csv", "a,b\n1,2\n", {}, "gloss, speaker_role"),
        ("a.zip", b"<html>", {}, "cannot be unpacked"),
        ("a.txt.gz", gzip.compress(b"text " * 99)[:-9], {}, "cannot be unpacked|cut short"),
        ("a.zip", build_zip({"10M/cbt.train": "a", "100M/cbt.train": "a"}), {}, "several BabyLM training sets"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_errors_describe_the_input(write, name, content, settings, message):
    with pytest.raises(InputError, match=message):
        export_lines(write(name, content), **settings)


def test_directory_reads_training_files_once_and_logs_skipped_files(write, caplog):
    files = [write(name, name) for name in ("b/cbt.train", "a.txt", "cbt.dev", "README.txt", ".hidden/c.txt")]
    assert export_lines([files[1].parent, files[1]]) == ["a.txt", "b/cbt.train"]
    assert "cbt.dev, README.txt" in caplog.text


def test_long_lines_and_large_archives_are_rejected(write, monkeypatch):
    with pytest.raises(InputError, match="line 2: longer than the limit of 1,000,000"):
        export_lines(write("a.txt", "short\n" + "a" * 1_000_001))
    with pytest.raises(InputError, match="limit of 20,000"):
        export_lines(write("a.cha", "*MOT:\t" + "a b c d e\n\t" * 3000))
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 1000)
    big, part = b"a\n" * 600, gzip.compress(b"a\n" * 300)
    for name, content in {
        "a.zip": build_zip({"a.txt": big}),
        "b.zip": build_zip({"a.txt.gz": part, "b.txt.gz": part}),
        "a.txt.gz": gzip.compress(big),
        "b.txt.gz": part + part,
    }.items():
        with pytest.raises(InputError, match="more than the limit"):
            export_lines(write(name, content))


def test_zip_beside_its_directory_is_deduplicated_and_logged(write, caplog):
    files = {"Brown/a.cha": TRANSCRIPT, "Brown/b.txt": "prose\n", "Brown/c.csv": CHILDES_DB_CSV.format(24)}
    for name, content in files.items():
        write(name, content)
    directory = write("Brown.zip", build_zip(files)).parent
    corpus = read_corpus(directory)
    assert [source.lines.to_pylist() for source in corpus.sources] == [ADULT_LINES, ["prose"], ["see Big Bird"]]
    assert [file["name"] for file in corpus.fingerprints] == ["a.cha", "b.txt", "c.csv"]
    assert "copies of files that were already read: a.cha, b.txt, c.csv" in caplog.text
    assert len(memling.corpus_stats(directory).copies) == 3
    assert export_lines(directory, copies="read") == corpus.lines.to_pylist() * 2


def test_transcripts_are_deduplicated_but_plain_text_is_not(write, caplog):
    for name in ("a", "b"):
        write(f"{name}.cha", TRANSCRIPT)
        directory = write(f"{name}.txt", "prose").parent
    assert export_lines(directory) == [*ADULT_LINES, "prose", "prose"]
    assert "each was read: a.txt, b.txt" in caplog.text


@pytest.mark.parametrize("other", ["childes.train.txt", "childes.train", "childes.train.txt.gz"])
def test_two_babylm_sets_are_rejected(write, other):
    write("small/childes.train.txt", "a")
    path = write(f"large/{other}", gzip.compress(b"a\nb") if other.endswith(".gz") else "a\nb")
    with pytest.raises(InputError, match="several BabyLM training sets"):
        export_lines(path.parents[1])


def test_symlinked_directories_are_read_once(write):
    directory = write("corpus/a.txt", "one").parent
    (directory / "linked").symlink_to(write("elsewhere/b.txt", "two").parent)
    (directory / "loop").symlink_to(directory)
    assert export_lines(directory) == ["one", "two"]


def test_pipe_is_read_to_eof_and_fingerprinted_by_content(write, tmp_path):
    def read_with_pipe(name, text):
        os.mkfifo(tmp_path / name)
        threading.Thread(target=(tmp_path / name).write_text, args=[text], daemon=True).start()
        return read_corpus([write("a.txt", "one"), tmp_path / name])

    corpus = read_with_pipe("63", "two\n" * 50_000)
    assert corpus.lines.to_pylist() == ["one"] + ["two"] * 50_000
    assert corpus.fingerprints == read_with_pipe("62", "two\n" * 50_000).fingerprints
    assert corpus.fingerprints != read_with_pipe("61", "three").fingerprints


def test_skipped_files_are_not_fingerprinted(write):
    directory = write("a.txt", "one").parent
    expected = read_corpus(directory).fingerprints
    write("ages.csv", "child,age\nNic,2\n")
    write("pictures.zip", build_zip({"a.png": ""}))
    write("run/manifest.json", '{"format_version": 2, "versions": {"memling": "1"}}')
    write("run/work/stage.txt", "two")
    assert read_corpus(directory).fingerprints == expected


def test_non_utf8_file_name_is_escaped(write):
    corpus = read_corpus(write(os.fsdecode(b"ni\xf1o.txt"), "one").parent)
    assert corpus.lines.to_pylist() == ["one"]
    assert corpus.sources[0].path.name == corpus.fingerprints[0]["name"] == "ni\\xf1o.txt"
