"""Compiled code runs where the cache directory is read-only, or the cache is outdated."""

import importlib
import sys

from tests.conftest import run_python

SCRIPT = """
import importlib
from pathlib import Path

from numba.core.caching import _CacheLocator

import memling

def deny_write(self):
    raise PermissionError("read-only file system")

_CacheLocator.ensure_cache_path = deny_write
package = Path(memling.__file__).parent
for file in package.rglob("*.py"):
    if "jit(" in file.read_text(encoding="utf-8") and file.parts[len(package.parts)] in ("corpus", "lexicon"):
        importlib.import_module(".".join(file.relative_to(package.parent).with_suffix("").parts))
print(memling.count_phrases(["the dog ran", "the dog sat"], "the dog")["count"][0])
"""


def test_compiled_code_runs_without_a_writable_cache_directory():
    assert run_python("-c", SCRIPT) == "2\n"


def test_cache_is_reused_and_survives_renaming_an_argument_class(write, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def count_cache_hits(class_name):
        source = "from collections import namedtuple\nfrom memling.compute.jit import jit\n"
        source += f"{class_name} = namedtuple({class_name!r}, 'x')\n@jit()\ndef get_x(point): return point.x\n"
        if not (path := tmp_path / "cached_kernel.py").exists() or path.read_text() != source:
            write(path.name, source)
        sys.modules.pop("cached_kernel", None)
        importlib.invalidate_caches()
        module = importlib.import_module("cached_kernel")
        assert module.get_x(getattr(module, class_name)(3)) == 3
        return module.get_x.stats.cache_hits.total()

    assert [count_cache_hits(name) for name in ("Old", "Renamed", "Renamed")] == [0, 0, 1]
