from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import memling
from memling import InputError
from memling.files.text import decode_text, read_text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("setting", ["utf-8", "cp1252"])
def test_byte_order_mark_overrides_encoding(write, encoding, setting):
    path = write("a.txt", "¿qué, niño?\r\nit\u2019s\rok".encode(encoding))
    assert read_text(path, setting) == "¿qué, niño?\nit\u2019s\nok"


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("niño", "mac-roman"), ("děvče", "windows-1250"), ("þýðing", "windows-1252"), ("привет", "cp1251")],
)
def test_legacy_encoding_must_be_declared(write, word, encoding):
    path = write("a.txt", f"one\r{word}\r".encode(encoding))
    assert memling.count_phrases(path, word, encoding=encoding)["count"].tolist() == [1]
    with pytest.raises(InputError, match=r"line 2: .*CSV UTF-8.*`encoding`"):
        memling.count_phrases(path, word)


def test_invalid_byte_error_gives_the_line_number(write):
    with pytest.raises(InputError, match="line 101"):
        memling.count_phrases(write("a.txt", "el niño\n".encode() * 100 + b"caf\xe9\n"), "el niño")


@pytest.mark.parametrize("content", ["plain".encode("utf-16-le"), "it\u2019s 猫".encode()[:-1]])
def test_unmarked_utf16_and_truncated_character_are_rejected(write, content):
    with pytest.raises(InputError, match="as UTF-8"):
        read_text(write("a.txt", content))


@pytest.mark.parametrize("name", ["klingon", "base64"])
def test_unknown_encoding_is_rejected(write, name):
    with pytest.raises(InputError, match="no such encoding"):
        memling.corpus_stats(write("a.txt", "a"), encoding=name)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
def test_utf8_round_trips(text):
    assert decode_text(text.encode(), Path("a.txt")) == text
