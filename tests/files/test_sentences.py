import pandas as pd
import pytest

from memling import InputError
from memling.files.sentences import read_sentences, read_word_list


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.tsv", 'id\ttext\n1\t"Come here.\n2\tSit down."\n', ['"Come here.', 'Sit down."']),
        ("a.tsv", 'id\ttext\n1\t"Say ""no"", dear"\n2\t"No," she said.\n', ['Say "no", dear', '"No," she said.']),
        ("a.csv", "dog\nsentence\ncat\ntext\n", ["dog", "sentence", "cat", "text"]),
        ("a.csv", "dog\n\nsentence\n\ncat\n", ["dog", "sentence", "cat"]),
        ("a.csv", 'Sentence\n"yes, dear"\ntext\n', ["yes, dear", "text"]),
        ("a.csv", "My words\n\ntext\ndog\ncat\n", ["dog", "cat"]),
        ("a.csv", "Study 1\nid;text\n1;dog\n", ["dog"]),
        ("a.txt", "text\n\ndog\t\n", ["text", "dog\t"]),
    ],
)
def test_sentences_are_read_without_titles_or_headers(write, name, content, expected):
    assert list(read_sentences(write(name, content)).values()) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("a.txt", "id\ttext\n1\tThe dog.\n", r"line 1: a tab.*\.tsv"), ("a.csv", "1;The dog.\n", "needs a header")],
)
def test_table_is_not_read_as_lines(write, name, content, message):
    with pytest.raises(InputError, match=message):
        read_sentences(write(name, content))


def test_sentences_are_read_from_dataframes_and_iterables():
    assert read_sentences(pd.DataFrame({"id": [7, 8], "Sentence": ["a", "b"]})) == {1: "a", 2: "b"}
    assert read_sentences(iter(["a", "b"])) == {1: "a", 2: "b"}
    with pytest.raises(InputError, match="Sentence 2"):
        read_sentences(pd.Series(["a", None]))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "pa bi\nku do\n"),
        ("a.txt", "Word\npa bi\nku do\n"),
        ("a.csv", "pa bi\nku do\n"),
        ("a.csv", "Language A\nMarch version\n\nWords\npa bi\nku do\n"),
        ("a.csv", "word;meaning\npa bi;dog\nku do;cat\n"),
    ],
)
def test_word_list_excludes_titles_and_header(write, name, content):
    assert list(read_word_list(write(name, content)).values()) == ["pa bi", "ku do"]
