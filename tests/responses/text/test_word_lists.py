"""The word lists that are read from other packages' files equal those of the packages' public interfaces."""

import gzip
from pathlib import Path

import lemminflect
from bm25s import stopwords

from memling.responses.text.rules import DATA_DIRECTORY, load_rules
from memling.responses.text.word_lists import find_english_lemmas, load_stop_list


def test_stop_lists_equal_those_of_bm25s():
    names = {load_rules(path.stem).stop_list for path in DATA_DIRECTORY.glob("*.toml")} - {None}
    assert {name: load_stop_list(name) for name in names} == {name: tuple(getattr(stopwords, name)) for name in names}


def test_english_lemmas_equal_those_of_lemminflect():
    lines = gzip.decompress(Path(lemminflect.config.lemma_lu_fn).read_bytes()).decode().splitlines()
    headwords = [line.partition(",")[0] for line in lines]
    assert headwords == sorted(headwords)
    overrides = Path(lemminflect.config.lemma_overrides_fn).read_text(encoding="utf-8").splitlines()
    words = [*headwords[::40], *(line.partition(",")[0] for line in overrides), "'d", "can", "was", "wug", "", "zzzz"]
    for word in map(str.lower, words):
        expected = tuple(lemma for lemmas in lemminflect.getAllLemmas(word).values() for lemma in lemmas)
        assert find_english_lemmas(word) == expected, word
