"""Writing a run's output files (tables, workbooks, pages and figures) without overwriting a user's edits.

The run directory's `.checksums` file logs the SHA-256 of every version of an output that memling has written. A file
whose checksum is not in the log holds something that memling cannot write again.
"""

import hashlib
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from memling.files.paths import MANIFEST
from memling.files.writing import replace_durably, reserve_temporary_path

CHECKSUMS = ".checksums"
BACKUP_DIRECTORY = "backup"

log = logging.getLogger("memling")


@contextmanager
def write_output_atomically(path: Path) -> Iterator[Path]:
    """Like `write_atomically`, but preserve edits if `path` is in a run directory or its direct subdirectory.

    If the user has edited `NAME.EXT`, it stays as it is, and the new content goes to `NAME.new.EXT`.
    """
    with reserve_temporary_path(path) as temporary_path:
        yield temporary_path
        if (run_directory := _find_run_directory(path)) is not None:
            path = _ChecksumLog(run_directory).choose_destination(temporary_path, path)
        replace_durably(temporary_path, path)


def write_output_text(path: Path, text: str) -> None:
    with write_output_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def copy_output(source: Path, path: Path) -> None:
    with write_output_atomically(path) as temporary_path:
        shutil.copyfile(source, temporary_path)


def remove_output(run_directory: Path, name: str) -> None:
    """Delete an obsolete output. If it is not as memling wrote it, move it to the backup directory instead."""
    path, checksums = run_directory / name, _ChecksumLog(run_directory)
    if path.exists() and not checksums.is_unmodified(path):
        checksums.create_backup(path)
    path.unlink(missing_ok=True)


def _find_run_directory(path: Path) -> Path | None:
    return next((directory for directory in path.parents[:2] if (directory / MANIFEST).is_file()), None)


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _ChecksumLog:
    """The append-only log of one run directory. A checksum is logged before its file is renamed into position."""

    def __init__(self, run_directory: Path) -> None:
        self.run_directory = run_directory
        self.path = run_directory / CHECKSUMS
        self.checksums: dict[str, set[str]] = {}
        lines = self.path.read_text("utf-8", errors="replace").split("\n") if self.path.exists() else []
        for line in lines:
            checksum, _, name = line.strip().partition("  ")
            self.checksums.setdefault(name, set()).add(checksum)

    def is_unmodified(self, path: Path) -> bool:
        return _compute_checksum(path) in self.checksums.get(self._get_name(path), ())

    def choose_destination(self, temporary_path: Path, path: Path) -> Path:
        """Return `path`, or a sibling if that holds a user's edits, and log the checksum of `temporary_path` for it."""
        checksum = _compute_checksum(temporary_path)
        if path.exists() and not self.is_unmodified(path) and _compute_checksum(path) != checksum:
            if self._should_keep_name(path):
                edited_path, path = path, self._choose_sibling(path)
                log.warning("%s may have your edits, so it is kept. The current version is %s.", edited_path, path.name)
            else:
                self.create_backup(path)
        if checksum not in self.checksums.get(self._get_name(path), ()):
            with self.path.open("a", encoding="utf-8") as file:
                # The leading newline ends any record that a full disk truncated.
                file.write(f"\n{checksum}  {self._get_name(path)}")
        return path

    def create_backup(self, path: Path) -> None:
        directory = self.run_directory / BACKUP_DIRECTORY
        # In a run without checksums every replaced file is backed up, and one warning covers them all.
        if not directory.exists() or self._get_name(path) in self.checksums:
            log.warning("Files that may have your edits, such as %s, are copied to %s first.", path.name, directory)
        directory.mkdir(exist_ok=True)
        names = (path.name if number == 1 else f"{path.stem}-{number}{path.suffix}" for number in count(1))
        backup_path = next(directory / name for name in names if not (directory / name).exists())
        shutil.copy2(path, backup_path)

    def _should_keep_name(self, path: Path) -> bool:
        """Whether a file that differs from the log keeps its name, rather than being backed up and replaced.

        memling reads Parquet tables back, so those must be current. A run from before the log existed has no
        checksums: most of its files are unedited, except for the workbook, in which users work.
        """
        return path.suffix == ".xlsx" or (path.suffix != ".parquet" and self._get_name(path) in self.checksums)

    def _choose_sibling(self, path: Path) -> Path:
        tags = ("new" if number == 1 else f"new-{number}" for number in count(1))
        siblings = (path.with_name(f"{path.stem}.{tag}{path.suffix}") for tag in tags)
        return next(sibling for sibling in siblings if not sibling.exists() or self.is_unmodified(sibling))

    def _get_name(self, path: Path) -> str:
        return path.relative_to(self.run_directory).as_posix()
