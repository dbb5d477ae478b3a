"""memling lexicon"""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from memling.cli.options import Corpus, OptionalOut, Out, Overrides, Seed, add_settings_options
from memling.cli.output import print_findings, print_lines, print_table
lazy from memling.lexicon.evaluation.job import choose_words, generate_language, score_production, score_segmentation
lazy from memling.lexicon.evaluation.settings import ChoiceSettings, LanguageSettings, ProductionSettings
lazy from memling.lexicon.job import learn_lexicon, shape_corpus, trace_lexicon
lazy from memling.lexicon.settings import LexiconSettings, SegmentationSettings, ShapingSettings

app = typer.Typer(no_args_is_help=True, help="Learn a memory lexicon, test it, or shape text with it.")
Preset = Annotated[
    str,
    typer.Option(metavar="NAME", help="paper, parser, best, unigram, words, forward_tp, backward_tp, puddle or cbl."),
]
InputSpeakers = Annotated[str | None, typer.Option(metavar="WHO", help="all, or roles or codes.  [default: all]")]


@app.command("learn")
@add_settings_options(lambda: LexiconSettings, seed=Seed)
def run_learn_command(
    corpus: Corpus,
    out: Annotated[Path, typer.Option(metavar="FILE.json", help="Where to save the lexicon.")],
    overrides: Overrides,
    preset: Preset = "paper",
) -> None:
    """Learn a lexicon by activation and forgetting."""
    lexicon = learn_lexicon(corpus, out, preset=preset, **overrides)
    print(f"{len(lexicon):,} percepts in {out}")


@app.command("shape")
@add_settings_options(lambda: ShapingSettings)
def run_shape_command(
    lexicon: Annotated[Path, typer.Argument(metavar="FILE.json", help="A lexicon, or a run that learned one.")],
    corpus: Corpus,
    overrides: Overrides,
    view: Annotated[Literal["coarse", "fine"], typer.Option(help="Longest percepts, or their parts.")] = "coarse",
) -> None:
    """Print a corpus as the lexicon perceives it, line for line."""
    print_lines(shape_corpus(lexicon, corpus, view, **overrides))


@app.command("trace")
@add_settings_options(lambda: LexiconSettings, seed=Seed)
def run_trace_command(
    corpus: Corpus,
    out: Out,
    overrides: Overrides,
    percept: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="A percept to follow. May be repeated.")
    ] = None,
    preset: Preset = "paper",
) -> None:
    """Report a lexicon's growth, and percepts' activation over time."""
    print_findings(trace_lexicon(corpus, out, percept, preset=preset, **overrides).path)


@app.command("test")
@add_settings_options(lambda: SegmentationSettings, seed=Seed)
def run_test_command(
    gold: Annotated[list[Path], typer.Argument(metavar="GOLD_CORPUS...", help="Text with its word boundaries.")],
    overrides: Overrides,
    out: OptionalOut = None,
    preset: Preset = "paper",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Score a memory theory on word segmentation, beside random cuts."""
    scores = score_segmentation(gold, out, preset=preset, **overrides)
    if as_json:
        memory, baseline = (row.dropna().to_dict() for _, row in scores.iterrows())
        print(json.dumps(memory | {"random": baseline}, indent=1))
        return
    print_table(scores.dropna(axis=1).T.rename_axis(index="measure", columns=None).reset_index())
    if out is not None:
        print_findings(out)


@app.command("generate")
@add_settings_options(lambda: LanguageSettings, selects_utterances=False, seed=Seed)
def run_generate_command(
    words: Annotated[Path, typer.Argument(metavar="WORDS", help="A word on each line, as in: pa bi ku.")],
    out: Annotated[Path, typer.Option(metavar="DIRECTORY", help="Where to write the streams and the choices.")],
    overrides: Overrides,
) -> None:
    """Make an artificial language: streams, and pairs of words, part-words and phantom words."""
    language = generate_language(words, out, **overrides)
    kinds = language.items.groupby("kind", sort=False)["frequency"]
    print_table(kinds.agg(items="size", mean_frequency="mean").reset_index())
    print(f"Streams: {out / 'streams'}", f"Choices: {out / 'choices.csv'}", sep="\n")


@app.command("choose")
@add_settings_options(lambda: ChoiceSettings, selects_utterances=False, seed=Seed)
def run_choose_command(
    stream: Annotated[
        list[Path], typer.Argument(metavar="STREAM...", help="Files of syllables, or directories of them.")
    ],
    choices: Annotated[Path, typer.Option(metavar="FILE", help="A table of target, foil and perhaps condition.")],
    overrides: Overrides,
    out: OptionalOut = None,
    preset: Preset = "paper",
) -> None:
    """Test a learner by forced choice after a stream, with seeds as participants."""
    print_table(choose_words(stream, choices, out, preset=preset, **overrides).reset_index())
    if out is not None:
        print_findings(out)


@app.command("produce")
@add_settings_options(lambda: ProductionSettings, seed=Seed, speakers=InputSpeakers)
def run_produce_command(
    corpus: Corpus, overrides: Overrides, out: OptionalOut = None, preset: Preset = "paper"
) -> None:
    """Test a learner on putting children's own utterances back in order."""
    print_table(score_production(corpus, out, preset=preset, **overrides).reset_index())
    if out is not None:
        print_findings(out)
