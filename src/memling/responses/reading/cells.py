"""Cells that hold no speech: the known marks for a missing value and for no response, and numbers.

The lists of marks are model-labelled.
"""

import math
import re
from collections.abc import Collection
from functools import lru_cache

import pandas as pd
lazy import regex

from memling.corpus.words import split_words
from memling.responses.reading.ambiguities import MAX_SEPARATE_VALUES, Ambiguities, format_list_option

NUMBER = re.compile(r"[-+]?\d{1,9}(?:[.,]\d+)?(?:[eE][-+]?\d{1,2})?")
MISSING_CODE = re.compile(r"-?(?:9{2,}|8{3,}|7{3,})(?:[.,]0+)?|-9")
MAX_MARK_LENGTH = 25
CODE_OUTLIER_RATIO = 1.5
"""A number such as 999 may be a missing-value code if it is this many times the largest other value."""


def _split_marks(text: str) -> frozenset[str]:
    return frozenset(mark.strip() for mark in re.split("[,\n]", text) if mark.strip())


# Case matters in the first set, since "Na" and "Nan" are words.
_MISSING_VALUES = {"NA", "NaN", "nan", "NULL", "<NA>"}
_MISSING_MARKS = _split_marks(
    """
    n/a, n.a, #n/a, #name?, #ref!, #value!, #null!, #num!, #div/0!, #nv, #n/d
    null, missing, missing data, no data, not administered, not tested, not given, not presented, not recorded
    no audio, no recording, audio missing, recording missing, missing audio, missing recording, recording failed
    recording error, audio error, technical error, technical problem, equipment failure, experimenter error
    no administrado, no grabado, sin audio, sin grabación, non administré, non enregistré, pas d'enregistrement
    nicht durchgeführt, nicht aufgenommen, keine aufnahme, non somministrato, non registrato, não aplicado
    não gravado, niet afgenomen, geen opname, uygulanmadı, kayıt yok
    """  # noqa: RUF001
)
_NO_RESPONSE_MARKS = _split_marks(
    """
    nr, n/r, n.r, no response, no answer, no reply, no attempt, dk, d/k, idk, don't know, dont know, i don't know
    i dont know, dunno, i dunno, refused, refusal, child refused, no resp, discontinued
    no sé, no lo sé, je sais pas, je ne sais pas, non lo so, weiß nicht, ich weiß nicht, keine ahnung, weet ik niet
    não sei, bilmiyorum, не знаю, אין תגובה, بدون پاسخ, 不知道
    sin respuesta, no responde, no contesta, pas de réponse, sans réponse, keine antwort, keine reaktion
    nessuna risposta, non risponde, sem resposta, geen antwoord, inget svar, brak odpowiedzi, cevap yok, yanıt yok
    нет ответа, 无反应, 没有回答, 無反応
    """  # noqa: RUF001
)
_BINARY_RATINGS = {
    **dict.fromkeys(["yes", "y", "true", "correct", "right", "pass", "✓"], "1"),
    **dict.fromkeys(["no", "n", "false", "incorrect", "wrong", "fail", "✗"], "0"),
}
_FINAL_COMMENT = re.compile(r"(?<=[^\s\])}]) ?(?:\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\})$")
_UNSPACED_CHARACTER = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_COMPARISON_TOKEN = rf"{_UNSPACED_CHARACTER}|(?:(?!{_UNSPACED_CHARACTER})[^'-])+"


@lru_cache(maxsize=1 << 16)
def split_tokens(text: str) -> frozenset[str]:
    """Return the words, word parts and unspaced characters by which a cell is compared with a target.

    They need no language, and serve only to tell marks and notes from repetitions. No score depends on them.
    """
    words = split_words(text)
    if text.isascii() and "'" not in text and "-" not in text:
        return frozenset(words)
    return frozenset(token for word in words for token in regex.findall(_COMPARISON_TOKEN, word))


def find_possible_marks(cells: pd.Series[str]) -> pd.Series[bool]:
    """Return a mask of the short or bracketed cells, which are the only ones that can be known marks."""
    return (cells.str.len() <= MAX_MARK_LENGTH) | cells.str.match(r"[\[({<]")


def normalize_mark(cell: str) -> str:
    return cell.strip("[](){}<>.! ").replace("\u2019", "'").lower()


def remove_final_comment(cell: str) -> str:
    """Return `cell` without a bracketed comment that follows other text, as in "NR (shrugs)"."""
    return _FINAL_COMMENT.sub("", cell) if cell.endswith((")", "]", "}")) else cell


def is_missing(cell: str, target: str = "") -> bool:
    """Return whether `cell` is a known mark for a trial that was not administered or not recorded."""
    return cell.strip("[]()") in _MISSING_VALUES or _is_known_mark(cell, target, _MISSING_MARKS)


def is_no_response(cell: str, target: str = "") -> bool:
    """Return whether `cell` is a known mark for a trial on which the participant attempted no repetition."""
    return _is_known_mark(remove_final_comment(cell), target, _NO_RESPONSE_MARKS)


def is_part_of_target(cell: str, target: str) -> bool:
    """Return whether `cell` is unbracketed and has only words of `target`, so that it is a partial repetition."""
    return cell[:1].isalnum() and split_tokens(cell) <= split_tokens(target)


def _is_known_mark(cell: str, target: str, marks: Collection[str]) -> bool:
    return normalize_mark(cell) in marks and not is_part_of_target(cell, target)


def is_declared_mark(cell: str, marks: Collection[str]) -> bool:
    """Return whether `cell` is one of `marks`, in any letter case. A spreadsheet may have saved 999 as 999.0."""
    return bool(marks) and any(cell.casefold() in (mark.casefold(), f"{mark}.0") for mark in marks)


def is_absent_value(cell: str, missing_marks: Collection[str]) -> bool:
    """Return whether a cell outside the responses, such as an age, holds no value."""
    return cell in ("", "-", ".") or is_missing(cell) or is_declared_mark(cell, missing_marks)


def convert_binary_ratings(cells: pd.Series[str], missing_marks: Collection[str]) -> pd.Series[str]:
    """Replace "yes" and "no", and similar pairs, with "1" and "0", if `cells` has no other rating."""
    present = [cell for cell in cells.unique() if not is_absent_value(cell, missing_marks)]
    if all(cell.lower() in _BINARY_RATINGS for cell in present):
        return cells.replace({cell: _BINARY_RATINGS[cell.lower()] for cell in present})
    return cells


def read_numbers(
    cells: pd.Series[str], meaning: str, missing_marks: Collection[str], ambiguities: Ambiguities
) -> pd.Series[float]:
    """Read numbers with a decimal point or comma. Absent values, and the cells added to `ambiguities`, are NaN."""
    present = [cell for cell in cells.unique() if not is_absent_value(cell, missing_marks)]
    numbers = {cell: float(cell.replace(",", ".")) for cell in present if NUMBER.fullmatch(cell)}
    largest = max((abs(value) for cell, value in numbers.items() if not MISSING_CODE.fullmatch(cell)), default=math.inf)
    codes = [cell for cell in numbers if MISSING_CODE.fullmatch(cell) and _is_outlier(numbers[cell], largest, meaning)]
    texts = [cell for cell in present if cell not in numbers]
    for refused, problem in ((codes, "may be a code for a missing value"), (texts, "is not a number")):
        if refused:
            ambiguities.add_problem(
                cells.index[cells.isin(refused)],
                f"the {meaning} {refused[0]!r} {problem}. Correct it, or give "
                f"{format_list_option('missing_marks', refused[:MAX_SEPARATE_VALUES])}.",
            )
    return cells.mask(cells.isin(codes)).map(numbers).astype(float)


def _is_outlier(code: float, largest: float, meaning: str) -> bool:
    # 99 months is an ordinary age for a child.
    return code < 0 or (code > CODE_OUTLIER_RATIO * largest and (code, meaning) != (99, "age in months"))
