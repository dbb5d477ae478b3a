"""The one exception for mistakes that a user can correct."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file, setting or argument cannot be used. The message names the cause and what to do."""


def format_suggestions(name: str, valid_names: Iterable[str]) -> str:
    """Return the end of an error about an unknown `name`: the nearest of `valid_names`, and a list of them."""
    names = sorted(valid_names)
    nearest = find_nearest_names(name, names, 1)
    suggestion = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{suggestion}Choose from: {format_truncated_list(names, 40)}."


def find_nearest_names(name: str, valid_names: Iterable[str], max_count: int) -> list[str]:
    """Return the `valid_names` that resemble `name` in any letter case, with the nearest first."""
    names_by_lowercase = {valid_name.lower(): valid_name for valid_name in valid_names}
    return [names_by_lowercase[match] for match in get_close_matches(name.lower(), names_by_lowercase, n=max_count)]


def format_truncated_list(names: Iterable[str], max_count: int = 10) -> str:
    """Join the first `max_count` names with commas, and count the rest."""
    names = list(names)
    return ", ".join(names[:max_count]) + (f" and {len(names) - max_count} more" if len(names) > max_count else "")
