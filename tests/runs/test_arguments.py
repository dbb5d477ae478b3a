"""An argument of the wrong type raises `InputError`, before any work is done."""

import inspect
from collections.abc import Iterable
from typing import Literal

import numpy as np
import pytest

import memling
from memling import InputError
from memling.runs.arguments import check_argument_types

FUNCTIONS = {name: getattr(memling, name) for name in memling.__all__ if inspect.isfunction(getattr(memling, name))}
FUNCTIONS |= {"Run.load": memling.Run.load, "Lexicon.load": memling.Lexicon.load}


@pytest.mark.parametrize("function_name", sorted(FUNCTIONS.keys() - {"show_progress"}))
def test_every_parameter_of_a_public_function_is_checked(function_name):
    function = FUNCTIONS[function_name]
    parameters = inspect.signature(function).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD]
    assert names
    for name in names:
        with pytest.raises(InputError, match=f"`{name}` must be .*, not complex"):
            function(**{name: 1j})


@check_argument_types
def echo_arguments(texts: Iterable[str], count: int = 1, rate: float = 0.5, unit: Literal["word"] | None = None):
    return texts, count, rate, unit


def test_numpy_values_and_integer_rates_are_accepted():
    assert echo_arguments(("a",), np.int64(2), 1, unit="word") == (("a",), 2, 1, "word")


@pytest.mark.parametrize(
    "arguments", [(None,), (b"a",), ({"a": 1},), ([], True), ([], 1.5), ([], 1, "1"), ([], 1, 1, 1)]
)
def test_wrong_positional_argument_is_rejected(arguments):
    with pytest.raises(InputError, match=f"echo_arguments: .*, not {type(arguments[-1]).__name__} "):
        echo_arguments(*arguments)


def test_wrong_element_in_a_list_of_paths_is_rejected():
    with pytest.raises(InputError, match="not int"):
        memling.compare([1, 2])
