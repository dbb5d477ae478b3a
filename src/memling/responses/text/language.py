"""A language's words: how they are split and spelt, their classes, and which are forms of one word.

The rules of each language are data, in data/. The function words are the short stop lists of NLTK and
Snowball, as bm25s carries them. Longer stop lists hold many content words.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, cached_property

from rapidfuzz.distance import Levenshtein

from memling.corpus.words import JOINERS, split_words
from memling.responses.text.morphology import Morphology
from memling.responses.text.rules import load_rules
from memling.responses.text.word_lists import load_stop_list

ENGLISH = "eng"

# CHAT's code for each language that has lemmas, then simplemma's code and the language's name.
_LANGUAGES = """
    ara ar arabic      bul bg bulgarian   cat ca catalan     ces cs czech       cym cy welsh       dan da danish
    deu de german      ell el greek       eng en english     est et estonian    fas fa persian     fin fi finnish
    fra fr french      gle ga irish       glg gl galician    heb he hebrew      hin hi hindi       hrv hbs croatian
    hun hu hungarian   hye hy armenian    ind id indonesian  isl is icelandic   ita it italian     kat ka georgian
    lav lv latvian     lit lt lithuanian  mkd mk macedonian  msa ms malay       nld nl dutch       nor nb norwegian
    pol pl polish      por pt portuguese  ron ro romanian    rus ru russian     slk sk slovak      slv sl slovenian
    spa es spanish     sqi sq albanian    srp hbs serbian    swa sw swahili     swe sv swedish     tgl tl tagalog
    tur tr turkish     ukr uk ukrainian
""".split()
LEMMA_CODES = dict(zip(_LANGUAGES[0::3], _LANGUAGES[1::3], strict=True))
LANGUAGE_NAMES = dict(zip(_LANGUAGES[0::3], _LANGUAGES[2::3], strict=True))

_VOWEL_POINTS = re.compile("[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u0652\u0670]")
_ACCENTS = re.compile(f"[\u0300-\u036f]|{_VOWEL_POINTS.pattern}")
# Unicode does not decompose these letters.
_BASE_LETTERS = str.maketrans("\u0131øłđħ", "ioldh")

Phrase = tuple[str, ...]
CliticEdit = tuple[str, str]
"""The kind of an error (omission, addition or substitution) and the attached clitic that it concerns."""


class Language:
    """A language, identified by its ISO 639-3 `code` as in CHAT. The default is English."""

    def __init__(self, code: str | None = None, function_words: Iterable[str] | None = None) -> None:
        self.is_declared = code is not None
        self.code = code or ENGLISH
        self.rules = load_rules(self.code)
        self.morphology = Morphology(LEMMA_CODES.get(self.code), LANGUAGE_NAMES.get(self.code), self.rules)
        self.user_function_words = None if function_words is None else frozenset(function_words)
        self.get_spelling_key = cache(self._compute_spelling_key)
        self.get_expansions = cache(self._find_expansions)
        self.is_function_word = cache(self._is_function_word)
        self.is_inflection = cache(self._is_inflection)
        self.is_partial_contraction = cache(self._is_partial_contraction)
        self.get_clitic_edits = cache(self._find_clitic_edits)
        self.get_free_form = cache(self._find_free_form)
        self._get_letter_key = cache(self._compute_letter_key)
        self._split_chunk = cache(self._split_uncached_chunk)

    @property
    def has_lemmas(self) -> bool:
        return self.code in LEMMA_CODES

    @cached_property
    def function_words(self) -> frozenset[str] | None:
        if self.user_function_words is not None:
            return self.user_function_words
        if self.rules.stop_list is None:
            return None
        words = list(load_stop_list(self.rules.stop_list))
        if self.rules.content_verbs:
            words = [word for word in words if self.morphology.get_lemma(word) not in self.rules.content_verbs]
        return frozenset([*words, *self.rules.added_function_words, *self.rules.proclitics, *self.rules.enclitics])

    def normalize_text(self, text: str) -> str:
        """Prepare `text` for lower-casing and splitting."""
        for pattern, replacement in self.rules.text_replacements.items():
            text = pattern.sub(replacement, text)
        text = unicodedata.normalize("NFC", text)
        return text.replace("I", "\u0131") if self.rules.dotless_i else text

    def split_words(self, text: str) -> list[str]:
        """Return the words and clitics of `text`, in lower case. A clitic keeps its apostrophe or hyphen."""
        return [token for chunk in text.split() for token in self._split_chunk(chunk)]

    def split_clitics(self, word: str) -> list[str]:
        has_clitic = word.startswith(self.rules.proclitics) or word.endswith(self.rules.enclitics)
        if has_clitic and word not in self.rules.unsplit_words:
            for clitic in self.rules.proclitics:
                if word.startswith(clitic) and word != clitic:
                    return [clitic, *self.split_clitics(word.removeprefix(clitic))]
            for clitic in sorted(filter(word.endswith, self.rules.enclitics), key=len, reverse=True):
                if word != clitic:
                    return [*self.split_clitics(word.removesuffix(clitic)), clitic]
        return [word]

    def is_accent_audible(self, first_word: str, second_word: str) -> bool:
        """Return whether two spellings that differ only in their diacritics are different words or forms."""
        if _VOWEL_POINTS.search(first_word + second_word):
            # Points are optional, so only conflicting ones distinguish words.
            first_key, second_key = self.get_spelling_key(first_word), self.get_spelling_key(second_word)
            return Levenshtein.distance(first_key, second_key) > abs(len(first_key) - len(second_key))
        if any(first_word.count(letter) != second_word.count(letter) for letter in self.rules.distinct_letters):
            return True
        for accented, plain in ((first_word, second_word), (second_word, first_word)):
            if accented in self.rules.inaudible_accents and remove_accents(accented) == plain:
                return False
        if not self.has_lemmas:
            return True
        are_words = [self._is_standard_spelling(word) for word in (first_word, second_word)]
        return all(are_words) if self.rules.accents_distinguish_words else not any(are_words)

    def _is_function_word(self, word: str) -> bool:
        """Return whether `word` is a function word, or consists of them, as a recall model's "c'est" does."""
        function_words = self.function_words or ()
        return word in function_words or all(
            token in function_words or token.strip(JOINERS) in function_words for token in self.split_clitics(word)
        )

    def _split_uncached_chunk(self, chunk: str) -> list[str]:
        chunk = self.normalize_text(chunk)
        tokens = [token for word in split_words(chunk) for token in self.split_clitics(word)]
        # A clitic that is followed or preceded by a space, as in CHAT's "l' avion", has lost its apostrophe.
        lower_chunk = chunk.lower()
        if tokens and lower_chunk.endswith(tokens[-1] + "'") and tokens[-1] + "'" in self.rules.proclitics:
            tokens[-1] += "'"
        if tokens and lower_chunk in self.rules.enclitics:
            return [lower_chunk]
        return tokens

    def _compute_spelling_key(self, word: str) -> str:
        """Return a string that is equal for equivalent spellings of `word`. Apostrophes and hyphens do not count."""
        if word in self.rules.apostrophe_minimal_pairs:
            return f"<{word}>"
        key = "".join(map(self._get_letter_key, unicodedata.normalize("NFKC", word)))
        for pattern, replacement in self.rules.spelling_patterns.items():
            key = pattern.sub(replacement, key)
        return key

    def _compute_letter_key(self, char: str) -> str:
        return "" if char in JOINERS else self.rules.equivalent_letters.get(char, str(unicodedata.decimal(char, char)))

    def _find_expansions(self, word: str) -> list[Phrase]:
        """Return the phrases that `word` can stand for, if it has a contracted ending or a reduced spelling."""
        for ending, full_words in self.rules.contracted_endings.items():
            if word.endswith(ending) and word != ending:
                irregular = [
                    tuple(phrase.split())
                    for phrases in self.rules.equivalent_phrases
                    if word in (members := phrases.split(" = "))
                    for phrase in members
                    if " " in phrase
                ]
                return irregular or [(word.removesuffix(ending), full_word) for full_word in full_words]
        return [
            (match.expand(replacement),)
            for pattern, replacement in self.rules.reduced_spellings.items()
            if (match := pattern.fullmatch(word)) and not self.morphology.is_known(word)
        ]

    def _find_free_form(self, word: str, next_word: str) -> str:
        """Return the form that `word` has without the enclitic `next_word`, or `word` if it does not change."""
        if next_word in self.rules.enclitics:
            for pattern, replacement in self.rules.enclitic_hosts.items():
                if match := pattern.fullmatch(word + next_word):
                    return match.expand(replacement)
        return word

    def _find_clitic_edits(self, target_word: str, response_word: str) -> list[CliticEdit]:
        """Return the fewest edits between two words that differ only in their `attached_clitics`, or else none."""
        target_splits, response_splits = (
            [(word, ()), *self.morphology.get_clitic_splits(word)] for word in (target_word, response_word)
        )
        candidates = [
            [
                ("addition", response_clitics[edit.dest_pos])
                if edit.tag == "insert"
                else ("omission" if edit.tag == "delete" else "substitution", target_clitics[edit.src_pos])
                for edit in Levenshtein.editops(target_clitics, response_clitics)
            ]
            for target_host, target_clitics in target_splits
            for response_host, response_clitics in response_splits
            if target_host == response_host
        ]
        return min(candidates, key=len, default=[])

    def _is_partial_contraction(self, target_word: str, response_word: str) -> bool:
        """Return whether `response_word` is one part of the contraction `target_word`, as "he" is of "he's"."""
        if target_word == f"{response_word}{self.rules.possessive_ending}" and not self.is_function_word(response_word):
            return False
        phrases = [*self.get_expansions(target_word), self.split_clitics(target_word)]
        return any(response_word in phrase for phrase in phrases)

    def _is_inflection(self, target_word: str, response_word: str) -> bool:
        """Return whether two different words are forms of one word."""
        words = (target_word, response_word)
        is_same_lexeme = self.morphology.has_common_lemma(*words) or (
            self.morphology.has_common_stem(*words) and not any(map(self.is_function_word, words))
        )
        return is_same_lexeme and (
            remove_accents(target_word) != remove_accents(response_word) or self.is_accent_audible(*words)
        )

    def _is_standard_spelling(self, word: str) -> bool:
        """Return whether `word` is in the dictionary, other than as a misspelling of its accented lemma."""
        lemma = self.morphology.get_lemma(word)
        return self.morphology.is_in_simplemma(word) and (lemma == word or remove_accents(lemma) != word)


def resolve_language_code(name: str) -> str:
    """CHAT's code for a language that is given by that code, by its two-letter code or by its English name."""
    name = name.strip().lower()
    return next((code for code in LANGUAGE_NAMES if name in (LEMMA_CODES[code], LANGUAGE_NAMES[code])), name)


@cache
def remove_accents(word: str) -> str:
    """`word` without the diacritics of Latin, Greek and Cyrillic, and the vowel points of Hebrew and Arabic."""
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", word))).translate(_BASE_LETTERS)
