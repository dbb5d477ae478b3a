"""The built-in memory classes, and loading the class that the setting `memory` names."""

import inspect

from memling.errors import InputError
from memling.files.inputs import Fingerprint
from memling.lexicon.memories.activation import ActivationMemory
from memling.lexicon.memories.cbl import ChunkBasedLearner
from memling.lexicon.memories.cogmemlm import CogMemLM
from memling.lexicon.memories.context import ContextMemory
from memling.lexicon.memories.counting import CountingMemory
from memling.lexicon.memories.puddle import Puddle
from memling.lexicon.memories.transitions import BackwardTransitions, ForwardTransitions
from memling.lexicon.memory import Memory
from memling.lexicon.settings import THEORY_SETTINGS, LexiconSettings
from memling.runs.classes import compute_class_fingerprints, get_class_name, load_class

MEMORIES: dict[str, type[Memory]] = {
    "activation": ActivationMemory,
    "cogmemlm": CogMemLM,
    "context": ContextMemory,
    "forward_tp": ForwardTransitions,
    "backward_tp": BackwardTransitions,
    "puddle": Puddle,
    "cbl": ChunkBasedLearner,
}
COUNTING_MEMORIES = (ForwardTransitions, BackwardTransitions, Puddle, ChunkBasedLearner)
"""The classes that `CountingEngine` implements. All are deterministic."""
REQUIRED_METHODS = [name for name in vars(Memory) if not name.startswith("_")]


def load_memory_class(settings: LexiconSettings) -> type[Memory]:
    """Load `settings.memory`, and check its methods, its constructor's options and the settings that it reads."""
    cls: type[Memory] = load_class("memory", settings.memory, MEMORIES)
    name = get_class_name(settings.memory)
    missing_methods = [method for method in REQUIRED_METHODS if not callable(getattr(cls, method, None))]
    if missing_methods:
        raise InputError(
            f"The memory {name} lacks {', '.join(missing_methods)}. It needs the methods {', '.join(REQUIRED_METHODS)}."
        )
    try:
        inspect.signature(cls).bind(settings, **settings.memory_options)
    except TypeError as error:
        raise InputError(
            f"The memory {name} cannot be made from the settings and memory_options={settings.memory_options}: {error}."
        ) from None
    _reject_unused_settings(cls, settings)
    return cls


def uses_setting(cls: type, setting: str) -> bool:
    """Return whether `cls` may read `setting`. Only subclasses of the three bases below declare `settings_used`."""
    for base in (CogMemLM, ContextMemory, CountingMemory):
        if issubclass(cls, base):
            return setting in (*base.settings_used, *cls.settings_used)
    return True


def _reject_unused_settings(cls: type, settings: LexiconSettings) -> None:
    changed_keys = [
        key for key in THEORY_SETTINGS if getattr(settings, key) != LexiconSettings.model_fields[key].default
    ]
    unused_keys = [key for key in changed_keys if not uses_setting(cls, key)]
    if unused_keys:
        raise InputError(
            f"The memory {get_class_name(settings.memory)} would ignore a setting: `{unused_keys[0]}` needs "
            "memory=activation, or a subclass of ActivationMemory. If a subclass of yours reads it, "
            "list it in `settings_used`."
        )


def compute_memory_fingerprints(settings: LexiconSettings) -> list[Fingerprint]:
    """Validate the memory class, and return the fingerprints of its source code for a job's inputs."""
    return compute_class_fingerprints("memory", load_memory_class(settings))
