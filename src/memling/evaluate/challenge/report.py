"""The parts of an evaluation's report on the BabyLM challenge: its track, overall score and published models."""

import pandas as pd

from memling.evaluate.challenge.protocol_2026 import ACQUISITION, COMPONENTS
from memling.evaluate.challenge.references import has_other_metrics, list_tracks_with_scores
from memling.evaluate.challenge.tracks import TRACKS
from memling.evaluate.manifest import EvaluationRun, TaskRun
from memling.reporting.formatting import format_list
from memling.reporting.page import Section

KINDS = {"masked": "a masked model", "causal": "a causal model", "mntp": "a masked next-token model"}
TITLES = {name: suite.title for name, suite in COMPONENTS.items()} | {
    "nlp": "NLP (the first seven)",
    "human_likeness": "Human-likeness (the last two)",
    "overall": "Overall",
}
PUBLISHED_CAPTION = "Published means on the same tasks"


def format_model_findings(run: TaskRun) -> list[str]:
    model, kind = run.manifest.get("model"), run.manifest.get("model_kind")
    return [f"The model is {model}, scored as {KINDS[kind]}."] if model and kind else []


def format_missing_component_findings(run: EvaluationRun) -> list[str]:
    """Name the missing components, if the run has some but not all."""
    scores = _get_component_scores(run)
    missing = [TITLES[name] for name in COMPONENTS if name not in scores]
    if not scores or not missing:
        return []
    text = f"The overall score of BabyLM 2026 needs all nine components, and this run lacks {format_list(missing)}."
    if ACQUISITION not in scores:
        text += " Age of acquisition needs every checkpoint, so the overall score comes from `memling submit`."
    return [text]


def format_overall_findings(run: EvaluationRun) -> list[str]:
    scores = _get_component_scores(run)
    if "overall" not in scores:
        return []
    text = (
        f"The overall score of BabyLM 2026 is {scores['overall']:.2f} "
        f"(NLP {scores['nlp']:.2f}, human-likeness {scores['human_likeness']:.2f})."
    )
    if "overall" not in run.manifest["whole_suites"]:
        text += " Without the official files whole, it is not comparable with published scores."
    return [text]


def build_overall_sections(run: EvaluationRun) -> list[Section]:
    """Return a section with the components' scores, if there are at least two."""
    if "overall" not in run.tables:
        return []
    scores = run.table("overall")
    if scores["score"].count() < 2:
        return []
    tables = {"": scores.assign(component=scores["component"].map(TITLES))} | build_published_tables(run, "overall")
    text = (
        "The overall score is the plain mean of nine components, with age of acquisition as 100 times its correlation. "
        f"{describe_track(run, 'overall')}"
    )
    return [Section("BabyLM 2026", text, tables=tables, digits=2)]


def build_published_tables(run: EvaluationRun, suite: str) -> dict[str, pd.DataFrame]:
    published = run.table("published")
    published = published[published["suite"] == suite]
    return {format_published_caption(published): published.drop(columns="suite")} if len(published) else {}


def format_published_caption(published: pd.DataFrame) -> str:
    if any(has_other_metrics(suite) for suite in published["suite"]):
        return f"{PUBLISHED_CAPTION}. They count CoLA's accuracy, so they do not compare with a mean that has its MCC"
    return PUBLISHED_CAPTION


def describe_track(run: EvaluationRun, suite: str) -> str:
    """Say which published models are shown for a complete `suite`, or why none is."""
    track, tracks_with_scores = run.manifest.get("track"), list_tracks_with_scores(suite)
    if suite not in run.manifest.get("whole_suites", ()) or not tracks_with_scores:
        return ""
    if track is not None and track in tracks_with_scores:
        return f"The published models are those of the same track, {track}: {TRACKS[track].description}."
    track_text = f"The model's track is {track}" if track else "The model's track is unknown"
    tracks = format_list(tracks_with_scores)
    return f"{track_text}, and memling has published scores for {tracks}. `--track` declares a model's track."


def _get_component_scores(run: EvaluationRun) -> dict[str, float]:
    """Return the scores of the components and means that have one."""
    if "overall" not in run.tables:
        return {}
    scores = run.table("overall").dropna()
    return dict(zip(scores["component"], scores["score"], strict=True))
