"""Parsing the zero-based positions of a stimulus's scored words and of its target structure.

A study's `words` may include clitics, such as "l'" and "-le". A number in a cell counts a clitic with its host.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice, pairwise, takewhile

from memling.corpus.words import JOINERS, split_words
from memling.errors import InputError

GAP = re.compile(r"\.{2,}|…")
WORD_NUMBER = r"\d{1,9}(?:-\d{1,9})?"


def get_word_indices(tokens: Sequence[str]) -> list[int]:
    """Return the index of the written word to which each of `tokens` belongs."""
    starts_word = (left[-1] not in JOINERS and right[0] not in JOINERS for left, right in pairwise(tokens))
    return list(accumulate(starts_word, initial=0))


def join_tokens(tokens: Sequence[str]) -> str:
    """Join `tokens` with spaces, except between a clitic and its host."""
    return re.sub("(?<=['-]) | (?=['-])", "", " ".join(tokens))


def get_default_scored_positions(words: list[str], item_texts: Sequence[list[str]], any_shared_start: bool) -> range:
    """Return the positions of the common prefix of `item_texts` if they differ only in their last word, or else all.

    With `any_shared_start`, the default of runs in format 1, any common prefix is used.
    """
    columns = zip(*item_texts, strict=False)
    prefix_length = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
    if prefix_length and (any_shared_start or all(len(text) == prefix_length + 1 for text in item_texts)):
        return range(prefix_length)
    return range(len(words))


def parse_scored_positions(location: str, cell: str, words: list[str]) -> range:
    """Read a `scored` cell: `all`, a number of words from the start, or the words themselves."""
    if cell.lower() == "all":
        return range(len(words))
    number = re.fullmatch(r"(\d{1,9})(?:[.,]0+)?", cell)
    if number:
        word_indices = get_word_indices(words)
        if not 1 <= int(number[1]) <= word_indices[-1] + 1:
            raise InputError(f"{location}: `scored` is {cell}, but the text has {word_indices[-1] + 1} words.")
        return range(sum(index < int(number[1]) for index in word_indices))
    cell_words = _split_cell(cell, words)
    matches = list(_iter_matches([cell_words], words)) if cell_words else []
    if len(matches) != 1:
        raise InputError(
            f"{location}: the scored words {cell!r} occur {len(matches)} times in the text. "
            "Give words that occur once, their number from the start, or `all`."
        )
    return range(matches[0][0], matches[0][-1] + 1)


def parse_structure_positions(location: str, cell: str, words: list[str]) -> tuple[int, ...]:
    """Read a `structure` cell: words, with `...` for a gap, or word numbers such as `3 5-6`. It may be empty."""
    if re.fullmatch(rf"{WORD_NUMBER}(?:[,;\s]+{WORD_NUMBER})*", cell):
        word_indices = get_word_indices(words)
        selected_indices = _parse_word_numbers(location, cell, word_indices[-1] + 1)
        return tuple(position for position, index in enumerate(word_indices) if index in selected_indices)
    parts = [part for text in GAP.split(cell) if (part := _split_cell(text, words))]
    matches = list(islice(_iter_matches(parts, words), 2))
    if not matches:
        # Gap markers are optional if the words have only one match.
        matches = list(islice(_iter_matches([[word] for part in parts for word in part], words), 2))
    if not matches:
        raise InputError(
            f"{location}: the structure's words {cell!r} are not in the text, in that order. "
            "If the column holds labels such as 'passive', rename it or name it with --factor."
        )
    if len(matches) > 1:
        numbers = dict.fromkeys(str(get_word_indices(words)[position] + 1) for position in matches[0])
        raise InputError(
            f"{location}: the structure's words {cell!r} fit the text in more than one way. "
            f"Give their numbers instead, such as '{' '.join(numbers)}'."
        )
    return matches[0]


def _split_cell(cell: str, tokens: list[str]) -> list[str]:
    """Split `cell` into words, and each word as it is split in `tokens`, which may be clitics or single characters."""
    cell_tokens = []
    for word in split_words(cell):
        spans = (tokens[start:stop] for start in range(len(tokens)) for stop in range(start + 1, len(tokens) + 1))
        matching_spans = (span for span in spans if "".join(span).strip(JOINERS) == word)
        cell_tokens += [word] if word in tokens else next(matching_spans, [word])
    return cell_tokens


def _parse_word_numbers(location: str, cell: str, word_count: int) -> tuple[int, ...]:
    positions: set[int] = set()
    for span in re.findall(WORD_NUMBER, cell):
        first, last = int(span.split("-")[0]), int(span.split("-")[-1])
        if not 1 <= first <= last <= word_count:
            raise InputError(f"{location}: the structure names word {span}, but the text has words 1 to {word_count}.")
        positions.update(range(first - 1, last))
    return tuple(sorted(positions))


def _iter_matches(parts: Sequence[list[str]], words: list[str], start: int = 0) -> Iterator[tuple[int, ...]]:
    """Yield the positions of each in-order match of `parts` in `words`, with any number of words between parts."""
    if not parts:
        yield ()
        return
    for first in range(start, len(words)):
        stop = first + len(parts[0])
        if words[first:stop] == parts[0]:
            has_match = False
            for rest in _iter_matches(parts[1:], words, stop):
                has_match = True
                yield (*range(first, stop), *rest)
            if not has_match:
                return  # If the remaining parts do not match here, they cannot match after a later start.
