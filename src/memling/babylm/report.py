"""The report of `submit`. The scores are in its parts: the final model's evaluation, and that of its checkpoints."""

from functools import partial
from typing import Any

import pandas as pd

from memling.babylm.manifest import SubmissionRun
from memling.evaluate.challenge.protocol_2026 import REQUIRED_TOKEN_COUNT
from memling.evaluate.challenge.tracks import MAX_EPOCH_COUNT, TRACKS
from memling.evaluate.checkpoints.report import REPORT as CHECKPOINTS_REPORT
from memling.evaluate.manifest import TaskRun
from memling.evaluate.report import REPORT as EVALUATE_REPORT
from memling.evaluate.report import select_settings as select_task_settings
from memling.reporting.page import Report, Section
from memling.reporting.templates import render_text

NOT_RECORDED = "not recorded"

_render = partial(render_text, "babylm/report.jinja")


def format_findings(run: SubmissionRun) -> list[str]:
    return [_render("finding", manifest=run.manifest, max_epoch_count=MAX_EPOCH_COUNT), *run.manifest["shortfalls"]]


def build_sections(run: SubmissionRun) -> list[Section]:
    manifest, track = run.manifest, TRACKS[run.manifest["track"]]
    corpus_words, words_seen = manifest["corpus_words"], manifest["words_seen"]
    corpus_cell, seen_cell, epoch_cell = NOT_RECORDED, NOT_RECORDED, NOT_RECORDED
    if corpus_words:
        corpus_cell, seen_cell, epoch_cell = f"{corpus_words:,}", f"{words_seen:,}", f"{words_seen / corpus_words:.2f}"
    rules = [
        ("words in the corpus", f"at most {track.max_corpus_words:,}", corpus_cell),
        ("words seen", f"at most {track.max_words_seen:,}", seen_cell),
        ("epochs", f"at most {MAX_EPOCH_COUNT}", epoch_cell),
        ("checkpoints", str(len(track.checkpoints)), str(len(manifest["checkpoints"]))),
        ("tokens that the model takes", f"at least {REQUIRED_TOKEN_COUNT}", f"{manifest['max_tokens']:,}"),
    ]
    table = pd.DataFrame(rules, columns=["rule", "track", "this_entry"])
    return [Section("Rules", _render("rules_caption"), tables={"": table})]


def format_methods(run: SubmissionRun) -> str:
    return _render("methods", manifest=run.manifest, description=TRACKS[run.manifest["track"]].description)


def select_settings(run: SubmissionRun) -> dict[str, Any]:
    """Return the settings that apply to either part."""
    keys = {key for part in run.parts for key in select_task_settings(TaskRun.load(part.path))}
    return {key: value for key, value in run.manifest["settings"].items() if key in keys}


REPORT = Report(
    SubmissionRun,
    "BabyLM 2026 entry",
    format_findings,
    build_sections,
    format_methods,
    select_settings=select_settings,
    part_reports=[EVALUATE_REPORT, CHECKPOINTS_REPORT],
)
