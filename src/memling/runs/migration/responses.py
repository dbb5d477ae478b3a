"""Older formats in runs of coded responses, and in the keys that `recall predict` adds to a run."""

from pathlib import Path

from memling.runs.migration.step import MigrationStep, RawManifest


def _add_missing_keys(manifest: RawManifest, run_directory: Path) -> None:
    """Format 1 recorded no counts of missing or excluded responses, no language and no fit of models."""
    manifest.update(missing=None, factors=[], set_aside={}, language=None, fit=None)


def _set_predictor_intervals(manifest: RawManifest, run_directory: Path) -> None:
    if "predictors" in manifest:
        manifest["predictor_intervals"] = dict.fromkeys(manifest["predictors"], "student")


def _set_predictor_learners(manifest: RawManifest, run_directory: Path) -> None:
    """The theory behind a lexicon was not recorded, so use the name of its file."""
    if "predictors" in manifest:
        manifest["predictor_learners"] = {source: source for source in manifest["predictors"]}


_PREDICTOR_STEPS = (
    MigrationStep(kinds=("recall", "responses"), manifest=_set_predictor_intervals),
    MigrationStep(kinds=("recall", "responses"), from_format=2, manifest=_set_predictor_learners),
)


_FORMAT_1 = MigrationStep(
    kinds=("responses",),
    settings={
        "factors": [],
        "columns": {},
        "wide": None,
        "blank": "no_response",
        "notation": "chat",
        "accents": "count",
        "fillers": [],
        "by": [],
        "score": "error",
    },
    manifest=_add_missing_keys,
)
_FORMAT_2 = MigrationStep(from_format=2, kinds=("responses",), settings={"verbatim_marks": []})
_FORMAT_3 = MigrationStep(
    from_format=3,
    kinds=("responses",),
    settings={
        "participant_rows": [],
        "no_response_marks": [],
        "missing_marks": [],
        "speech": [],
        "response_key": None,
        "exclude": [],
        "covariates": [],
        "rater_top_mark": None,
        "reused_ids": "same",
        "similar_ids": "different",
        "duplicates": "keep",
        "hidden_sheets": "exclude",
    },
    changed_defaults=("accents", "blank", "fillers"),
)
STEPS = (_FORMAT_1, _FORMAT_2, _FORMAT_3, *_PREDICTOR_STEPS)
