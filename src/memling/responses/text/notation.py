"""Parsing a transcription into the words that were said, for plain transcriptions and CHAT's marks together.

A corpus is parsed for what was meant, but a response for what was said: `catched [: caught]` is "catched", and
`chase(d)` is "chase".
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from memling.errors import InputError
from memling.responses.text.language import Language
from memling.responses.text.unspaced import has_unspaced_script, segment_word

UNINTELLIGIBLE = "xxx"
REMOVAL_COUNT_COLUMNS = ("fillers", "false_starts", "retracings", "comments")

_TOKEN = re.compile(
    r"""
    \w+ (?!\S)                                                # a plain word
    | \[ [^\[\]]* \] | \{ [^{}]* \} | \(\( [^()]* \)\)        # a code or a comment
    | \x15 [^\x15]* \x15 | • [^•]* •                          # a time mark
    | \* [^\W\d] [^*\n]* (?<=\w) \* (?!\w)                    # a comment between asterisks
    | < [^<>\[\]]* > (?! \s* (?: > | \[ [^+] ) )              # angle brackets with no code after them
    | \( [^()]* \) (?!\w) | \( [^()\s]* \s [^()]* \)          # parentheses that are not part of a word
    | \+< | [<>\[\]]
    | (?: [^\s<>\[\]{(\x15•] | \( [^()\s]* \) )+              # a word, with any sounds omitted from it
    """,
    re.VERBOSE,
)
_BRACKETED = re.compile(r"\[.*\]|\{.*\}|\([^()]*\)|\(\(.*\)\)|<.*>|\*[^\W\d].*\*", re.DOTALL)
_TIME_MARK = re.compile(r"[\x15•].*|\d+_\d+|\d\d?:\d\d:\d\d\S*", re.DOTALL)
_SPEAKER = re.compile(r"^[ \t]*(\*?)([^\W\d_]+)([ _]?\d*):(?:\s|(?<=\*\w{3}:))", re.MULTILINE)
_DEPENDENT_TIER = re.compile(r"(?<!\S)%[a-z]{3,}:.*")
_RETRACING = re.compile(r"/{1,3}|/[-?]")
_REPETITION_COUNT = re.compile(r"\[x\s*\d+\s*\]")
_UNINTELLIGIBLE_WORD = re.compile(r"x{2,}|y{2,3}|www")
_UNINTELLIGIBLE_MARK = re.compile(r"(?:[?\uff1f]{2,}|\*{3,})[.,!]*")
_COUNTED_UNITS = re.compile(r"\b([1-9]) (word|syllable)s?\b")
_BEST_GUESS = re.compile(r"\?\s*\w[^?]*\??|\w[^?]*\?")
_BROKEN_OFF = re.compile(r"\w[-\u2010-\u2014]+[.,…]*(?!\S)")
_HESITATION = re.compile(r"\.{2,}|…|--+|[\u2013\u2014]+|^-$")
_TRIPLE_LETTER = re.compile(r"(\w)\1\1")
_PAUSE = re.compile(r"\([\d:.]+\)")
# Marks within a word that are not sounds: omitted sounds, stutters, the word's kind, overlaps, pauses, stress,
# pitch and lengthening.
_NOT_SAID = re.compile(r"\([^()]*\)|↫[^↫]*↫|(?<=\w)[@$][\w:&+]+|[⌈⌉⌊⌋]\d?|[\^\u02c8\u02cc↑↓≠]|(?<=[^\W\d]):+")

# Placeholders in a list of words. Neither can be a word.
FRAGMENT = "-"
HESITATION = "…"


@dataclass(slots=True)
class ParsedTranscription:
    """The words that are scored, and the counts of what was removed."""

    words: list[str] = field(default_factory=list)
    fillers: int = 0
    false_starts: int = 0
    retracings: int = 0
    comments: int = 0


class TranscriptionParser:
    """Parses the responses to one target. A word of the target is never a filler, a speaker or a mark."""

    def __init__(self, language: Language, target: Sequence[str], fillers: Iterable[str]) -> None:
        """Each of `fillers` is one word, or several joined by spaces."""
        self.language = language
        self.target = list(target)
        self.target_words = frozenset(target)
        padded_target, unspaced_target = f" {' '.join(target)} ", "".join(target)
        self.fillers = frozenset(
            filler
            for filler in fillers
            if f" {filler} " not in padded_target and not (filler in unspaced_target and has_unspaced_script(filler))
        )
        self.filler_phrases = sorted((filler.split() for filler in self.fillers if " " in filler), reverse=True)
        self._parsed_words: dict[str, tuple[list[str], int, int]] = {}

    def parse_transcription(self, text: str) -> ParsedTranscription:
        if "(?)" not in text:
            return self._parse_text(text)
        # The mark stands for an unintelligible word, or for doubt about the previous one if no word is missing.
        readings = map(self._parse_text, (text, text.replace("(?)", " ")))
        return min(readings, key=lambda parsed: Levenshtein.distance(parsed.words, self.target))

    def is_filler(self, word: str) -> bool:
        """Return whether `word` is one of `fillers`, or a lengthened one such as "ummmm"."""
        if word in self.fillers:
            return True
        if word in self.target_words or not _TRIPLE_LETTER.search(word):
            return False
        known_fillers = self.fillers.union(self.language.rules.fillers if self.fillers else ())
        return _collapse_repeats(word) in map(_collapse_repeats, known_fillers)

    def _parse_text(self, text: str) -> ParsedTranscription:
        parsed = ParsedTranscription()
        if ":" in text:
            text, parsed.comments = _DEPENDENT_TIER.subn(" ", self._remove_speaker(text))
        self._parse_tokens(text, parsed)
        for phrase in self.filler_phrases:
            _remove_filler_phrase(phrase, parsed)
        if FRAGMENT in parsed.words or HESITATION in parsed.words:
            parsed.words, false_starts, retracings = _remove_disfluencies(parsed.words, self.target)
            parsed.false_starts += false_starts
            parsed.retracings += retracings
        return parsed

    def _remove_speaker(self, text: str) -> str:
        speakers = set()

        def remove_label(match: re.Match[str]) -> str:
            asterisk, name, number = match.groups()
            is_label = name.isupper() or number or name.lower() in self.language.rules.speaker_labels
            if not asterisk and (not is_label or self.target_words.intersection(self.language.split_words(match[0]))):
                return match[0]
            speakers.add(name + number)
            return " "

        without_labels = _SPEAKER.sub(remove_label, re.sub(r"\s(?=\*[A-Z]\w+:)", "\n", text))
        check_one_speaker(speakers)
        return without_labels

    def _parse_tokens(self, text: str, parsed: ParsedTranscription) -> None:
        words = parsed.words
        last_start = len(words)  # The index of the last word or <group>, to which a code applies.
        group_starts: list[int] = []
        has_only_words = text.replace(" ", "").isalnum()
        for token in text.split() if has_only_words else _TOKEN.findall(text):
            if token in self.target_words:
                last_start = len(words)
                words.append(token)
            elif _is_spoken(token):
                last_start = len(words)
                if token[0] == "&":
                    self._count_nonword(token, parsed)
                else:
                    if token not in self._parsed_words:
                        self._parsed_words[token] = self._parse_word(token)
                    token_words, filler_count, stutter_count = self._parsed_words[token]
                    words += token_words
                    parsed.fillers += filler_count
                    parsed.false_starts += stutter_count
            elif token == "&":
                words += self.language.split_words(token)
            elif token == "<":
                group_starts.append(len(words))
            elif token == ">":
                last_start = group_starts.pop() if group_starts else last_start
            elif token in "[]":
                raise InputError(f"a square bracket in {text[:80]!r} has no partner. Add it, or delete this one.")
            elif _UNINTELLIGIBLE_MARK.fullmatch(token):
                last_start = len(words)
                words.append(UNINTELLIGIBLE)
            elif _BRACKETED.fullmatch(token):
                start = len(words)
                if self._parse_brackets(token, last_start, parsed):
                    last_start = start
            elif _HESITATION.match(token):
                words.append(HESITATION)

    def _parse_brackets(self, token: str, last_start: int, parsed: ParsedTranscription) -> bool:
        """Apply a bracketed `token` to `parsed`, and return whether it holds speech."""
        content = token[1:-1].strip()
        words = self.language.split_words(content)
        if unintelligible_count := self._count_unintelligible(token, words):
            parsed.words += [UNINTELLIGIBLE] * unintelligible_count
            return True
        if token[0] == "[" and _RETRACING.fullmatch(content):
            del parsed.words[last_start:]
            parsed.retracings += 1
        elif token == "[e]":  # CHAT's mark for words to exclude.
            del parsed.words[last_start:]
            parsed.comments += 1
        elif _REPETITION_COUNT.fullmatch(token):  # The words were said several times.
            parsed.retracings += 1
        elif words and all(map(self.is_filler, words)):
            parsed.fillers += len(words)
        elif (token[0] in "([" and _BEST_GUESS.fullmatch(content)) or (
            token[0] == "<" and 2 * sum(word in self.target_words for word in words) > len(words)
        ):
            self._parse_tokens(content.replace("?", " "), parsed)
            return True
        elif _BROKEN_OFF.search(content):
            parsed.words.append(FRAGMENT)
        elif not re.fullmatch(r"[\d:.…\s]*", content):  # A pause is not counted.
            parsed.comments += 1
        return False

    def _count_unintelligible(self, token: str, words: list[str]) -> int:
        """Return the number of unintelligible words that a bracketed `token` with these `words` stands for."""
        if not words:
            # A single question mark in square brackets is CHAT's doubt about the previous word.
            return int(token == "(?)" or _UNINTELLIGIBLE_MARK.fullmatch(token[1:-1].strip("() ")) is not None)
        if all(len(word) > 1 and not word.strip("x") for word in words):
            return len(words)
        if counted := _COUNTED_UNITS.search(token):  # As in "(2 words unclear)".
            other_words = self.language.split_words(token.replace(counted[0], " "))
            if len(other_words) == 1 and other_words[0] in self.language.rules.unintelligible_labels:
                return int(counted[1]) if counted[2] == "word" else 1
        label, *others = [word for word in words if not word.isdigit()] or [""]
        is_code = token[1] in "=%+*:"
        labels = self.language.rules.unintelligible_labels
        return int((label in labels or "-".join(words) in labels) and len(others) <= 1 and not is_code)

    def _count_nonword(self, token: str, parsed: ParsedTranscription) -> None:
        """CHAT puts & before a nonword: &-um is a filler, &=laughs an event, and &+fr a fragment."""
        if token[1] in "=*}":
            parsed.comments += 1
        elif token[1] == "-" or self.is_filler(token[1:].lower()):
            parsed.fillers += 1
        else:
            parsed.false_starts += 1

    def _parse_word(self, token: str) -> tuple[list[str], int, int]:
        """Return the words and placeholders of `token`, and its numbers of fillers and stutters."""
        if token.isalpha() and token.isascii():  # Most tokens have no marks.
            return *self._remove_fillers(self.language.split_words(token)), 0
        if re.match(r"0(?![\d.,]?\d)", token) and self.target_words.isdisjoint(self.language.split_words(token)[:1]):
            return [], 0, 0  # CHAT's mark for silence, or for an omitted word.
        if token in ("Ø", "ø") and "ø" not in self.target_words:
            return [], 0, 0  # The linguists' mark for an omitted word.
        if token.endswith("@fp"):  # CHAT's older mark for a filler.
            return [], 1, 0
        token = _NOT_SAID.sub("", _PAUSE.sub(" ", self.language.normalize_text(token)))
        words: list[str] = []
        stutter_count = 0
        for part in _HESITATION.split(token):
            without_stutter = self._remove_stutter(part)
            stutter_count += without_stutter != part
            words += [*self.split_words(without_stutter), HESITATION]
        words.pop()
        if _BROKEN_OFF.search(token):
            self._mark_fragment(words, token)
        return *self._remove_fillers(words), stutter_count

    def _remove_fillers(self, words: list[str]) -> tuple[list[str], int]:
        """Return the normalized `words` that are not fillers, and the number of fillers."""
        spoken = [self._normalize_word(word) for word in words if not self.is_filler(word)]
        return spoken, len(words) - len(spoken)

    def _normalize_word(self, word: str) -> str:
        """Give unintelligible words one spelling, and undo the lengthening of a target word, as in "sooo"."""
        if word in self.target_words:
            return word
        if _UNINTELLIGIBLE_WORD.fullmatch(word):
            return UNINTELLIGIBLE
        if word.isalpha() and _TRIPLE_LETTER.search(word):
            return next((other for other in self.target if _collapse_repeats(other) == _collapse_repeats(word)), word)
        return word

    def _mark_fragment(self, words: list[str], token: str) -> None:
        """Replace the last word with `FRAGMENT`. A dash, unlike a hyphen, can also follow a target word."""
        index = max((index for index, word in enumerate(words) if word != HESITATION), default=None)
        if index is not None and (re.search(r"\w-[.,…]*$", token) or words[index] not in self.target_words):
            words[index:] = [FRAGMENT]

    def split_words(self, text: str) -> list[str]:
        """Return the words of `text`, which has no marks, in the units of the target."""
        words = self.language.split_words(text)
        if has_unspaced_script(text):
            return [token for word in words for token in segment_word(word, self.target_words, self.fillers)]
        return words

    def _remove_stutter(self, text: str) -> str:
        """Turn "b-b-boy" into "boy". A reduplicated content word, such as "bye-bye", is not a stutter."""
        *starts, rest = text.lower().split("-")
        if not (starts and all(start and rest.startswith(start) for start in starts)):
            return text
        key = self.language.get_spelling_key("".join(self.language.split_words(text)))
        is_reduplication = self.language.split_words(rest) == starts[-1:]
        if (
            key in map(self.language.get_spelling_key, self.target)
            or self.is_filler(text.lower())
            or (is_reduplication and not self.language.is_function_word(starts[-1]))
        ):
            return text
        return rest


def check_one_speaker(speakers: set[str]) -> None:
    if len(speakers) > 1:
        raise InputError(
            f"the cell has lines of several speakers ({', '.join(sorted(speakers))}). Keep only the participant's."
        )


@lru_cache(maxsize=1 << 16)
def _is_spoken(token: str) -> bool:
    """Return whether `token` is a word or a sound, and not punctuation, a time mark or something in brackets."""
    return any(map(str.isalnum, token)) and not (_BRACKETED.fullmatch(token) or _TIME_MARK.fullmatch(token))


def _collapse_repeats(word: str) -> str:
    return re.sub(r"(\w)\1+", r"\1", word)


def _remove_filler_phrase(phrase: list[str], parsed: ParsedTranscription) -> None:
    for start in reversed(range(len(parsed.words))):
        if parsed.words[start : start + len(phrase)] == phrase:
            del parsed.words[start : start + len(phrase)]
            parsed.fillers += 1


class FluentWords(NamedTuple):
    words: list[str]
    false_starts: int
    retracings: int


def _remove_disfluencies(tokens: list[str], target: Sequence[str]) -> FluentWords:
    """Remove each placeholder from `tokens`, with the words before it that are repeated after it.

    Repeated words stay if they make the response closer to `target`, as in "she had... had enough".
    """
    words: list[str] = []
    false_starts = retracings = 0
    for index, token in enumerate(tokens):
        if token not in (FRAGMENT, HESITATION):
            words.append(token)
            continue
        following = [word for word in tokens[index:] if word not in (FRAGMENT, HESITATION)]
        count = _count_restarted_words(words, following, allow_fragment=token == HESITATION)
        remaining = words[: len(words) - count]
        if count and Levenshtein.distance(remaining + following, target) > Levenshtein.distance(
            words + following, target
        ):
            count, remaining = 0, words
        if token == FRAGMENT or (count and words[-1] != following[count - 1]):
            false_starts += 1
        elif count:
            retracings += 1
        words = remaining
    return FluentWords(words, false_starts, retracings)


def _count_restarted_words(preceding: list[str], following: list[str], allow_fragment: bool) -> int:
    """Return the length of the longest suffix of `preceding` that is a prefix of `following`.

    With `allow_fragment`, the last preceding word need only be the start of its repetition.
    """
    for count in range(min(len(preceding), len(following)), 0, -1):
        last, repeated = preceding[-1], following[count - 1]
        is_repeated = repeated.startswith(last) if allow_fragment else repeated == last
        if is_repeated and preceding[-count:-1] == following[: count - 1]:
            return count
    return 0
