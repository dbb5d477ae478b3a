"""The stop lists of bm25s and the English lemmas of LemmInflect, read from those packages' files.

Importing bm25s loads SciPy, and LemmInflect parses its whole dictionary. Each takes longer than scoring a study does.
"""

import gzip
import runpy
from bisect import bisect_left, bisect_right, insort
from functools import cache
from importlib.metadata import distribution
from pathlib import Path


@cache
def load_stop_list(name: str) -> tuple[str, ...]:
    """Return the list `name` of `bm25s.stopwords`."""
    return tuple(runpy.run_path(str(_locate_package_file("bm25s", "stopwords.py")))[name])


@cache
def find_english_lemmas(word: str) -> tuple[str, ...]:
    """Return the lemmas of the lower-case `word`, in the order of `lemminflect.getAllLemmas`."""
    lines = _load_lemma_lines()
    lemmas_by_class = {}
    start = bisect_left(lines, word, key=_get_headword)
    for line in lines[start : bisect_right(lines, word, start, key=_get_headword)]:
        _, word_class, lemmas = line.lower().split(",")
        lemmas_by_class[word_class] = lemmas.split("/")
    return tuple(lemma for lemmas in lemmas_by_class.values() for lemma in lemmas)


@cache
def _load_lemma_lines() -> list[str]:
    """Return lines of `word,class,lemma/lemma`, sorted by word. A later line overrides one of the same class."""
    dictionary = gzip.decompress(_locate_package_file("lemminflect", "resources/lemma_lu.csv.gz").read_bytes())
    overrides = _locate_package_file("lemminflect", "resources/lemma_overrides.csv").read_text(encoding="utf-8")
    lines = dictionary.decode().splitlines()
    for line in map(str.strip, overrides.splitlines()):
        if line and not line.startswith("#"):
            insort(lines, line, key=_get_headword)
    return lines


def _get_headword(line: str) -> str:
    return line.partition(",")[0]


def _locate_package_file(package: str, path: str) -> Path:
    return Path(str(distribution(package).locate_file(f"{package}/{path}")))
