"""The challenge's tracks, and which of them a model belongs to."""

from dataclasses import dataclass
from pathlib import Path

from memling.errors import InputError, format_suggestions
from memling.files.paths import is_run_directory
from memling.pretrain.babylm_rules import CHECKPOINT_MARKS, get_word_count_problem
from memling.pretrain.manifest import PretrainingRun

MILLION = 10**6
MAX_EPOCH_COUNT = 10


@dataclass(frozen=True)
class Track:
    max_corpus_words: float
    limits_epochs: bool
    description: str

    @property
    def max_words_seen(self) -> float:
        """The limit on words seen in training, with repetitions counted."""
        return MAX_EPOCH_COUNT * self.max_corpus_words if self.limits_epochs else float("inf")

    @property
    def checkpoints(self) -> list[str]:
        """The names of the checkpoints that a submission requires."""
        return [f"chck_{mark}M" for mark in CHECKPOINT_MARKS if mark * MILLION <= self.max_words_seen]


TRACKS = {
    "strict-small": Track(10 * MILLION, True, "up to 10M words, for at most ten epochs"),
    "strict-small-unlimited": Track(10 * MILLION, False, "up to 10M words, for any number of epochs"),
    "strict": Track(100 * MILLION, True, "up to 100M words, for at most ten epochs"),
    "strict-unlimited": Track(100 * MILLION, False, "up to 100M words, for any number of epochs"),
    "open": Track(float("inf"), False, "any amount of text"),
}
"""From the strictest to the loosest. The challenges of 2023 and 2024 had no limit on epochs."""


def find_pretraining_run(model_directory: Path) -> PretrainingRun | None:
    """Return the finished pre-training run that contains `model_directory`, if it recorded the size of its corpus."""
    if model_directory.name != "model" or not is_run_directory(model_directory.parent):
        return None
    run = PretrainingRun.load(model_directory.parent)
    return run if run.kind == PretrainingRun.KIND and run.finished and run.manifest.get("corpus_words") else None


def get_track(run: PretrainingRun | None, declared_track: str | None) -> str | None:
    """Return `declared_track` after validating it, or else the track that follows from `run`, or else None.

    The challenge states its limit as ten epochs, but counts it in words. A run on a smaller corpus can be within that
    count and still take more than ten epochs. It belongs to such a track only if that is declared.
    """
    if declared_track is not None and declared_track not in TRACKS:
        raise InputError(f"Unknown track {declared_track!r}. {format_suggestions(declared_track, TRACKS)}")
    if run is None:
        return declared_track
    if declared_track is None:
        within_ten_epochs = run.manifest["within_ten_epochs"]
        if within_ten_epochs is not False and get_word_count_problem(run):
            return None
        return next(name for name in list_eligible_tracks(run) if within_ten_epochs or not TRACKS[name].limits_epochs)
    if violations := list_violations(run, TRACKS[declared_track]):
        raise InputError(f"{run.path} exceeds the limits of the track {declared_track}. {' '.join(violations)}")
    return declared_track


def list_eligible_tracks(run: PretrainingRun) -> list[str]:
    return [name for name, track in TRACKS.items() if not list_violations(run, track)]


def list_violations(run: PretrainingRun, track: Track) -> list[str]:
    """Return a sentence for each limit of `track` that `run` exceeds."""
    corpus_words, words_seen = run.manifest["corpus_words"], run.manifest["words_seen"]
    violations = []
    if corpus_words > track.max_corpus_words:
        violations.append(f"Its corpus has {corpus_words:,} words, and the limit is {track.max_corpus_words:,}.")
    if words_seen > track.max_words_seen:
        violations.append(f"It has seen {words_seen:,} words, and the limit is {track.max_words_seen:,}.")
    return violations
