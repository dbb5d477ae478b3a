"""Path arguments, and the expansion of directories into files."""

import os
from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from memling.errors import InputError

PathArg = str | os.PathLike[str]
PathArgs = PathArg | Iterable[PathArg]

MANIFEST = "manifest.json"


def as_paths(paths: PathArgs) -> list[Path]:
    """Convert one path or an iterable of paths to a list."""
    if isinstance(paths, str | os.PathLike):
        return [Path(paths)]
    paths = list(paths)
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"A path must be str or Path, not {type(path).__name__}.")
    return [Path(path) for path in paths]


def format_path(path: PathArg) -> str:
    """Return `path` as text that can be saved and printed. Bytes that are not UTF-8 become escapes."""
    return os.fsencode(path).decode("utf-8", errors="backslashreplace")


def is_hidden(path: Path) -> bool:
    """Whether `path` is a dotfile, an Office lock file or macOS metadata, or is inside such a directory."""
    return any(part.startswith((".", "~$", "__MACOSX")) and part != ".." for part in path.parts)


def check_parent_directories(path: Path, option: str) -> None:
    """Raise an error that names `option` if a regular file stands where a parent directory of `path` must be."""
    for parent in path.parents:
        if parent.exists() and not parent.is_dir():
            raise InputError(
                f"Cannot write {format_path(path)}: {format_path(parent)} is a file. Choose another {option}."
            )


def count_shared_parts(paths: Iterable[Path]) -> int:
    """The number of leading components that all `paths` have in common."""
    components = zip(*(path.parts for path in paths), strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, components)))


def is_run_directory(directory: Path) -> bool:
    manifest = directory / MANIFEST
    return manifest.is_file() and all(key in manifest.read_bytes() for key in (b'"format_version"', b'"memling"'))


def find_files(paths: PathArgs, suffixes: Collection[str]) -> tuple[list[Path], list[Path]]:
    """Expand directories, in sorted order. Return the files with one of `suffixes`, and the skipped files.

    A file in `paths` matches whatever its suffix, and no file is returned twice. Symbolic links are followed. Hidden
    files and run directories are ignored.
    """
    matches: dict[Path, Path] = {}
    skipped = []
    visited: set[Path] = set()
    for path in as_paths(paths):
        if not path.exists():
            raise InputError(f"{format_path(path)} does not exist. Check the path.")
        if not path.is_dir():
            matches.setdefault(path.resolve(), path)
            continue
        for file in _walk_directory(path, visited):
            if file.suffix.lower() not in suffixes:
                skipped.append(file)
            elif file.exists():
                matches.setdefault(file.resolve(), file)
            else:
                raise InputError(f"{format_path(file)} is a link to a file that does not exist. Fix it or delete it.")
    return list(matches.values()), [file for file in skipped if file.resolve() not in matches]


def _walk_directory(directory: Path, visited: set[Path]) -> Iterator[Path]:
    """Yield the files under `directory`. A directory that several symbolic links point to is entered once."""
    if directory.resolve() in visited or is_run_directory(directory):
        return
    visited.add(directory.resolve())
    for entry in sorted(directory.iterdir()):
        if is_hidden(Path(entry.name)):
            continue
        if entry.is_dir():
            yield from _walk_directory(entry, visited)
        else:
            yield entry
