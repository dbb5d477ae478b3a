"""Collects all that is ambiguous in a file of responses, so that one error reports it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from json import dumps
from shlex import quote

from memling.errors import InputError

MAX_LISTED_LOCATIONS = 5
MAX_SEPARATE_VALUES = 10


class Ambiguities:
    def __init__(self, source_name: str) -> None:
        self.source_name = source_name
        self.messages: list[str] = []

    def add_problem(self, locations: Iterable[str], message: str) -> None:
        """Record `message`, which gives the readings of the cells at `locations` and the options that choose one."""
        unique = list(dict.fromkeys(locations))
        listed = "; ".join(unique[:MAX_LISTED_LOCATIONS])
        if len(unique) > MAX_LISTED_LOCATIONS:
            listed += f" and {len(unique) - MAX_LISTED_LOCATIONS:,} more"
        self.messages.append(f"{listed}: {message}" if listed else message)

    def add_error(self, error: InputError) -> None:
        self.add_problem([], str(error).removeprefix(f"{self.source_name}, "))

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        """Record an `InputError` from the block in place of raising it."""
        try:
            yield
        except InputError as error:
            self.add_error(error)

    def build_error(self) -> InputError:
        messages = list(dict.fromkeys(self.messages))
        if len(messages) == 1:
            prefix = "" if messages[0].startswith(self.source_name) else f"{self.source_name}, "
            return InputError(prefix + messages[0])
        numbered = "\n".join(f"{number}. {message}" for number, message in enumerate(messages, 1))
        return InputError(f"{self.source_name} has {len(messages)} problems:\n{numbered}")


def group_values(values: list[str]) -> list[list[str]]:
    """Split `values` into messages: one for each of the first `MAX_SEPARATE_VALUES`, and one for the rest."""
    groups = [[value] for value in values[:MAX_SEPARATE_VALUES]]
    return [*groups, values[MAX_SEPARATE_VALUES:]] if len(values) > MAX_SEPARATE_VALUES else groups


def format_list_option(setting: str, values: Iterable[str]) -> str:
    """Return the `--set` option that assigns `values` to `setting`, quoted for a shell."""
    return "--set " + quote(f"{setting}={dumps(list(dict.fromkeys(values)), ensure_ascii=False)}")


def format_exclude_option(column: str, value: str) -> str:
    return "--exclude " + quote(f"{column}={value}")
