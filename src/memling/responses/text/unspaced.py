"""Splitting text in scripts that are written without spaces: Chinese, Japanese, Thai, Lao, Khmer and Burmese."""

from collections.abc import Collection
from functools import cache

lazy import regex

MAX_MEAN_WORD_LENGTH = 4
"""Runs with more characters than this on average are phrases, and not words that the user has segmented."""

_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
# A character includes its combining marks, Thai and Lao vowel letters, and small kana.
_CHARACTER = (
    rf"[\u0e40-\u0e44\u0ec0-\u0ec4]?(?=[{_SCRIPTS}])\X[\u0e30\u0e32\u0eb0\u0eb2ぁぃぅぇぉゃゅょァィゥェォャュョー]*"
)
_FIRST_UNSPACED_CHARACTER = "\u0e00"


def has_unspaced_script(text: str) -> bool:
    if text.isascii():
        return False
    return max(text) >= _FIRST_UNSPACED_CHARACTER and regex.search(f"[{_SCRIPTS}]", text) is not None


@cache
def split_characters(word: str) -> tuple[str, ...]:
    """Return the characters of an unspaced script in `word`, and the runs of other letters between them."""
    if not has_unspaced_script(word):
        return (word,)
    return tuple(regex.findall(rf"{_CHARACTER}|(?![-'])[^{_SCRIPTS}]+", word))


def is_segmented(text: str) -> bool:
    """Return whether the user has put spaces between the words of `text`."""
    lengths = [len(regex.findall(_CHARACTER, run)) for run in regex.findall(f"[{_SCRIPTS}]+", text)]
    has_spaces = regex.search(rf"[{_SCRIPTS}]\s+[{_SCRIPTS}]", text) is not None
    return has_spaces and sum(lengths) <= MAX_MEAN_WORD_LENGTH * len(lengths)


def segment_word(word: str, target_words: Collection[str], fillers: Collection[str] = ()) -> list[str]:
    """Split `word` into the units of its target, by longest match.

    If the target is scored by character, so is the rest of `word`. Otherwise each unmatched run is one word.
    """
    characters = split_characters(word)
    is_by_character = all(len(split_characters(target_word)) == 1 for target_word in target_words)
    tokens: list[str] = []
    start, extends_run = 0, False
    while start < len(characters):
        prefixes = (("".join(characters[start:stop]), stop) for stop in range(len(characters), start, -1))
        match = next(((text, stop) for text, stop in prefixes if text in target_words or text in fillers), None)
        token, start = match or (characters[start], start + 1)
        if match is None and extends_run:
            tokens[-1] += token
        else:
            tokens.append(token)
        extends_run = match is None and not is_by_character
    return tokens
