"""Differences that are not errors: equivalent spellings, contractions, accents, and the user's variants."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise, permutations
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from memling.errors import InputError
from memling.files.inputs import TableArg, describe_input
from memling.files.sheets import read_table
from memling.responses.settings import AccentRule, TranscriptionSettings
from memling.responses.text.language import Language, Phrase, remove_accents
from memling.responses.text.unspaced import split_characters

MAX_COMPOUND_PARTS = 3
"""The most words of a target that a response may write as one."""


class _WordForms(NamedTuple):
    """The properties of a word that do not depend on the target."""

    key: str
    unaccented_key: str
    expansions: list[Phrase]
    contractions: dict[str, str]
    """If the word is a contraction, its ending for each full word that the ending can stand for."""
    contracted_endings: list[str]
    """The endings that can stand for the word."""


class Variants:
    def __init__(self, language: Language, accents: AccentRule, user_variants: Iterable[Sequence[Phrase]] = ()) -> None:
        """Each of `user_variants` is a set of interchangeable phrases."""
        self.language = language
        self.accents = accents
        rules = language.rules
        phrase_sets = [
            *user_variants,
            *([tuple(phrase.split()) for phrase in phrases.split(" = ")] for phrases in rules.equivalent_phrases),
            *([(word,), (str(number),)] for number, word in enumerate(rules.numerals)),
        ]
        self.equivalent_keys: dict[str, list[str]] = defaultdict(list)
        self.max_phrase_length = MAX_COMPOUND_PARTS
        for phrases in phrase_sets:
            for phrase, equivalent in permutations(phrases, 2):
                self.equivalent_keys[self.get_key(phrase)].append(self.get_key(equivalent))
                self.max_phrase_length = max(self.max_phrase_length, sum(map(len, map(split_characters, phrase))))
        self.describe_word = cache(self._describe_uncached_word)
        self._get_index = cache(lambda target: _TargetIndex(target.split(), self))

    def get_key(self, phrase: Iterable[str]) -> str:
        """Return a string that is equal for equivalent spellings of `phrase`, wherever it has spaces."""
        return "".join(map(self.language.get_spelling_key, phrase))

    def is_accent_variant(self, target_word: str, response_word: str) -> bool:
        """Return whether two words that differ only in their diacritics count as the same word."""
        if self.accents == "distinctive":
            return not self.language.is_accent_audible(target_word, response_word)
        return self.accents == "ignore"

    def respell_response(self, response: str, target: str) -> str:
        """Replace each variant with the target's form, wherever that brings `response` closer to `target`."""
        if response == target:
            return response
        index = self._get_index(target)
        words = response.split()
        if self.language.rules.enclitic_hosts:
            words = index.respell_hosts(words)
        while candidates := list(index.generate_respellings(words)):
            closest = min([words, *candidates], key=index.measure_distance)
            if closest is words:
                break
            words = closest
        return " ".join(words)

    def _describe_uncached_word(self, word: str) -> _WordForms:
        language = self.language
        expansions = language.get_expansions(word)
        is_contraction = bool(expansions) and language.is_function_word(word)
        return _WordForms(
            language.get_spelling_key(word),
            language.get_spelling_key(remove_accents(word)),
            expansions,
            {
                phrase[-1]: word.removeprefix(phrase[0])
                for phrase in expansions
                if is_contraction and word.startswith(phrase[0])
            },
            [ending for ending, full_words in language.rules.contracted_endings.items() if word in full_words],
        )


class _TargetIndex:
    """The phrases of one target, indexed by the keys of their variants."""

    def __init__(self, target: list[str], variants: Variants) -> None:
        self.target = target
        self.target_words = frozenset(target)
        self.variants = variants
        self.language = language = variants.language
        self.phrases_by_key: dict[str, list[Phrase]] = defaultdict(list)
        self.words_by_unaccented_key: dict[str, list[str]] = defaultdict(list)
        self.key_prefixes: set[str] = set()
        """The proper prefixes of those keys that several words of a response may spell together."""
        self.contractions: dict[str, str] = {}
        """The ending that each full word contracts to, for the endings that the target has."""

        self._replacements: dict[str, tuple[list[Phrase], str]] = {}

        word_forms = list(map(variants.describe_word, target))
        for start, (word, forms) in enumerate(zip(target, word_forms, strict=True)):
            self.words_by_unaccented_key[forms.unaccented_key].append(word)
            self._add_variant(forms.key, (word,))
            for expansion in forms.expansions:
                self._add_variant(variants.get_key(expansion), (word,))
            self.contractions |= forms.contractions
            for ending in forms.contracted_endings:
                # A common contraction may be typed without its apostrophe, as in "theyre".
                if start and language.is_function_word(target[start - 1] + ending):
                    self._add_variant(variants.get_key([target[start - 1] + ending]), (target[start - 1], word))
            key = ""
            for stop in range(start + 1, min(start + variants.max_phrase_length, len(target)) + 1):
                key += word_forms[stop - 1].key
                if 1 < stop - start <= MAX_COMPOUND_PARTS:
                    self.phrases_by_key[key].append(tuple(target[start:stop]))
                for equivalent_key in variants.equivalent_keys.get(key, ()):
                    self._add_variant(equivalent_key, tuple(target[start:stop]))

    def measure_distance(self, words: list[str]) -> tuple[int, int, int]:
        """Return the edit distance. Ties go to fewer words that the target lacks, and then to more that it has."""
        shared_count = sum(word in self.target_words for word in words)
        return Levenshtein.distance(words, self.target), len(words) - shared_count, -shared_count

    def respell_hosts(self, words: list[str]) -> list[str]:
        """Give a verb the target's form if only a changed enclitic explains the difference, as in "comê-lo"."""
        get_free_form = self.language.get_free_form
        hosts = {get_free_form(*pair): pair for pair in pairwise([*self.target, ""])}
        respelled = []
        for word, next_word in pairwise([*words, ""]):
            host, next_target_word = hosts.get(get_free_form(word, next_word), (word, next_word))
            respelled.append(word if word in self.target_words or next_word == next_target_word else host)
        return respelled

    def generate_respellings(self, words: list[str]) -> Iterator[list[str]]:
        """Yield `words` with one variant replaced, for each variant."""
        for start, word in enumerate(words):
            if word not in self._replacements:
                self._replacements[word] = self._find_replacements(word)
            replacements, key = self._replacements[word]
            for phrase in replacements:
                yield [*words[:start], *phrase, *words[start + 1 :]]
            stop = start + 1
            while key in self.key_prefixes and stop < len(words):
                key += self.language.get_spelling_key(words[stop])
                stop += 1
                for phrase in self.phrases_by_key.get(key, ()):
                    if list(phrase) != words[start:stop]:
                        yield [*words[:start], *phrase, *words[stop:]]
            if start and word in self.contractions:
                contraction = words[start - 1] + self.contractions[word]
                if self.language.is_function_word(contraction):
                    yield [*words[: start - 1], contraction, *words[start + 1 :]]

    def _add_variant(self, key: str, phrase: Phrase) -> None:
        self.phrases_by_key[key].append(phrase)
        self.key_prefixes |= _list_prefixes(key)

    def _find_replacements(self, word: str) -> tuple[list[Phrase], str]:
        """Return the phrases that the response's `word` can stand for, and its key."""
        forms = self.variants.describe_word(word)
        phrases = [phrase for phrase in self.phrases_by_key.get(forms.key, ()) if phrase != (word,)]
        for target_word in self.words_by_unaccented_key.get(forms.unaccented_key, ()):
            if target_word != word and self.variants.is_accent_variant(target_word, word):
                phrases.append((target_word,))
        for phrase in forms.expansions:
            # "dog's" for "dog" is an inflection, unless the target has the verb.
            is_possessive = word.endswith(
                self.language.rules.possessive_ending or " "
            ) and not self.language.is_function_word(word)
            if not self.target_words.isdisjoint(phrase[-1:] if is_possessive else phrase):
                phrases.append(phrase)
        return phrases, forms.key


@cache
def _list_prefixes(key: str) -> frozenset[str]:
    return frozenset(key[:length] for length in range(1, len(key)))


def read_variants(source: TableArg | None, settings: TranscriptionSettings) -> Variants:
    """Return the language's variants, and those of the table `source`, which has the columns `form` and `variant`.

    A cell may list several phrases. Each form and each variant of a row may stand for the other.
    """
    language = Language(settings.main_language)
    if source is None:
        return Variants(language, settings.accents)
    aliases = {"target": "form", "word": "form", "variants": "variant"}
    table = read_table(source, ["form", "variant"], aliases=aliases, encoding=settings.encoding)
    pairs: list[Sequence[Phrase]] = []
    for line, *cells in zip(table.index, table["form"], table["variant"], strict=True):
        forms, variants = (_split_phrases(cell, language) for cell in cells)
        if not (forms and variants):
            raise InputError(f"{describe_input(source)}, line {line}: both the form and the variant need words.")
        pairs += [(form, variant) for form in forms for variant in variants]
    return Variants(language, settings.accents, pairs)


def _split_phrases(cell: str, language: Language) -> list[Phrase]:
    """Split at commas, semicolons, bars, slashes and line breaks, except within a number such as "1,000"."""
    phrases = re.split(r"[;|\n\u3001\uff0c\u060c]|(?<!\d)[,/]|[,/](?!\d)", cell)
    return [tuple(words) for words in map(language.split_words, phrases) if words]
