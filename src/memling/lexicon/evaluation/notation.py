"""The separators between the words, syllables and symbols of a gold corpus: detected, or given by the settings."""

from dataclasses import dataclass
from typing import Self

import pyarrow.compute as pc

from memling.corpus.lines import Lines
from memling.corpus.reading import Corpus
from memling.errors import InputError, format_truncated_list
from memling.lexicon.primitives import CharacterAlphabet, SymbolAlphabet
from memling.lexicon.settings import SegmentationSettings

WORD_MARKS = (";eword", "WORD_BOUNDARY", "|")
COMMON_PHONE_SEPARATORS = "_-."
# Placeholders for the separators during replacement. They do not occur in text.
WORD_END = "\x1e"
SYMBOL_END = "\x1f"


@dataclass(frozen=True)
class Notation:
    word_separator: str = " "
    phone_separator: str = ""
    """If this is empty, each character is a primitive."""
    syllable_separator: str = ";esyll"

    @classmethod
    def detect(cls, corpus: Corpus, settings: SegmentationSettings) -> Self:
        word_separator = settings.word_separator or _detect_word_separator(corpus)
        phone_separator = settings.phone_separator
        if phone_separator is None:
            _reject_undeclared_separator(corpus.lines, [word_separator, settings.syllable_separator])
            phone_separator = "" if word_separator == " " else " "
        if phone_separator == word_separator:
            raise InputError(f"{word_separator!r} cannot separate both words and symbols. Set `word_separator`.")
        if phone_separator and not _contains_mark(phone_separator, corpus.lines):
            raise InputError(
                f"The gold corpus has no {phone_separator!r} between the symbols of its words. Name what it has as "
                '`phone_separator`, or use --set phone_separator="" if each character is a symbol.'
            )
        return cls(word_separator, phone_separator, settings.syllable_separator)

    def encode(self, lines: Lines) -> tuple[Lines, CharacterAlphabet]:
        """Return the lines with one character for each primitive and spaces between words, and their alphabet."""
        marks = {self.syllable_separator: SYMBOL_END, self.phone_separator: SYMBOL_END, self.word_separator: WORD_END}
        # Marks need no spaces around them. The longest go first, in case one holds another, as || holds |.
        lines = _replace_substrings(lines, {mark: marks[mark] for mark in sorted(marks, key=len, reverse=True) if mark})
        if not self.phone_separator:
            return pc.utf8_normalize(
                _replace_substrings(lines, {" ": "", SYMBOL_END: "", WORD_END: " "}), "NFC"
            ), CharacterAlphabet()
        alphabet = SymbolAlphabet(spaces=[WORD_END])
        spaced = _replace_substrings(lines, {SYMBOL_END: " ", WORD_END: f" {WORD_END} "})
        return alphabet.encode(pc.utf8_normalize(spaced, "NFC")), alphabet


def _replace_substrings(lines: Lines, replacements: dict[str, str]) -> Lines:
    for old, new in replacements.items():
        lines = pc.replace_substring(lines, old, new)
    return lines


def _contains_mark(mark: str, lines: Lines) -> bool:
    return bool(pc.match_substring(lines, mark).true_count)


def _detect_word_separator(corpus: Corpus) -> str:
    """Return the one mark that the files use, or else a space. One occurrence suffices, as a line may be one word."""
    files_by_mark: dict[str, list[str]] = {}
    for file in corpus.sources:
        if len(file.lines):
            for mark in [mark for mark in WORD_MARKS if _contains_mark(mark, file.lines)] or [" "]:
                files_by_mark.setdefault(mark, []).append(file.path.name)
    if len(files_by_mark) > 1:
        uses = " and ".join(f"{mark!r} in {format_truncated_list(files, 3)}" for mark, files in files_by_mark.items())
        raise InputError(f"The gold corpus may separate its words by {uses}. Choose one with `word_separator`.")
    (mark,) = files_by_mark
    if mark == "|":
        _reject_ambiguous_bar(corpus.lines)
    return mark


def _reject_ambiguous_bar(lines: Lines) -> None:
    """Reject a line without a bar if it has five consecutive letters and a space, since it may be ordinary text."""
    lines_without_bar = lines.filter(pc.invert(pc.match_substring(lines, "|")))
    ambiguous = lines_without_bar.filter(pc.match_substring_regex(lines_without_bar, r"\pL{5}.* | .*\pL{5}"))
    if len(ambiguous):
        raise InputError(
            f"Some lines of the gold corpus have a |, so {ambiguous[0].as_py()[:60]!r} may be one word or several. Use "
            """--set 'word_separator=|' if bars separate the words, or --set 'word_separator=" "' if spaces do."""
        )


def _reject_undeclared_separator(lines: Lines, declared: list[str]) -> None:
    """Reject a character that is frequent inside words, since it may be either a separator or a symbol."""
    lines = _replace_substrings(lines, {mark: " " for mark in declared if mark})
    for candidate in COMMON_PHONE_SEPARATORS:
        match_count = pc.match_substring_regex(lines, f"[^ {candidate}][{candidate}][^ {candidate}]").true_count
        if match_count > len(lines) / 3:
            raise InputError(
                f"{candidate!r} may separate the symbols of the gold corpus's words, or be a symbol itself. "
                f'Use --set phone_separator={candidate} for the first, or --set phone_separator="" for the second.'
            )
