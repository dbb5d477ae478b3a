"""A content-addressed cache of parsed corpora. It is safe to delete."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
from filelock import FileLock
from platformdirs import user_cache_path

from memling.files.writing import write_atomically

MAX_CACHE_BYTES = 10 * 2**30
MIN_ENTRY_BYTES = 2**20


def load_or_read(key: object, read: Callable[[], pa.Table]) -> pa.Table:
    """Return the cached table for `key`, memory-mapped. On a cache miss, call `read` and store its result."""
    # The readers' source code is part of the key, so that a change to it invalidates the cache.
    digest = hashlib.sha256(json.dumps(key).encode())
    for package in ("corpus", "files"):
        for source in sorted((Path(__file__).parents[1] / package).rglob("*.py")):
            digest.update(source.read_bytes())
    table = load_entry(digest.hexdigest())
    if table is None:
        table = read()
        if table.nbytes >= MIN_ENTRY_BYTES:
            store_entry(digest.hexdigest(), table)
    return table


def load_entry(name: str) -> pa.Table | None:
    """Return an entry, memory-mapped, or None if it is missing or damaged."""
    file = _get_entry_path(name)
    try:
        table = pa.ipc.open_file(pa.memory_map(str(file))).read_all()
    except OSError, pa.ArrowException:
        return None
    # The modification time marks the entry as recently used. A read-only cache is still valid.
    with suppress(OSError):
        os.utime(file)
    return table


def store_entry(name: str, table: pa.Table) -> None:
    """Store an entry, unless the cache directory is full or read-only."""
    with suppress(OSError):
        _write_entry(_get_entry_path(name), table)


def _get_entry_path(name: str) -> Path:
    return Path(os.environ.get("MEMLING_CACHE") or user_cache_path("memling")) / "corpora" / f"{name}.arrow"


def _write_entry(file: Path, table: pa.Table) -> None:
    """Write an entry, and evict the least recently used entries above `MAX_CACHE_BYTES`."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.parent / ".lock"):
        with write_atomically(file) as temporary_path, pa.ipc.new_file(str(temporary_path), table.schema) as writer:
            writer.write_table(table)
        total_bytes = 0
        for entry in sorted(file.parent.glob("*.arrow"), key=lambda entry: -entry.stat().st_mtime):
            total_bytes += entry.stat().st_size
            if total_bytes > MAX_CACHE_BYTES:
                entry.unlink()
