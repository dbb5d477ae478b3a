"""Decoding text files, in the encoding that their byte-order mark or the user declares."""

import codecs
import json
from pathlib import Path
from typing import Any

from memling.errors import InputError
from memling.files.paths import format_path

# UTF-32 comes first, since its little-endian mark begins like that of UTF-16.
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {format_path(path)}: {error.strerror}.") from None


def read_text(path: Path, encoding: str = "utf-8") -> str:
    return decode_text(read_bytes(path), path, encoding)


def decode_text(data: bytes, path: Path, encoding: str = "utf-8") -> str:
    """Decode `data` and normalize its line endings. A byte-order mark overrides `encoding`."""
    encoding = next((name for mark, name in BYTE_ORDER_MARKS.items() if data.startswith(mark)), encoding)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise _create_decoding_error(path, encoding, data[: error.start].decode(encoding, errors="replace")) from None
    # No text has a null character. UTF-16 without its mark, and many binary files, decode into them.
    if "\0" in text:
        raise _create_decoding_error(path, encoding, text[: text.index("\0")])
    return _normalize_newlines(text.removeprefix("\ufeff"))


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None


def _normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _create_decoding_error(path: Path, encoding: str, text_before: str) -> InputError:
    line = _normalize_newlines(text_before).count("\n") + 1
    return InputError(
        f"{format_path(path)}, line {line}: this is not {encoding} text. Save the file as UTF-8 (in Excel, as "
        '"CSV UTF-8"), or name its encoding with the setting `encoding`, as in --encoding windows-1252.'
    )
