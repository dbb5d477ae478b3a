"""The report of `pretrain`. Its prose is in report.jinja."""

import math
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from memling.lexicon.lexicon import Lexicon
from memling.lexicon.report import build_memory_sections, format_memory_methods
from memling.lexicon.settings import select_memory_settings
from memling.pretrain.babylm_rules import get_word_count_problem, has_undercounted_views
from memling.pretrain.curves import assign_curve_points
from memling.pretrain.manifest import PretrainingRun
from memling.pretrain.settings import PretrainSettings, TokenizerSettings
from memling.reporting.figures import COLOURS, create_panels
from memling.reporting.formatting import format_count, format_interval, format_mean
from memling.reporting.page import Report, Section
from memling.reporting.templates import render_text
from memling.runs.classes import get_class_name
from memling.runs.run import Run

render_macro = partial(render_text, "pretrain/report.jinja")


def get_settings(run: Run) -> PretrainSettings:
    """Return the run's stored settings without validation, since a new run might refuse them."""
    return PretrainSettings.model_construct(**run.manifest["settings"])


def format_findings(run: PretrainingRun) -> list[str]:
    manifest, steps = run.manifest, run.table("training")
    result = render_macro(
        "result",
        settings=get_settings(run),
        manifest=manifest,
        loss=_format_final_loss(run, steps),
        token_count=steps["tokens_seen"].iloc[-1],
        step_count=len(steps),
    )
    # An undercount that exceeds the limit proves that the true count does too.
    problem = None if manifest["within_ten_epochs"] is False else get_word_count_problem(run)
    return [result, problem or render_macro("epoch_limit", manifest=manifest)]


def _format_final_loss(run: PretrainingRun, steps: pd.DataFrame) -> str:
    validation = run.manifest["validation"]
    if not validation:
        return format_training_loss(steps)
    text = f"a validation loss of {validation['loss']:.2f}"
    return text if validation["low"] is None else f"{text} ({format_interval(validation, '.2f')})"


def format_training_loss(steps: pd.DataFrame) -> str:
    """Format the mean loss in the last tenth of the last stage, with an interval that treats steps as independent."""
    last_stage = steps[steps["stage"] == steps["stage"].max()]
    last_steps = last_stage.tail(math.ceil(len(last_stage) / 10))
    loss = format_mean(last_steps["loss"], ".2f")
    return f"a training loss of {loss} over its last {format_count(len(last_steps), 'step')}"


def build_sections(run: PretrainingRun) -> list[Section]:
    settings, stages = get_settings(run), run.table("stages")
    stages_caption = render_macro("stages_caption", settings=settings, manifest=run.manifest)
    sections = [
        Section("Learning curve", render_macro("curve_caption", settings=settings), _plot_loss(run.table("training"))),
        Section("Stages", stages_caption, tables={"": stages.drop(columns="rows")}),
    ]
    if settings.shaping != "off":
        directory = run.path / "lexicons"
        lexicons = {f"Stage {number}": Lexicon.load(directory / f"stage-{number}.json") for number in stages["stage"]}
        sections += build_memory_sections(run, lexicons)
        caption = render_macro("shaping_caption", settings=settings)
        sections.append(Section("Shaped text", caption, tables={"": run.table("examples")}))
    return sections


def _plot_loss(steps: pd.DataFrame) -> Figure:
    figure, (axes,) = create_panels(1, 3.2)
    for (stage, stage_steps), color in zip(steps.groupby("stage"), cycle(COLOURS)):
        means = stage_steps.groupby(assign_curve_points(stage_steps)).mean()
        axes.plot(means["step"], means["loss"], ".-", markersize=3, color=color, label=f"stage {stage}")
    validated = steps.dropna(subset="validation_loss")
    if len(validated):
        axes.plot(validated["step"], validated["validation_loss"], "kx", label="held-out lines")
    axes.set(xlabel="step", ylabel="loss of a predicted token (nats)")
    figure.legend(frameon=False, loc="outside upper center", ncols=5)
    return figure


def format_methods(run: PretrainingRun) -> str:
    manifest, settings = run.manifest, get_settings(run)
    sentences = [render_macro("corpus_methods", settings=settings, manifest=manifest), *manifest["corpus_notes"]]
    if settings.shaping != "off":
        sentences.append(render_macro("shaping_methods", settings=settings))
    if settings.uses_lexicon:
        sentences.append(format_memory_methods(settings))
    is_undercounted = has_undercounted_views(manifest)
    sentences += [
        format_model_methods(settings),
        format_tokenizer_methods(settings),
        render_macro("word_count_methods", settings=settings, manifest=manifest, is_undercounted=is_undercounted),
    ]
    return " ".join(sentences)


def format_model_methods(settings: PretrainSettings) -> str:
    early_lengths = [
        f"{length} tokens until {until:.0%}"
        for length, until in zip(settings.early_lengths, settings.early_until, strict=True)
        if length < settings.row_tokens
    ]
    return render_macro(
        "model_methods",
        settings=settings,
        config_name=Path(settings.transformers_config or "").name,
        objective=get_class_name(settings.objective),
        early_lengths=early_lengths,
    )


def format_tokenizer_methods(settings: TokenizerSettings) -> str:
    is_staged = settings.curriculum and settings.staged_vocabulary
    sizes = settings.stage_vocabulary_sizes if is_staged else settings.stage_vocabulary_sizes[-1:]
    distinct_sizes = [f"{size:,}" for size in dict.fromkeys(sizes)]
    return render_macro("tokenizer_methods", settings=settings, is_staged=is_staged, sizes=distinct_sizes)


def select_settings(run: PretrainingRun) -> dict[str, Any]:
    """Return the stored settings without those that the others made ineffective. A user's objective may read any."""
    settings = get_settings(run)
    conditions = {
        "staged_vocabulary": settings.curriculum and not settings.tokenizer_path,
        "vocabulary_size": not settings.tokenizer_path,
        "vocabulary_sizes": not settings.tokenizer_path and not settings.vocabulary_size,
        "multiword_tokens": settings.tokenizer == "lexicon",
        "shaped_share cuts save_text view_words": settings.shaping != "off",
        "document_break document_heading early_lengths early_until": settings.context == "passage",
        "architecture layers width heads dropout": not settings.transformers_config,
        "trust_remote_code": bool(settings.transformers_config),
        "causal_share": settings.objective not in ("masked", "causal"),
        "mask_rate final_mask_rate masking": settings.objective != "causal",
        "epochs": settings.steps is None and settings.words is None,
        "muon_learning_rate": settings.optimiser == "muon",
        "validation": settings.validation_file is None,
    }
    unused_keys = {key for keys, applies in conditions.items() if not applies for key in keys.split()}
    values = select_memory_settings(run.manifest["settings"], has_lexicon=settings.uses_lexicon)
    return {key: value for key, value in values.items() if key not in unused_keys}


REPORT = Report(
    PretrainingRun, "Pre-training", format_findings, build_sections, format_methods, select_settings=select_settings
)
