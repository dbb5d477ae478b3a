"""Deciding whether two words are forms of one word, by intersecting their sets of lemmas."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

lazy import simplemma
lazy import snowballstemmer

from memling.responses.text.rules import LanguageRules
from memling.responses.text.word_lists import find_english_lemmas

MIN_STEM_LENGTH = 2
MAX_CLITIC_COUNT = 3

CliticSplit = tuple[str, tuple[str, ...]]
"""A host and the clitics that are attached to it."""


class WordAnalysis(NamedTuple):
    lemmas: frozenset[str]
    """The word itself and its lemmas in the dictionaries."""
    candidates: frozenset[str]
    """`lemmas`, and the lemmas that the word's ending suggests."""
    stem: str | None
    is_known: bool
    lexeme_keys: frozenset[str]
    """`candidates` and `stem`. Two words with no key in common are not forms of one word."""


class Morphology:
    """The dictionaries of one language, loaded on first use. With no `dictionary_code`, each word is its own lemma."""

    def __init__(self, dictionary_code: str | None, language_name: str | None, rules: LanguageRules) -> None:
        self.dictionary_code = dictionary_code
        self.language_name = language_name
        self.rules = rules
        self.analyze_word = cache(self._analyze_uncached_word)
        self.get_clitic_splits = cache(self._find_clitic_splits)

    @cached_property
    def uses_stemmer(self) -> bool:
        return self.rules.use_stemmer and self.language_name in snowballstemmer.algorithms()

    def is_known(self, word: str) -> bool:
        if self.rules.lemma_source == "lemminflect":
            return bool(find_english_lemmas(word))
        return self.is_in_simplemma(word)

    def is_in_simplemma(self, word: str) -> bool:
        """simplemma's dictionary is larger than LemmInflect's, and has loanwords and names."""
        return self.dictionary_code is not None and simplemma.is_known(word, self.dictionary_code)

    def get_lemma(self, word: str) -> str:
        """Return one dictionary form of `word`, or else `word`."""
        if self.rules.lemma_source == "lemminflect":
            return (*find_english_lemmas(word), word)[0]
        if self.dictionary_code is None:
            return word
        lemma = simplemma.lemmatize(word, self.dictionary_code).lower()
        for suffix, citation_form in self.rules.derivational_suffixes.items():
            if word.startswith(lemma + suffix):
                return lemma + citation_form
        return lemma

    def has_common_lemma(self, first_word: str, second_word: str) -> bool:
        """Return whether a candidate lemma of either word is a dictionary lemma of the other."""
        first, second = self.analyze_word(first_word), self.analyze_word(second_word)
        if not (first.is_known or second.is_known):  # Invented words have only candidates.
            return not first.candidates.isdisjoint(second.candidates)
        return not (first.candidates.isdisjoint(second.lemmas) and second.candidates.isdisjoint(first.lemmas))

    def has_common_stem(self, first_word: str, second_word: str) -> bool:
        stem = self.analyze_word(first_word).stem
        return stem is not None and stem == self.analyze_word(second_word).stem

    def _analyze_uncached_word(self, word: str) -> WordAnalysis:
        lemmas = self._find_lemmas(word)
        candidates = lemmas
        is_known = self.is_known(word)
        pattern = self.rules.unambiguous_form_pattern
        if word not in self.rules.uninflected_words and not (is_known and pattern and pattern.fullmatch(word)):
            candidates = lemmas.union(_replace_endings(word, self.rules.endings))
        if not is_known:
            for form in {word, *(word.replace(prefix, "", 1) for prefix in self.rules.participle_prefixes)}:
                for base in _replace_endings(form, self.rules.unknown_word_endings):
                    # The base can itself be inflected, as in "broked".
                    candidates |= self._find_lemmas(base) if self.is_known(base) else {base}
        stem = snowballstemmer.stemmer(self.language_name).stemWord(self.get_lemma(word)) if self.uses_stemmer else None
        return WordAnalysis(lemmas, candidates, stem, is_known, candidates if stem is None else candidates | {stem})

    def _find_lemmas(self, word: str) -> frozenset[str]:
        lemmas = {word, self.get_lemma(word), self.rules.irregular_lemmas.get(word, word)}
        if self.rules.capitalizes_nouns:
            lemmas.add(self.get_lemma(word.capitalize()))
        if self.rules.lemma_source == "lemminflect":
            lemmas.update(find_english_lemmas(word))
        if word.endswith(self.rules.attached_clitics):
            lemmas.update(self.get_lemma(host) for host, _ in self.get_clitic_splits(word))
        return frozenset(lemmas)

    def _find_clitic_splits(self, word: str) -> list[CliticSplit]:
        """Return each reading of `word` as the free form of a verb and one or more `attached_clitics`."""
        if not word.endswith(self.rules.attached_clitics):
            return []
        host_patterns = self.rules.clitic_hosts
        if not self.is_known(word):
            host_patterns = host_patterns | self.rules.unknown_word_clitic_hosts
        elif not self.get_lemma(word).endswith(self.rules.verb_lemma_endings):
            return []
        return [
            (host, clitics)
            for stem, clitics in self._strip_clitics(word)
            for pattern, replacement in host_patterns.items()
            if (match := pattern.fullmatch(stem)) and self.is_known(host := match.expand(replacement))
        ]

    def _strip_clitics(self, word: str, following: tuple[str, ...] = ()) -> Iterator[CliticSplit]:
        """Yield each stem of `word` with the clitics after it. `following` are those that were already removed."""
        forms = (*self.rules.attached_clitics, *(self.rules.cluster_clitics if following else ()))
        for form in filter(word.endswith, forms):
            stem, clitics = word.removesuffix(form), (self.rules.cluster_clitics.get(form, form), *following)
            yield stem, clitics
            if len(clitics) < MAX_CLITIC_COUNT:
                yield from self._strip_clitics(stem, clitics)


def _replace_endings(word: str, endings: Mapping[str, Sequence[str]]) -> Iterator[str]:
    for ending, replacements in endings.items():
        if word.endswith(ending) and len(word) - len(ending) >= MIN_STEM_LENGTH:
            yield from (word.removesuffix(ending) + replacement for replacement in replacements)
