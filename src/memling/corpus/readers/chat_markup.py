"""Converting the text of a CHAT speaker line to plain words, following TalkBank's grammar.

A line is a sequence of items: words, events such as `&=laughs`, and groups in angle brackets. A code in square brackets
applies to the preceding item. `_apply_codes` handles codes, and `_parse_token` the marks on a word.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from memling.corpus.readers import records
from memling.corpus.settings import Form
from memling.corpus.words import JOINERS, is_word_character

MAX_REPEATED_WORDS = 1000
"""The maximum number of words to which a code such as `[x 3]` may expand."""

_BULLET = re.compile("\x15[^\x15]*\x15")
_CODE = re.compile(r"\[[^\[\]]*\]")
_PIECE = re.compile(r"\[[^\[\]]*\]|\+<|[<>]|[^\s<>\[\]]+")

_RETRACING_OR_EXCLUSION = re.compile(r"\[(/[/?-]*|e)\]")
# With two colons, the code gives the target of a real word, and CHAT keeps the word that was said.
_REPLACEMENT = re.compile(r"\[:(?!:)(.*)\]")
_REPEAT = re.compile(r"\[x\s*(\d{1,9})\d*\s*\]")

_UNINTELLIGIBLE = re.compile(r"(?<![^\W_])(?:xxx?|yyy?|www)(?![^\W_])", re.IGNORECASE)
_UNKNOWN_TARGET = re.compile(r"(?<!\S)x@n\b")
# Events, other speakers' interjections, and the edges of long events.
_EVENT = re.compile(r"&[=*{}][^\s<>\[\]]*")
_PAUSE_OR_ASIDE = re.compile(r"\([\d:.]+\)|\(\([^()]*\)\)")
_OVERLAP = re.compile(r"[⌈⌉⌊⌋]\d?")
_REPEATED_SEGMENT = re.compile("↫[^↫]*↫")
_SHORTENING = re.compile(r"\([^()]*\)")
# Primary and secondary stress, a laugh and a yawn. Unlike CHAT's other marks, these are letters to Unicode.
_LETTER_MARKS = re.compile("[\u02c8\u02cc\u1f29\u03ab]")
# The separators inside compounds, and the separators that need no space around them.
_WORD_BOUNDARY = re.compile("[+_,;„‡→↗↘⇗⇘↖↙←∞≡≈≋]")
_COMMAS = ",;‡„\uff0c"
_FINAL_MARKS = ".?!"


class _UnusableLineError(Exception):
    """The argument is one of the skip reasons in `records`."""


def parse_line(line: str, form: Form) -> tuple[str, str | None]:
    """Return the plain text of `line`, and its skip reason or None."""
    if "\x15" in line:
        line = _BULLET.sub(" ", line)
    if "(" in line:
        line = _PAUSE_OR_ASIDE.sub(" ", line)
    if skip_reason := find_skip_reason(line):
        return "", skip_reason
    try:
        tokens = _apply_codes(line, form) if "[" in line else line.split()
    except _UnusableLineError as error:
        return "", error.args[0]
    text = join_plain_text(tokens, form)
    return text, None if text else records.NO_WORDS


def find_skip_reason(line: str) -> str | None:
    """Return the skip reason if `line` has an unmatched square bracket or untranscribed speech, and otherwise None."""
    outside_codes = _CODE.sub(" ", line) if "[" in line else line
    if "[" in outside_codes or "]" in outside_codes:
        return records.MALFORMED
    return records.UNINTELLIGIBLE if any(map(_is_unintelligible, outside_codes.split())) else None


@lru_cache(maxsize=1 << 18)
def _is_unintelligible(token: str) -> bool:
    return bool(_UNINTELLIGIBLE.search(_LETTER_MARKS.sub("", _OVERLAP.sub("", _EVENT.sub(" ", token)))))


def _apply_codes(line: str, form: Form) -> list[str]:
    """Apply each code in `line` to the preceding item, and return the remaining tokens."""
    tokens: list[str] = []
    group_starts = []
    item_start = 0
    for piece in _PIECE.findall(line):
        if piece == "<":
            group_starts.append(len(tokens))
        elif piece == ">":
            if group_starts:
                item_start = group_starts.pop()
        elif piece.startswith("["):
            tokens[item_start:] = _apply_code(piece, tokens[item_start:], form)
        else:
            if _is_item(piece):
                item_start = len(tokens)
            tokens.append(piece)
    return tokens


@lru_cache(maxsize=1 << 18)
def _is_item(token: str) -> bool:
    """Return whether a code can apply to `token`. Codes skip punctuation and other speakers' interjections."""
    return not token.startswith(("&*", "&{", "&}")) and any(map(str.isalnum, _OVERLAP.sub("", token)))


def _apply_code(code: str, item: list[str], form: Form) -> list[str]:
    """Return the tokens of `item` after applying `code`. Most codes are comments, which have no effect."""
    if repeat := _REPEAT.fullmatch(code):
        repeat_count = max(1, int(repeat[1]))
        if repeat_count * len(item) > MAX_REPEATED_WORDS:
            raise _UnusableLineError(records.MALFORMED)
        return item * repeat_count if form == "spoken" else item
    if form == "spoken":
        return item
    if _RETRACING_OR_EXCLUSION.fullmatch(code):
        return []
    if replacement := _REPLACEMENT.fullmatch(code):
        target = replacement[1]
        if _UNINTELLIGIBLE.search(target) or _UNKNOWN_TARGET.search(target):
            raise _UnusableLineError(records.UNINTELLIGIBLE)
        return target.split() or item
    return item


def join_plain_text(tokens: Iterable[str], form: Form) -> str:
    """Join tokens into words with commas and one final mark, as in "look, a dog!"."""
    text, comma, end = "", "", ""
    for token in tokens:
        words, mark = _parse_token(token, form)
        if words:
            text += f"{comma} {words}" if text else words
            comma = end = ""
        if mark == ",":
            comma = mark
        elif mark:
            end = mark
    return text + end if text else ""


@lru_cache(maxsize=1 << 18)
def _parse_token(token: str, form: Form) -> tuple[str, str]:
    """Return the words of `token` and its trailing punctuation mark."""
    mark = "," if token[-1] in _COMMAS else token[-1] if token[-1] in _FINAL_MARKS else ""
    token = _EVENT.sub("", token.replace("\u2019", "'"))
    for marks in (_OVERLAP, _REPEATED_SEGMENT, _LETTER_MARKS):
        token = marks.sub("", token)
    # A 0 marks a word that was not said. An & marks a filler, a fragment or a nonword.
    is_omitted = re.match(r"\W*0(?![\d.,])", token)
    is_filler = re.match(r"\W*&", token) or re.search(r"@fp\b", token)
    if is_omitted or (is_filler and form == "cleaned"):
        return "", mark
    if form == "spoken":
        token = _SHORTENING.sub("", token)
    # A suffix gives the word's kind, its language or its part of speech.
    word = re.split("[@$]", token)[0]
    parts = ("".join(filter(is_word_character, part)).strip("-") for part in _WORD_BOUNDARY.split(word))
    return " ".join(part for part in parts if part.strip(JOINERS)), mark
