"""Settings come from a preset, then a TOML file, then single overrides."""

import codecs
import tomllib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from memling.errors import InputError, find_nearest_names, format_suggestions
from memling.files.paths import PathArg
from memling.files.text import read_text

MAX_LISTED_KEY_COUNT = 15


class Settings(BaseModel):
    """Base of each job's settings. The first preset is the default."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"default": {}}
    inherited_keys: ClassVar[Collection[str]] = ()
    """The settings whose stored values are the defaults when a job resumes or extends a run."""

    @classmethod
    def resolve(
        cls,
        preset: str | None = None,
        config: PathArg | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> Self:
        preset = preset or next(iter(cls.presets))
        if preset not in cls.presets:
            raise InputError(f"Unknown preset {preset!r}. {format_suggestions(preset, cls.presets)}")
        values = {
            **cls.presets[preset],
            **(_read_config(Path(config)) if config else {}),
            **(overrides or {}),
        }
        cls.check_keys(values)
        try:
            return cls(**{key: _convert_to_builtin(value) for key, value in values.items()})
        except ValidationError as error:
            first_error = error.errors()[0]
            reason = first_error["msg"].removeprefix("Value error, ")
            subject = (
                f"Setting {first_error['loc'][0]}={values[str(first_error['loc'][0])]!r}"
                if first_error["loc"]
                else "Settings"
            )
            raise InputError(f"{subject}: {reason[0].lower()}{reason[1:]}.") from None

    @classmethod
    def check_keys(cls, keys: Iterable[str]) -> None:
        for key in keys:
            if key not in cls.model_fields:
                raise InputError(f"Unknown setting {key!r}. {_suggest_keys(key, cls.model_fields)}")


class ReadingSettings(Settings):
    """Base of the settings of each job that reads a user's text."""

    encoding: str = "utf-8"
    """The encoding of text files without a byte-order mark, such as `windows-1252` or `mac-roman`."""

    @field_validator("encoding")
    @classmethod
    def _normalize_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError("Python knows no such encoding. Common ones are windows-1252 and mac-roman") from None
        return codecs.lookup(encoding).name


def _suggest_keys(key: str, valid_keys: Collection[str]) -> str:
    """List all `valid_keys` if they are few, and otherwise only those that resemble `key`."""
    if len(valid_keys) <= MAX_LISTED_KEY_COUNT:
        return format_suggestions(key, valid_keys)
    nearest = " or ".join(map(repr, find_nearest_names(key, valid_keys, 3)))
    suggestion = f"Did you mean {nearest}? " if nearest else ""
    return f"{suggestion}The manual's page on settings lists all {len(valid_keys)} for this job."


def _convert_to_builtin(value: Any) -> Any:
    """Convert a tuple, a range or a NumPy value to a list or a number, which strict validation accepts."""
    if isinstance(value, tuple | range):
        return list(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `key=value` pairs with TOML values. A bare word is a string, since shells strip quotes."""
    values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write it as key=value.")
        try:
            values[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            values[key.strip()] = text.strip()
    return values
