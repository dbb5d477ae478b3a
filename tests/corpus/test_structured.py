"""Parquet and JSON Lines corpora."""

import gzip
import json

import pandas as pd
import pytest

import memling
from memling import InputError
from memling.corpus.reading import compute_line_positions, read_corpus
from tests.corpus.samples import build_zip, export_lines


def encode_rows(suffix, rows):
    if suffix == "parquet":
        return pd.DataFrame(rows).to_parquet()
    return "".join(json.dumps(row) + "\r\n" for row in rows).encode()


@pytest.fixture(params=["parquet", "jsonl"])
def write_rows(request, write):
    return lambda stem, rows: write(f"{stem}.{request.param}", encode_rows(request.param, rows))


def test_text_column_reads_like_plain_text(write_rows, write):
    texts = ["The dog,  ran.", "NA", None, "=1+1", "¿qué?", "*CHI:\tno .", "*MOT:\tyes ."]
    path = write_rows("a", [{"id": index, "Text": text} for index, text in enumerate(texts)])
    expected = memling.corpus_stats(write("a.txt", "\n".join(text or "" for text in texts)))
    assert export_lines(path) == ["The dog, ran.", "NA", "=1+1", "¿qué?", "yes"]
    assert memling.corpus_stats(path) == expected
    assert export_lines(write(f"{path.name}.gz", gzip.compress(path.read_bytes()))) == export_lines(path)
    assert export_lines(write("a.zip", build_zip({path.name: path.read_bytes()}))) == export_lines(path)


def test_multiline_rows_are_documents(write_rows):
    corpus = read_corpus(write_rows("a", [{"text": "a b\r\nc\n"}, {"text": "d\ne"}]))
    assert corpus.lines.to_pylist() == ["a b", "c", "d", "e"]
    assert pd.Series(compute_line_positions(corpus, "blank_line")).diff().tolist()[1:] == [1, 2, 1]


def test_speaker_age_and_language_columns_select_utterances(write_rows):
    columns = ("speaker", "age_months", "language", "text")
    cells = [("MOT", 24, "eng", "a\nb"), ("CHI", 24, "eng", "c"), ("MOT", None, "spa", "d")]
    path = write_rows("a", [dict(zip(columns, row, strict=True)) for row in cells])
    assert export_lines(path) == ["a", "b", "d"]
    assert export_lines(path, max_age=30) == export_lines(path, language="eng") == ["a", "b"]


def test_childes_db_columns(write_rows):
    rows = [{"gloss": "see Big_Bird", "speaker_role": "Mother"}, {"gloss": "no", "speaker_role": "Target_Child"}]
    assert export_lines(write_rows("a", rows)) == ["see Big Bird"]


def test_held_out_splits_in_a_directory_are_not_read(write_rows):
    stems = ("train-00000-of-00001", "test-00000-of-00001", "validation", "wiki.dev", "test/0000", "contest")
    paths = {stem: write_rows(f"hub/{stem}", [{"text": stem}]) for stem in stems}
    write_rows("hub/metadata", [{"licence": "MIT"}])
    assert export_lines(paths["contest"].parent) == ["contest", "train-00000-of-00001"]
    assert export_lines(paths["validation"]) == ["validation"]


def test_other_text_column_requires_setting(write_rows):
    path = write_rows("a", [{"id": 1, "sentence": "the dog"}])
    for corpus in (path, path.parent):
        with pytest.raises(InputError, match="text_column"):
            export_lines(corpus)
    assert export_lines(path, text_column="sentence") == ["the dog"]
    with pytest.raises(InputError, match="row 1: the text is int"):
        export_lines(path, text_column="id")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.parquet", encode_rows("parquet", [{"text": "a"}])[:-9], "not a complete Parquet file"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": ', "line 3: not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n{"txt": "b"}', "line 2: the key 'text' is missing"),
        ("a.jsonl", '["a"]', "line 1: expected an object"),
        ("a.jsonl", '{"text": "\\ud83d"}', "line 1: 'text' has an unpaired surrogate"),
        ("a.jsonl", '{"text": "a", "Text": "b"}', "differ only in case"),
        ("a.jsonl", '{"text": "a\\u0000"}', "row 1: the text has a null character"),
        ("a.arrow", "ARROW1", "Parquet, or JSON Lines"),
    ],
    ids=range(8),
)
def test_malformed_file_is_rejected_with_cause(name, content, message, write):
    with pytest.raises(InputError, match=message):
        export_lines(write(name, content))
