"""memling corpus, memling fetch"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from memling.cli.options import Corpus, Overrides, add_settings_options
from memling.cli.output import print_csv, print_lines
lazy from memling.corpus.datasets import DATASETS
lazy from memling.corpus.downloads import fetch
lazy from memling.corpus.job import corpus_stats, corpus_table, count_phrases, export_corpus
lazy from memling.corpus.settings import CorpusSettings
lazy from memling.corpus.summary import CorpusStats
lazy from memling.files.sentences import read_sentences

app = typer.Typer(no_args_is_help=True, help="Describe, export or count a corpus.")


@app.command("stats")
@add_settings_options(lambda: CorpusSettings)
def run_stats_command(
    corpus: Corpus, overrides: Overrides, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False
) -> None:
    """Give a corpus's size, speakers, children and ages, and what is left out and why."""
    summary = corpus_stats(corpus, **overrides)
    if as_json:
        print(json.dumps(asdict(summary), indent=1, ensure_ascii=False))
    else:
        _print_summary(summary)


def _print_summary(summary: CorpusStats) -> None:
    for name in ("files", "lines", "utterances", "words", "types"):
        print(f"{name:<12}{getattr(summary, name):>12,}")
    print(f"{'mean length':<12}{summary.mean_length:>12.2f}")
    if summary.ages:
        print("child's age  {min} to {max} months, median {median}".format(**summary.ages))
    if summary.languages:
        print("languages   ", ", ".join(f"{name} {count:,}" for name, count in summary.languages.items()))
    if summary.speakers:
        print(f"\n{'role':<18}{'lines':>10}{'kept':>10}  codes")
        for speaker in summary.speakers:
            print("{role:<18}{lines:>10,}{kept:>10,}  {codes:.60}".format(**speaker))
    if summary.children:
        print(f"\n{'child':<18}{'utterances':>10}{'words':>10}  months")
        for child in summary.children:
            ages = "" if child["min_age"] is None else "  {min_age} to {max_age}".format(**child)
            print("{child:<18}{utterances:>10,}{words:>10,}".format(**child) + ages)
    print("\nleft out" + ("" if summary.left_out or summary.passed_over or summary.copies else ": nothing"))
    for reason, count in summary.left_out.items():
        print(f"{count:>12,}  {reason}")
    if summary.passed_over:
        print(f"{len(summary.passed_over):>12,}  files of other kinds")
    if summary.copies:
        print(f"{len(summary.copies):>12,}  files that are copies of others")


@app.command("export")
@add_settings_options(lambda: CorpusSettings)
def run_export_command(
    corpus: Corpus,
    overrides: Overrides,
    table: Annotated[bool, typer.Option("--table", help="Print CSV that keeps the child, age and speaker.")] = False,
) -> None:
    """Print a corpus as plain text, one utterance a line, or as a table."""
    if table:
        print_csv(corpus_table(corpus, **overrides))
    else:
        print_lines(export_corpus(corpus, **overrides))


@app.command("count")
@add_settings_options(lambda: CorpusSettings)
def run_count_command(
    corpus: Corpus,
    overrides: Overrides,
    phrase: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="A phrase to count; <s> and </s> mark the edges. May be repeated."),
    ] = None,
    phrases: Annotated[Path | None, typer.Option(metavar="FILE", help="Phrases to count, one a line.")] = None,
    length: Annotated[int | None, typer.Option(metavar="N", help="List the phrases of N words instead.")] = None,
    top: Annotated[int | None, typer.Option(metavar="N", help="List only the N commonest.")] = None,
) -> None:
    """Count phrases of any length, as CSV."""
    requested_phrases = list(phrase or [])
    if phrases:
        settings = {key: value for key, value in overrides.items() if key != "config"}
        encoding = CorpusSettings.resolve(None, overrides.get("config"), settings).encoding
        requested_phrases += read_sentences(phrases, encoding).values()
    print_csv(count_phrases(corpus, requested_phrases or None, length=length, top=top, **overrides))


def run_fetch_command(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Leave out to list the sets.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIRECTORY", help="[default: data/NAME]")] = None,
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="Another address for the same zip.")] = None,
) -> None:
    """List the public data sets, or download one."""
    if name is not None:
        print(f"{name} is in {fetch(name, out, url=url)}")
    for key in [name] if name else DATASETS:
        dataset = DATASETS[key]
        print(f"{key}: {dataset.content}\n    Licence: {dataset.licence}\n    Cite: {dataset.citation}")
