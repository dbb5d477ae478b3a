"""Zip and gzip files, opened with a limit on their uncompressed size."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import IO

from memling.errors import InputError

MAX_UNPACKED_BYTES = 4 * 2**30


@contextmanager
def annotate_archive_errors(name: Path) -> Iterator[None]:
    """Convert archive errors to `InputError`. The last two mean encryption or an unsupported compression method."""
    try:
        yield
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError, NotImplementedError) as error:
        raise InputError(f"{name} cannot be unpacked ({error}). Download it again, or unpack it yourself.") from None


def create_size_error(name: Path, max_bytes: int) -> InputError:
    return InputError(f"{name} holds more than the limit of {max_bytes / 2**20:,.0f} MiB unpacked. Split it up.")


def open_zip(name: Path, file: Path | IO[bytes], max_bytes: int) -> zipfile.ZipFile:
    """Open a zip whose listed sizes total at most `max_bytes`. No member can yield more than its listed size."""
    with annotate_archive_errors(name):
        archive = zipfile.ZipFile(file)
    if sum(member.file_size for member in archive.infolist()) > max_bytes:
        raise create_size_error(name, max_bytes)
    return archive


def decompress_gzip(name: Path, data: bytes, max_bytes: int) -> bytes:
    # The size in the trailer is a quick check, but it is modulo 2**32 and can be forged, so also measure the stream.
    with annotate_archive_errors(name), gzip.open(io.BytesIO(data)) as file:
        file.peek(1)
        if int.from_bytes(data[-4:], "little") > max_bytes:
            raise InputError(f"{name} is cut short, or holds more than the limit of {max_bytes / 2**20:,.0f} MiB.")
        if file.seek(max_bytes + 1) > max_bytes:
            raise create_size_error(name, max_bytes)
        file.seek(0)
        return file.read()


def extract_zip(name: Path, file: Path, directory: Path) -> None:
    """Extract a zip into `directory`, unless the path of any member is outside it."""
    with open_zip(name, file, MAX_UNPACKED_BYTES) as archive, annotate_archive_errors(name):
        for member in archive.namelist():
            if (path := PureWindowsPath(member)).anchor or ".." in path.parts:
                raise InputError(f"{name} has a member outside its directory ({member}), so it was not unpacked.")
        archive.extractall(directory)
