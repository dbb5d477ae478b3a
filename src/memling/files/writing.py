"""Atomic writes, so that a crash never leaves a truncated file."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from memling.files.paths import format_path

PARTIAL_SUFFIX = ".partial"


@contextmanager
def annotate_os_errors(path: Path) -> Iterator[None]:
    """Name `path` in any `OSError`, instead of the temporary file or lock file that caused it."""
    try:
        yield
    except OSError as error:
        if error.strerror is None:
            raise
        raise type(error)(f"Cannot write {format_path(path)}: {error.strerror}") from None


@contextmanager
def reserve_temporary_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, and delete any file that is left there."""
    temporary_path = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    try:
        with annotate_os_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary_path
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def replace_durably(source: Path, target: Path) -> None:
    """Flush `source` to disk, and rename it to `target`."""
    with source.open("r+b") as file:
        os.fsync(file.fileno())
    source.replace(target)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block succeeds."""
    with reserve_temporary_path(path) as temporary_path:
        yield temporary_path
        replace_durably(temporary_path, path)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")
