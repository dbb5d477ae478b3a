"""The report of `recall run` and `recall test`. Its prose is in report.jinja."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from memling.errors import format_truncated_list
from memling.recall.analysis.architectures import split_by_architecture
from memling.recall.analysis.graded import STUDY_TABLES, select_last_test
from memling.recall.analysis.matching import find_unmatched_capacities
from memling.recall.figures import plot_curves, plot_error_curves, plot_validation_loss
from memling.recall.manifest import CHUNK_RUN_DIRECTORY, RecallRun
from memling.recall.settings import RecallSettings, load_stored_settings
from memling.reporting.formatting import format_count, format_list, format_mean
from memling.reporting.page import Report, Section
from memling.reporting.templates import render_text
from memling.responses import published
from memling.responses.error_report import build_error_sections
from memling.responses.prediction_report import (
    build_prediction_sections,
    format_prediction_findings,
    format_prediction_methods,
)
from memling.responses.study.report.findings import format_study_findings, format_study_methods
from memling.responses.study.report.sections import build_study_sections
from memling.responses.study.report.view import Study

ARCHITECTURE_NAMES = {"attention": "Attention LSTM", "transformer": "Transformer"}

_render_macro = partial(render_text, "recall/report.jinja")


def format_findings(run: RecallRun) -> list[str]:
    views = split_by_architecture(run)
    findings = [_add_prefix(name, text) for name, view in views.items() for text in _format_architecture_findings(view)]
    return findings + _format_unknown_findings(run) + format_prediction_findings(run)


def _add_prefix(architecture: str, text: str) -> str:
    return f"{architecture}: {text}" if architecture else text


def _format_architecture_findings(run: RecallRun) -> list[str]:
    trials, effects = run.table("trials"), run.table("effect")
    findings = [
        _render_macro("effect_finding", effect=effect, has_interval=not math.isnan(effect["low"]))
        for effect in effects.to_dict("records")
    ]
    findings.append(_format_learning_finding(trials, by_item=effects.empty))
    if effects.empty and trials.groupby("item")["condition"].nunique().max() > 1:
        findings.append(_render_macro("no_effect_finding", window=run.manifest["window"]))
    if "hearing" in run.tables:
        findings += [_render_macro("hearing_finding", row=row) for row in run.table("hearing").to_dict("records")]
    return findings + _format_score_findings(run)


def _format_learning_finding(trials: pd.DataFrame, by_item: bool) -> str:
    error = trials.groupby("epoch")["error"].mean()
    first, last = error.index[0], error.index[-1]
    rates = format_list([f"{error[epoch]:.0%} at epoch {epoch}" for epoch in sorted({first, last})])
    finding = (
        f"Sentence recall, {format_count(trials['run'].nunique(), 'model')}: error on the scored words was {rates}."
    )
    item_errors = trials[trials["epoch"] == last].groupby("item")["error"].mean()
    if by_item and item_errors.nunique() > 1:
        finding += f" At the last test, the mean over items was {format_mean(item_errors, '.0%')}."
    return finding


def _format_score_findings(run: RecallRun) -> list[str]:
    if not _has_graded_scores(run):
        return []
    study = _load_study(run)
    means = run.table("trials").groupby("epoch")[study.score].mean()
    first, last = means.index[0], means.index[-1]
    unit = "%" if study.multiplier == 100 else ""
    trajectory = format_list(
        [f"{study.format_number(means[epoch])}{unit} at epoch {epoch}" for epoch in sorted({first, last})]
    )
    sample, *effects = format_study_findings(study)
    return [f"Mean {study.scale.label} was {trajectory}. The last test was analysed as a study. {sample}", *effects]


def _format_unknown_findings(run: RecallRun) -> list[str]:
    if "unknown" not in run.tables:
        return []
    problems, sentences = run.table("unknown"), []
    for set_aside, rows in problems.groupby("set_aside"):
        opening = "Stimuli that were set aside" if set_aside else "Stimuli with a word that was heard as unknown"
        reasons = rows["problem"].str.split("; ").explode().unique()
        sentences.append(f"{opening}: {len(rows):,} ({format_truncated_list(reasons, 5)}). See unknown.csv.")
    return sentences


def _has_graded_scores(run: RecallRun) -> bool:
    """A run that was finished in format 1 has only its errors. `recall test` gives it the rest."""
    return "score_curves" in run.tables


def _load_study(run: RecallRun) -> Study:
    settings = run.manifest["settings"]
    tables = {name: run.table(name) for name in STUDY_TABLES if name in run.tables}
    tables = {name: table for name, table in tables.items() if len(table)}
    noun = "learner" if settings["by_child"] else "model"
    return Study(tables | {"trials": select_last_test(run.table("trials"))}, settings["score"], noun)


def build_sections(run: RecallRun) -> list[Section]:
    views = split_by_architecture(run)
    chunk_views = {}
    if "hearing" in run.tables:
        chunk_views = split_by_architecture(RecallRun.load(run.path / CHUNK_RUN_DIRECTORY))
    sections = [_build_comparison_section(views)] if len(views) > 1 else []
    for name, view in views.items():
        for section in _build_architecture_sections(view, chunk_views.get(name)):
            sections.append(replace(section, title=_add_prefix(name, section.title)))
    sections += build_prediction_sections(run)
    if "stimuli" in run.tables:
        sections.append(_build_counts_section(run))
    if "unknown" in run.tables:
        text = _render_macro("unknown_caption")
        sections.append(Section("Stimuli that the models cannot hear", text, tables={"": run.table("unknown")}))
    return sections


def _build_architecture_sections(run: RecallRun, chunk_run: RecallRun | None) -> list[Section]:
    return [
        _build_errors_section(run),
        *([] if chunk_run is None else [_build_hearing_section(run, chunk_run)]),
        *_build_score_sections(run),
        *build_error_sections(run, run.manifest["default_stimuli"], format_matching_note(run.table("trials"))),
        _build_candidates_section(run),
        _build_learning_section(run),
    ]


def format_matching_note(trials: pd.DataFrame) -> str:
    """Say whether the pooled tests match the paper's error rate. `build_error_sections` ends the last sentence."""
    rate = f"the paper's error rate of {published.POOL_SHARE:.0%}"
    unmatched = find_unmatched_capacities(trials, published.POOL_SHARE)
    if not unmatched:
        return f"Models are matched to {rate}"
    nearest = format_list([f"{error:.0%} with {hidden} cells" for hidden, error in unmatched.items()])
    if len(unmatched) == trials["hidden"].nunique():
        return f"No test came near {rate}: the nearest had {nearest}. The models are shown all the same"
    return f"Not every capacity had a test near {rate}: the nearest had {nearest}. The models are shown all the same"


def _build_comparison_section(views: Mapping[str, RecallRun]) -> Section:
    """The graded score of each architecture, side by side."""
    study = _load_study(next(iter(views.values())))
    trials = pd.concat([view.table("trials").assign(architecture=name) for name, view in views.items()])
    trials["mean"] = study.multiplier * trials[study.score]
    curves = trials.groupby(["hidden", "epoch", "architecture"], sort=False)[["mean"]].mean().reset_index()
    last = select_last_test(trials).pivot_table("mean", ["hidden", "condition"], "architecture", sort=False)
    text = _render_macro("architectures_caption")
    figure = plot_curves(curves.rename(columns={"architecture": "condition"}), study.axis_label)
    tables = {f"Mean {study.axis_label} at the last test": last.reset_index().rename_axis(columns=None)}
    return Section("The architectures side by side", text, figure, tables, digits=study.digits)


def _build_errors_section(run: RecallRun) -> Section:
    window, default_stimuli = run.manifest["window"], run.manifest["default_stimuli"]
    text = _render_macro("errors_caption", window=window, default_stimuli=default_stimuli)
    figure = plot_error_curves(run.table("curves"), window, published.CHILDREN if default_stimuli else {})
    return Section("Errors in repetition (Figure 2)", text, figure)


def _build_hearing_section(run: RecallRun, chunk_run: RecallRun) -> Section:
    curves = []
    for hearing, table in (("words", run.table("curves")), ("chunks", chunk_run.table("curves"))):
        curves.append(table.assign(condition=table["condition"] + f", hearing {hearing}"))
    text = _render_macro("hearing_caption", corpus=chunk_run.manifest["corpus"])
    figure = plot_error_curves(pd.concat(curves), run.manifest["window"], {})
    return Section("Hearing chunks", text, figure, {"": run.table("hearing")})


def _build_score_sections(run: RecallRun) -> list[Section]:
    if not _has_graded_scores(run):
        return []
    study = _load_study(run)
    text = _render_macro("scores_caption", axis_label=study.axis_label)
    curves = run.table("score_curves")
    curves[["mean", "low", "high"]] *= study.multiplier
    return [Section("Scores over training", text, plot_curves(curves, study.axis_label)), *build_study_sections(study)]


def _build_candidates_section(run: RecallRun) -> Section:
    choices = [f'for "{target}", {best}' for target, best in published.TABLES_2_AND_3.items()]
    text = _render_macro("candidates_caption", published_choices=choices if run.manifest["default_stimuli"] else [])
    trials = run.table("candidates").groupby(["run", "epoch", "target"], sort=False)
    grids = dict(build_candidate_grid(rows) for _, rows in trials)
    return Section("Candidate words (Tables 2 and 3)", text, tables=grids)


def build_candidate_grid(candidates: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    """Return a caption, and a table with a column of words for each position, as in Tables 2 and 3."""
    first = candidates.iloc[0]
    response = " ".join(candidates["word"][candidates["rank"] == 1]).removesuffix("</s>").strip()
    cells = candidates.assign(cell=candidates["word"] + candidates["probability"].map(" {:.2f}".format))
    grid = cells.pivot(index="rank", columns="position", values="cell").add_prefix("position ")
    caption = f'{first["run"]} at epoch {first["epoch"]} hears "{first["target"]}" and says "{response}".'
    return caption, grid.rename_axis(columns=None)


def _build_learning_section(run: RecallRun) -> Section:
    learning, validation = run.table("learning"), run.manifest["settings"]["validation"]
    has_loss = learning["validation_loss"].notna().any()
    text = _render_macro("learning_caption", corpus=run.manifest["corpus"], validation=validation, has_loss=has_loss)
    return Section("Learning curves", text, plot_validation_loss(learning) if has_loss else None)


def _build_counts_section(run: RecallRun) -> Section:
    stimuli = run.table("stimuli")
    is_matched = stimuli.groupby("item")["controls_matched"].all()
    text = _render_macro(
        "counts_caption",
        matched_count=is_matched.sum(),
        item_count=len(is_matched),
        default_stimuli=run.manifest["default_stimuli"],
    )
    columns = ["condition", "target", *stimuli.filter(regex="^status$|_count$"), "flags"]
    return Section("The stimuli in this corpus", text, tables={"": stimuli[columns]})


def format_methods(run: RecallRun) -> str:
    settings = load_stored_settings(run.manifest)
    first_view = next(iter(split_by_architecture(run).values()))
    text = _render_macro(
        "methods",
        manifest=run.manifest,
        settings=settings,
        models=_format_architectures(settings),
        children=format_truncated_list(dict.fromkeys(spec.child for spec in settings.model_specs)),
        tested_epochs=format_truncated_list(map(str, sorted(run.table("curves")["epoch"].unique())), 20),
        study_methods=format_study_methods(_load_study(first_view)) if _has_graded_scores(run) else None,
    )
    return text + format_prediction_methods(run)


def _format_architectures(settings: RecallSettings) -> str:
    names = [str(architecture) for architecture in settings.architectures.values()]
    if len(names) > 1:
        return f"Encoder-decoders of {len(names)} architectures ({format_list(names)}), each analysed apart"
    if ":" in names[0]:
        return f"Encoder-decoders of the class {names[0]}"
    return f"{ARCHITECTURE_NAMES.get(names[0], names[0].upper())} encoder-decoders"


def select_settings(run: RecallRun) -> dict[str, Any]:
    settings = dict(run.manifest["settings"])
    if settings["input_order"] != "age":
        del settings["age_epochs"]
    if settings["backend"] == "plain":
        del settings["precision"]
    return settings


REPORT = Report(
    RecallRun, "Sentence recall", format_findings, build_sections, format_methods, select_settings=select_settings
)
