"""The white space between the cells of a text."""

# ruff: noqa: RUF001

from collections.abc import Sequence
from itertools import pairwise

import regex

UNSPACED_CHARACTER = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u3001-\u303f\u30fc\uff01-\uff65]"
)
# A cell that matches at its start has no space before it. ".5" and "...and" do not match.
ATTACHES_LEFT = regex.compile(
    r"""[,.;:!?…%)\]}”،؛؟।][,.;:!?…)\]}”’"']*(?: |$)"""
    r"""|(?:n['’]t|['’](?:s|re|ve|ll|d|m))(?:[,.;:!?]* |[,.;:!?]*$)|-\p{L}""",
    regex.IGNORECASE,
)
# A cell that matches at its end has no space after it: an opening mark, a hyphen, or an elided clitic.
ATTACHES_RIGHT = regex.compile(
    r"(?:(?:^| )[(\[{“‘„¿¡$£]+|[\p{L}\p{N}]-|(?:^| )(?:[cdjlmnst]|\p{L}*qu|un|(?:a|da|de|ne|su|que)ll)['’])$",
    regex.IGNORECASE,
)
SUSPENDED_HYPHEN_CONJUNCTIONS = {"and", "or", "und", "oder", "en", "og", "och"}
"""After "pre-", these words continue the phrase and not the compound."""
AMBIGUOUS_MARKS = {"-", "--", "–", "—", "/", "'", "’", "«", "»", '"'}
ATTACHED_PUNCTUATION = regex.compile(r"[\p{L}\p{N}][,.;:!?]$")
ABBREVIATION = regex.compile(r"\p{Lu}\p{Ll}{0,3}\.|.*\..*\.")


def infer_separators(cells: Sequence[str], is_split_at_spaces: bool) -> list[str | None]:
    """Return what is printed between each cell and the next: " ", "" or, where both are usual, None.

    With `is_split_at_spaces`, each of the `AMBIGUOUS_MARKS` had a space on both sides.
    """
    has_paired_quotes = sum(cell.count('"') for cell in cells) % 2 == 0
    has_low_quotes = any("„" in cell for cell in cells)
    ambiguous_marks = AMBIGUOUS_MARKS - {'"'} if has_paired_quotes else AMBIGUOUS_MARKS
    separators: list[str | None] = []
    is_in_quotation = False
    for cell, next_cell in pairwise(cells):
        is_in_quotation ^= cell.count('"') % 2 == 1
        is_quote_attached = has_paired_quotes and is_in_quotation and '"' in (cell, next_cell)
        if has_low_quotes and "“" in (cell, next_cell):
            separators.append("" if next_cell == "“" or ATTACHES_LEFT.match(next_cell) else " ")
        elif is_quote_attached or _is_attached(cell, next_cell):
            separators.append("")
        elif not is_split_at_spaces and (cell in ambiguous_marks or next_cell in ambiguous_marks):
            separators.append(None)
        else:
            separators.append(" ")
    return separators


def has_attached_punctuation(cells: Sequence[str]) -> bool:
    """Return whether the cells were split at spaces: some word ends in punctuation, and no mark is a cell."""
    distinct = set(cells)
    if distinct & set(",.;:!?"):
        return False
    return any(ATTACHED_PUNCTUATION.search(cell) and not ABBREVIATION.fullmatch(cell) for cell in distinct)


def _is_attached(cell: str, next_cell: str) -> bool:
    if ATTACHES_LEFT.match(next_cell):
        return True
    if ATTACHES_RIGHT.search(cell):
        return not (cell.endswith("-") and next_cell.split()[0] in SUSPENDED_HYPHEN_CONJUNCTIONS)
    return bool(UNSPACED_CHARACTER.match(cell[-1]) and UNSPACED_CHARACTER.match(next_cell[0]))
