"""Checking the arguments of public functions against their annotations."""

import inspect
import os
import reprlib
from collections.abc import Callable, Iterable, Mapping
from functools import cache, wraps
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints

import numpy as np

from memling.errors import InputError

_TYPE_NAMES: Mapping[Any, str] = {NoneType: "None", os.PathLike: "Path", Iterable: "list", Mapping: "dict"}
"""The names that an error gives for abstract types."""


def check_argument_types[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Decorate a public function, so that an argument that contradicts its annotation raises `InputError`.

    The elements of a collection are checked by the code that reads them, and `**overrides` by the settings class.
    """

    @wraps(function)
    def call_checked(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        parameter_types = _get_parameter_types(function)
        for name, value in (*zip(parameter_types, args, strict=False), *kwargs.items()):
            types = parameter_types.get(name, [object])
            if not any(_is_instance(value, expected_type) for expected_type in types):
                type_names = dict.fromkeys(_TYPE_NAMES.get(option, option.__name__) for option in types)
                raise InputError(
                    f"{function.__qualname__}: `{name}` must be {' or '.join(type_names)}, "
                    f"not {type(value).__name__} ({reprlib.repr(value)})."
                )
        return function(*args, **kwargs)

    return call_checked


@cache
def _get_parameter_types(function: Callable[..., Any]) -> dict[str, list[type]]:
    """Return the classes that each named parameter accepts, in the order of the signature."""
    annotations = get_type_hints(function)
    parameters = inspect.signature(function).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD]
    return {name: _expand_annotation(annotations.get(name, Any)) for name in names}


def _expand_annotation(annotation: Any) -> list[type]:
    origin = get_origin(annotation)
    if isinstance(annotation, TypeAliasType):
        return _expand_annotation(annotation.__value__)
    if origin in (Union, UnionType):
        return [option for member in get_args(annotation) for option in _expand_annotation(member)]
    if origin is Literal:
        return [type(value) for value in get_args(annotation)]
    return [object if annotation is Any else origin or annotation]


def _is_instance(value: object, expected_type: type) -> bool:
    if expected_type is bool:
        return isinstance(value, bool | np.bool_)
    if expected_type in (int, float):
        return isinstance(value, Integral if expected_type is int else Real) and not isinstance(value, bool)
    if expected_type is Iterable:
        return isinstance(value, Iterable) and not isinstance(value, bytes | Mapping)
    return isinstance(value, expected_type)
