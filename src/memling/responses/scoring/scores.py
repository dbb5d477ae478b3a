"""The edits between an aligned response and its target, and the scores that sentence-repetition studies derive."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from memling.responses.scoring.alignment import Alignment, Words
from memling.responses.text.language import Language

# The words that count as repeated. A function word is its form, so "is" does not repeat "was".
REPEATED_EDIT_KINDS = {"content": ("correct", "transposition", "inflection"), "function": ("correct", "transposition")}


@dataclass(slots=True)
class Edits:
    """How a response differs from its target."""

    kinds: list[str]
    """For each word of the target: correct, omission, substitution, inflection or transposition.

    A verb that differs only in its attached clitics has the kind of their first error, which can also be addition.
    """
    said: list[str]
    """The word that is paired with each word of the target, or ""."""
    unpaired: list[str]
    """The response's other words, moved ones too: those before each word of the target, then those after the last."""
    additions: int
    transpositions: int
    clitic_kinds: dict[int, list[str]]
    """The kinds of all errors in attached clitics, by the position of their verb."""


def find_edits(target: Words, response: Words, alignment: Alignment, language: Language) -> Edits:
    if len(target) != len(response) or None in alignment:
        alignment = _shift_isolated_matches(target, response, alignment)
    kinds, said = ["omission"] * len(target), [""] * len(target)
    unpaired = [""] * (len(target) + 1)
    added: list[int] = []
    replaced: list[int] = []
    start = 0
    for position, index in enumerate(alignment):
        if index is None:
            continue
        if index > start:
            unpaired[position] = " ".join(response[start:index])
            added += range(start, index)
        start = index + 1
        said[position] = word = response[index]
        if word == target[position]:
            kinds[position] = "correct"
        elif not language.is_partial_contraction(target[position], word):
            kinds[position] = "inflection" if language.is_inflection(target[position], word) else "substitution"
            replaced.append(position)
    unpaired[-1] = " ".join(response[start:])
    added += range(start, len(response))

    transpositions = _mark_exchanges(target, said, replaced, kinds) if len(replaced) > 1 else 0
    if added:
        transpositions += _mark_moves(target, response, added, kinds)
    edits = Edits(kinds, said, unpaired, len(added), transpositions, {})
    if language.rules.attached_clitics:
        _mark_clitic_edits(target, [response[index] for index in added], edits, language)
    return edits


def _mark_clitic_edits(target: Words, added_words: list[str], edits: Edits, language: Language) -> None:
    """Reclassify the words that differ only in attached clitics. "lo quiere ver" for "quiere verlo" is one move."""
    for position, word in enumerate(target):
        if edits.kinds[position] not in ("inflection", "substitution"):
            continue
        kinds = []
        for kind, clitic in language.get_clitic_edits(word, edits.said[position]):
            omitted_positions = [
                index for index, other in enumerate(target) if other == clitic and edits.kinds[index] == "omission"
            ]
            if kind == "omission" and clitic in added_words:
                added_words.remove(clitic)
                edits.additions -= 1
                kind = "transposition"
            elif kind == "addition" and omitted_positions:
                kind = edits.kinds[omitted_positions[0]] = "transposition"
            kinds.append(kind)
        if kinds:
            edits.kinds[position] = kinds[0]
            edits.clitic_kinds[position] = kinds
            edits.additions += kinds.count("addition")
            edits.transpositions += "transposition" in kinds


def _shift_isolated_matches(target: Words, response: Words, alignment: Alignment) -> Alignment:
    """Shift each isolated match to just before the next aligned pair, if the same word occurs there.

    The cost is unchanged, and phrases stay contiguous: "the dog" for "the cat saw the dog" has the second "the".
    """
    shifted = list(alignment)
    next_position = next_index = 0
    for position in reversed(range(len(target))):
        index = shifted[position]
        if index is None:
            continue
        gap_follows = next_position > position + 1 or next_index > index + 1
        if gap_follows and target[position] == response[index] == target[next_position - 1] == response[next_index - 1]:
            follows_pair = position > 0 and shifted[position - 1] == index - 1
            if not follows_pair:
                shifted[position] = None
                position, index = next_position - 1, next_index - 1
                shifted[position] = index
        next_position, next_index = position, index
    return shifted


def _mark_exchanges(target: Words, said: Words, replaced: list[int], kinds: list[str]) -> int:
    """Mark and count the pairs of words at the positions `replaced` that were swapped."""
    exchanges = 0
    while replaced:
        first = replaced.pop(0)
        for second in replaced:
            if said[first] == target[second] and said[second] == target[first]:
                kinds[first] = kinds[second] = "transposition"
                replaced.remove(second)
                exchanges += 1
                break
    return exchanges


def _mark_moves(target: Words, response: Words, added: list[int], kinds: list[str]) -> int:
    """Mark the omitted words that were said elsewhere, take them out of `added`, and count the moves.

    Neighbouring words that moved together are one move.
    """
    moves = 0
    continuation = (-1, -1)
    for position, word in enumerate(target):
        if kinds[position] != "omission":
            continue
        indices = [index for index in added if response[index] == word]
        if not indices:
            continue
        if position == continuation[0] and continuation[1] in indices:
            index = continuation[1]
        else:
            index = indices[0]
            moves += 1
        kinds[position] = "transposition"
        added.remove(index)
        continuation = (position + 1, index + 1)
    return moves


class ResponseScores(NamedTuple):
    verbatim: int
    edits: int
    character_edits: int
    word_accuracy: float
    content_accuracy: float
    function_accuracy: float
    score_0_3: int
    omissions: int
    substitutions: int
    additions: int
    transpositions: int
    inflections: int


def score_response(target: Words, response: Words, edits: Edits, classes: Sequence[str]) -> ResponseScores:
    """Score a response. `classes` are the target's `classify_words`."""
    omissions = edits.kinds.count("omission")
    substitutions = edits.kinds.count("substitution")
    inflections = edits.kinds.count("inflection")
    for _, *further_kinds in edits.clitic_kinds.values():
        omissions += further_kinds.count("omission")
        substitutions += further_kinds.count("substitution")
    errors = omissions + substitutions + inflections + edits.additions + edits.transpositions
    word_edits = Levenshtein.distance(target, response)
    content_accuracy, function_accuracy = _compute_repeated_shares(classes, edits)
    return ResponseScores(
        verbatim=int(word_edits == 0),
        edits=word_edits,
        character_edits=Levenshtein.distance(" ".join(target), " ".join(response)),
        word_accuracy=1 - word_edits / max(len(target), len(response)),
        content_accuracy=content_accuracy,
        function_accuracy=function_accuracy,
        score_0_3=_score_error_count(errors) if response else 0,
        omissions=omissions,
        substitutions=substitutions,
        additions=edits.additions,
        transpositions=edits.transpositions,
        inflections=inflections,
    )


def _score_error_count(errors: int) -> int:
    """Return 3 for no error, 2 for one, 1 for two or three, and 0 for more."""
    return (3, 2, 1, 1)[errors] if errors < 4 else 0


def classify_words(target: Words, language: Language) -> list[str]:
    """Return "function" or "content" for each word, or "" if `language` has no list of function words."""
    if language.function_words is None:
        return [""] * len(target)
    return ["function" if language.is_function_word(word) else "content" for word in target]


def score_structure(structure: Sequence[int], edits: Edits) -> float:
    """Return 1 if the words at all the positions of `structure` are correct, else 0, or NaN if it is empty."""
    if not structure:
        return math.nan
    return float(all(edits.kinds[position] == "correct" for position in structure))


def _compute_repeated_shares(classes: Sequence[str], edits: Edits) -> list[float]:
    """Return the share of repeated words in each class of `REPEATED_EDIT_KINDS`, or NaN where the target has none."""
    unrepeated_classes = [
        word_class
        for kind, word_class in zip(edits.kinds, classes, strict=True)
        if kind != "correct" and kind not in REPEATED_EDIT_KINDS.get(word_class, ())
    ]
    for position in edits.clitic_kinds:  # The verb itself was repeated.
        if edits.kinds[position] not in REPEATED_EDIT_KINDS.get(classes[position], ()):
            unrepeated_classes.remove(classes[position])
    shares = []
    for word_class in REPEATED_EDIT_KINDS:
        word_count = classes.count(word_class)
        shares.append((word_count - unrepeated_classes.count(word_class)) / word_count if word_count else math.nan)
    return shares
