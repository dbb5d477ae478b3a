"""Older formats in the settings of a memory, in tests of segmentation, and in the files of lexicons."""

from pathlib import Path
from typing import Any

from memling.files.paths import MANIFEST
from memling.files.text import read_json
from memling.runs.migration.step import MigrationStep, RawManifest

MEMORY_SETTINGS = {
    "memory": "activation",
    "memory_options": {},
    "backend": "auto",
    "unit_length": 3,
    "primitives": "characters",
    "percepts": "spans",
    "curve": "linear",
    "clock": "line",
    "exponent": 0.5,
    "floor": 0.1,
    "interference": 0.0,
    "gain": 1.0,
    "threshold": 0.0,
    "novelty": 300.0,
    "vowels": "",
}
FORMAT_3_SETTINGS = {"spacing": 0.0, "pair_novelty": 80.0, "onset_weight": 0.4, "vowel_cost": 2.0}
"""No older memory reads these."""
ALWAYS_WRITTEN = ("seed", "slots", "forgetting", "sample", "order", "stages")
SELECTION = ("speakers", "form", "min_age", "max_age", "language", "punctuation")


def _add_corpus_notes(manifest: RawManifest, run_directory: Path) -> None:
    manifest.setdefault("corpus_notes", [])


def _set_interval_method(manifest: RawManifest, run_directory: Path) -> None:
    manifest["interval"] = "bootstrap"


_MEMORY_STEP = MigrationStep(
    kinds=("lexicon", "segmentation", "pretrain", "ablate"), settings=MEMORY_SETTINGS, manifest=_add_corpus_notes
)
_SEGMENTATION_STEP = MigrationStep(
    kinds=("segmentation",),
    settings={"phonemes": False},
    unrecorded={"word_separator": None, "phone_separator": None, "syllable_separator": ";esyll"},
    manifest=_set_interval_method,
)
_CONTEXT_STEP = MigrationStep(
    kinds=_MEMORY_STEP.kinds, from_format=2, settings=FORMAT_3_SETTINGS, renamed_presets={"best": "unigram"}
)
_SAVE_TEXT_STEP = MigrationStep(kinds=("segmentation", "production"), from_format=3, settings={"save_text": True})
STEPS = (_MEMORY_STEP, _SEGMENTATION_STEP, _CONTEXT_STEP, _SAVE_TEXT_STEP)


def migrate_lexicon(content: Any, file: Path) -> Any:
    """Bring the content of a lexicon's file to format 2. Anything that is not a format-1 lexicon is left as it is."""
    match content:
        case {"format_version": 1, "origin": dict(origin)}:
            primitives = content.get("primitives", "characters")
            origin = {"settings": {}, "inputs": [], **(origin or _read_origin_from_run(file))}
            if isinstance(origin["settings"], dict) and origin["settings"]:
                origin["settings"] = MEMORY_SETTINGS | origin["settings"] | {"primitives": primitives}
            return content | {"format_version": 2, "primitives": primitives, "origin": origin}
    return content


def _read_origin_from_run(file: Path) -> dict[str, Any]:
    """`lexicon test` and `pretrain` saved lexicons without an origin, but the enclosing run has it."""
    file = file.resolve()
    if file.name == "lexicon.json":
        kind, manifest_file = "segmentation", file.parent / MANIFEST
    elif file.match("lexicons/stage-*.json"):
        kind, manifest_file = "pretrain", file.parents[1] / MANIFEST
    else:
        return {}
    match read_json(manifest_file) if manifest_file.is_file() else None:
        case {"kind": stored_kind, "settings": dict(settings), "inputs": list(inputs)} if stored_kind == kind:
            keys = (*MEMORY_SETTINGS, *ALWAYS_WRITTEN, *SELECTION)
            return {"settings": {key: settings[key] for key in keys if key in settings}, "inputs": inputs}
    return {}
