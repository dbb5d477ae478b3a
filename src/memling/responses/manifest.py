"""The typed manifest and `Run` class of `recall code`."""

from typing import NotRequired, TypedDict

from memling.files.inputs import Fingerprint
from memling.runs.manifest import Manifest
from memling.runs.run import Run


class LanguageRecord(TypedDict):
    """The language resources and rules that scoring used. Scoring version 1 recorded only the required keys."""

    code: str
    declared: bool
    function_words: str | None
    """The source of the list, "library" or "user", or None if there was none."""
    lemmas: bool
    scoring_version: NotRequired[int]
    lemminflect: NotRequired[bool]
    stemmer: NotRequired[bool]
    clitics: NotRequired[bool]
    contractions: NotRequired[bool]
    unspaced_script: NotRequired[bool]


class FitRecord(TypedDict):
    """What `--run` compared with the participants."""

    targets: int
    tested_targets: int
    groups: list[str]
    candidates: int
    runs: list[int]
    """The distinct numbers of runs in a candidate."""
    language_model: str | None


class PredictionManifest(Manifest, total=False):
    """The keys that `recall predict` adds to a recall run or a study. Each maps the name of a source to a value."""

    predictors: dict[str, list[Fingerprint]]
    predictor_intervals: dict[str, str]
    predictor_learners: dict[str, str]


class StudyManifest(PredictionManifest, total=False):
    missing: int | None
    """The number of missing response cells. Like `language`, it is None in a run of format 1."""
    excluded: int
    factors: list[str]
    set_aside: dict[str, int]
    """The number of fillers, false starts, retracings and comments that were removed before scoring."""
    language: LanguageRecord | None
    fit: FitRecord | None


class StudyRun(Run):
    KIND = "responses"
    manifest: StudyManifest
