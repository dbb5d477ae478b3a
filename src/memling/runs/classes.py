"""Settings that name a class: one of memling's by its short name, or a user's own.

A user's class is given as the class itself or as "package.module:Class". A run records its name and a hash of its
source. It is imported only by a job that is given that setting, and never because a run was opened.
"""

import inspect
import json
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import PlainSerializer

from memling.errors import InputError, format_suggestions
from memling.files.inputs import Fingerprint, compute_bytes_fingerprint

UNHASHED_PACKAGES = {"memling", "torch", *sys.stdlib_module_names}


def get_class_name(class_or_name: str | type) -> str:
    return (
        class_or_name if isinstance(class_or_name, str) else f"{class_or_name.__module__}:{class_or_name.__qualname__}"
    )


ClassSetting = Annotated[str | type, PlainSerializer(get_class_name, when_used="json")]


def load_class(setting: str, class_or_name: str | type, built_in: Mapping[str, Any]) -> Any:
    """Return the class that the value of `setting` names, importing it if it is not in `built_in`."""
    if isinstance(class_or_name, type):
        return class_or_name
    if class_or_name in built_in:
        return built_in[class_or_name]
    if ":" not in class_or_name:
        raise InputError(
            f"Unknown {setting} {class_or_name!r}. {format_suggestions(class_or_name, built_in)} "
            "Name a class of your own as module:Class."
        )
    # Python searches the current directory for a script, but not for an installed command.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        loaded_class = resolve_name(class_or_name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Setting {setting}={class_or_name!r}: the class cannot be imported ({error}).") from None
    if not isinstance(loaded_class, type):
        raise InputError(f"Setting {setting}={class_or_name!r}: that is not a class.")
    return loaded_class


def compute_class_fingerprints(setting: str, cls: type) -> list[Fingerprint]:
    """Return the fingerprint of a user's class, so that its run cannot resume with other code. Built-ins have none."""
    if _get_package_name(cls) == "memling":
        return []
    return [compute_bytes_fingerprint(setting, get_class_name(cls), "".join(_collect_source(cls, set())).encode())]


def _collect_source(definition: Any, visited_ids: set[int]) -> Iterator[str]:
    """Yield the source of a user's class or function, and of the bases, functions and constants that it uses.

    The rest of its file is left out, so that the script around a class can change while its run resumes.
    """
    if id(definition) in visited_ids or _get_package_name(definition) in UNHASHED_PACKAGES:
        return
    visited_ids.add(id(definition))
    source = _get_source(definition)
    yield source
    for base in getattr(definition, "__bases__", ()):
        yield from _collect_source(base, visited_ids)
    module = vars(sys.modules[definition.__module__]) if definition.__module__ in sys.modules else {}
    for name in sorted(module.keys() & set(re.findall(r"(?<![.\w])\w+", source))):
        value = module[name]
        if inspect.isclass(value) or inspect.isfunction(value):
            if _get_package_name(value) == _get_package_name(definition):
                yield from _collect_source(value, visited_ids)
        elif name.isupper() and isinstance(value, int | float | str | tuple | list | dict):
            yield f"{name} = {json.dumps(value, default=lambda other: type(other).__name__, skipkeys=True)}"


def _get_package_name(definition: Any) -> str:
    return definition.__module__.partition(".")[0]


def _get_source(definition: Any) -> str:
    with suppress(OSError, TypeError):
        source = inspect.getsource(definition)
        # For a class that `exec` defined, `getsource` returns unrelated lines of its module's file.
        if inspect.isfunction(definition) or re.search(r"^\s*class\s", source, re.MULTILINE):
            return source
    # Code from a notebook has no file, so use its bytecode.
    members = [definition] if inspect.isfunction(definition) else vars(definition).values()
    compiled = [member.__code__ for member in members if inspect.isfunction(member)]
    constants = [[value for value in code.co_consts if not inspect.iscode(value)] for code in compiled]
    return repr([(code.co_code, code.co_names) for code in compiled] + constants)
