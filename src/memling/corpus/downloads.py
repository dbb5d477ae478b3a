"""Downloading a public data set atomically: its directory is created only after the download is complete."""

import shutil
import tempfile
import zipfile
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

lazy import huggingface_hub

from memling.corpus.datasets import DATASETS, Dataset
from memling.errors import InputError, format_suggestions
from memling.files import archives
from memling.files.inputs import compute_fingerprint
from memling.files.paths import PathArg, check_parent_directories
from memling.files.writing import write_text
from memling.runs.arguments import check_argument_types
from memling.runs.progress import log, track_progress

SOURCE_FILE = ".source"
TIMEOUT_SECONDS = 30
CHUNK_BYTES = 2**16
_IGNORED_PREFIXES = (".fetch-", ".DS_Store", "desktop.ini", "Thumbs.db")


def download_dataset(name: str, dataset: Dataset, url: str | None, directory: Path) -> None:
    """Download `dataset` from `url`, or else from the Hub, unless `directory` already contains it."""
    source_file = directory / SOURCE_FILE
    if source_file.is_file() and source_file.read_text(encoding="utf-8").startswith(f"{name}\n"):
        log.info("%s already holds %s.", directory, name)
        return
    check_parent_directories(directory, "--out")
    if directory.exists() and (not directory.is_dir() or _has_user_files(directory)):
        raise InputError(f"{directory} already exists. Choose another --out.")
    # An existing directory may be a mount point, or have a parent that is not writable.
    staging_parent = directory if directory.exists() else directory.parent
    staging_parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".fetch-", dir=staging_parent) as temporary_directory:
        unpacked = Path(temporary_directory) / "unpacked"
        if url:
            provenance = _download_zip(name, dataset, url, unpacked)
        else:
            provenance = _download_from_hub(str(dataset.hub_repository), unpacked)
        terms = (name, *provenance, f"Licence: {dataset.licence}", f"Cite: {dataset.citation}")
        write_text(unpacked / SOURCE_FILE, "\n".join(terms) + "\n")
        _move_into(unpacked, directory)


def _has_user_files(directory: Path) -> bool:
    """Return whether `directory` has entries other than file manager metadata and interrupted downloads."""
    return any(not entry.name.startswith(_IGNORED_PREFIXES) for entry in directory.iterdir())


def _move_into(source_directory: Path, directory: Path) -> None:
    """Rename `source_directory` to `directory`.

    Windows cannot rename onto an existing directory, so in that case move each entry, with `SOURCE_FILE` last.
    """
    if not directory.exists():
        source_directory.rename(directory)
        return
    for entry in sorted(source_directory.iterdir(), key=lambda entry: entry.name == SOURCE_FILE):
        entry.replace(directory / entry.name)


def _download_zip(name: str, dataset: Dataset, url: str, directory: Path) -> list[str]:
    """Unpack the zip at `url` into `directory`, and return lines that record its origin."""
    file = directory.with_name("download.zip")
    _download_file(url, file)
    sha256 = _verify_zip(url, file, dataset)
    archives.extract_zip(Path(name), file, directory)
    return [url, f"SHA-256: {sha256}"]


def _download_from_hub(repository: str, directory: Path) -> list[str]:
    """Download a data set repository with the user's own login, and return lines that record its origin."""
    page = f"https://huggingface.co/datasets/{repository}"
    try:
        huggingface_hub.snapshot_download(repository, repo_type="dataset", local_dir=directory)
    except Exception as error:
        # The library raises its own errors and those of its HTTP client, which have no common base class.
        raise InputError(
            f"The download of {repository} failed ({' '.join(str(error).split()) or type(error).__name__}). If it is "
            f"gated, accept its terms at {page} and log in with `hf auth login`. Nothing was saved; try again."
        ) from None
    shutil.rmtree(directory / ".cache", ignore_errors=True)
    return [page]


def _download_file(url: str, file: Path) -> None:
    if not url.startswith(("https://", "http://")):
        raise InputError(f"--url is {url}, which is not a web address. It must start with https:// or http://.")
    try:
        request = Request(url, headers={"User-Agent": "memling"})
        with urlopen(request, timeout=TIMEOUT_SECONDS) as response, file.open("wb") as output:
            expected_size = int(response.headers.get("Content-Length", 0))
            with track_progress("Downloading", expected_size or 1) as advance:
                while chunk := response.read(CHUNK_BYTES):
                    output.write(chunk)
                    if max(output.tell(), expected_size) > archives.MAX_UNPACKED_BYTES:
                        raise archives.create_size_error(Path(url), archives.MAX_UNPACKED_BYTES)
                    if expected_size:
                        advance(len(chunk))
            if output.tell() < expected_size:
                raise ConnectionError(f"it ended after {output.tell():,} of {expected_size:,} bytes")
    except (OSError, HTTPException) as error:
        raise InputError(f"The download of {url} failed ({error}). Nothing was saved; try again.") from None


def _verify_zip(url: str, file: Path, dataset: Dataset) -> str:
    """Check that `file` is a zip archive and matches `dataset.sha256` if that is set. Return its checksum."""
    if not zipfile.is_zipfile(file):
        with file.open("rb") as content:
            content_type = "a web page" if content.read(200).lstrip().startswith(b"<") else "no complete zip archive"
        raise InputError(
            f"{url} returned {content_type}. The file may have moved or need a login; try it in a browser."
        )
    sha256 = compute_fingerprint("download", file)["sha256"]
    if dataset.sha256 not in (None, sha256):
        raise InputError(f"{url} returned a file whose checksum is {sha256}, not {dataset.sha256}. Try again.")
    return sha256


@check_argument_types
def fetch(name: str, out: PathArg | None = None, *, url: str | None = None) -> Path:
    """Download and unpack a public data set, unless it is already there, and return its directory.

    Args:
        name: A key of `memling.DATASETS`, which also has each set's licence and citation.
        out: The output directory. By default, `data/NAME`.
        url: The address of a zip with the same files, such as a mirror.
    """
    if name not in DATASETS:
        raise InputError(f"Unknown data set {name!r}. {format_suggestions(name, DATASETS)}")
    dataset = DATASETS[name]
    output_directory = Path("data", name) if out is None else Path(out)
    url = url or dataset.url
    if not url and dataset.hub_repository is None:
        raise InputError(f"memling cannot download {name}. {dataset.how}")
    download_dataset(name, dataset, url, output_directory)
    return output_directory
