"""The public functions that learn a lexicon, trace its growth, and shape text with it."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from memling.corpus.lines import iter_blocks
from memling.corpus.reading import read_corpus
from memling.errors import InputError
from memling.files.inputs import CorpusArg
from memling.files.paths import PathArg
from memling.lexicon.history import build_history_tables, check_traced_percepts, select_notable_percepts
from memling.lexicon.learning import LexiconLearner, build_stages, check_replaceable, learn_final_lexicon
from memling.lexicon.lexicon import LEXICON_FILE, Lexicon, LexiconArg, as_lexicon
from memling.lexicon.manifest import LexiconRun
from memling.lexicon.memories import compute_memory_fingerprints
from memling.lexicon.settings import LexiconSettings, ShapingSettings
from memling.lexicon.shaping import View
from memling.runs.arguments import check_argument_types
from memling.runs.job import Job, resolve_settings, run_job
from memling.runs.manifest import Manifest
from memling.runs.run import Run
lazy from memling.lexicon.report import REPORT


@check_argument_types
def learn_lexicon(
    corpus: CorpusArg,
    out: PathArg | None = None,
    *,
    preset: str | None = None,
    config: PathArg | None = None,
    **overrides: Any,
) -> Lexicon:
    """Learn a lexicon through the stages of a corpus, as pre-training does, and return the last.

    Args:
        corpus: Files, directories or archives of plain text, CHAT or childes-db tables; a DataFrame; or the utterances.
        out: A JSON file to save it in. A file with other content is never overwritten.
        preset: "paper" (the default), "parser", "best", "unigram", "words", "forward_tp", "backward_tp",
            "puddle" or "cbl".
        config: A TOML file of settings.
        overrides: Single settings, such as `forgetting=0.0001` or `memory=MyClass`.
    """
    settings = LexiconSettings.resolve(preset, config, overrides)
    text = read_corpus(corpus, settings)
    if out is not None:
        check_replaceable(Path(out), settings, text.fingerprints)
    lexicon = learn_final_lexicon(build_stages(text, settings), settings, text.fingerprints)
    if out is not None:
        if not Path(out).exists():
            lexicon.save(out)
        elif Lexicon.load(out).activations != lexicon.activations:
            raise InputError(f"{out} exists, and its percepts differ from those just learned. Choose another --out.")
    return lexicon


@check_argument_types
def trace_lexicon(
    corpus: CorpusArg,
    out: PathArg,
    percepts: str | Iterable[str] | None = None,
    *,
    preset: str | None = None,
    config: PathArg | None = None,
    **overrides: Any,
) -> Run:
    """Learn a lexicon as `learn_lexicon` does, into a run with the tables `growth` and `activations`.

    Args:
        corpus: Files, directories or archives of plain text, CHAT or childes-db tables; a DataFrame; or the utterances.
        out: The run directory. A later call with further percepts adds them to it.
        percepts: The percepts to trace, including their spaces. By default, the most active.
        preset: As for `learn_lexicon`.
        config: A TOML file of settings.
        overrides: Single settings, such as `curve="power"`.
    """
    settings = resolve_settings(LexiconSettings, preset, config, overrides, out)
    traced_percepts = [percepts] if isinstance(percepts, str) else list(() if percepts is None else percepts)
    return run_job(TraceJob(corpus, traced_percepts, settings), out)


@check_argument_types
def shape_corpus(
    lexicon: LexiconArg,
    corpus: CorpusArg,
    view: View = "coarse",
    *,
    config: PathArg | None = None,
    **overrides: Any,
) -> Iterator[str]:
    """Yield each line of a corpus segmented by a lexicon, blank lines included.

    Args:
        lexicon: A `Lexicon`, its file, or a run that learned one.
        corpus: As for `learn_lexicon`.
        view: "coarse" cuts after each longest percept, and "fine" also splits those percepts.
        config: A TOML file of settings.
        overrides: Single settings, such as `speakers="all"`.
    """
    lexicon = as_lexicon(lexicon)
    settings = ShapingSettings.resolve(None, config, overrides)
    text = read_corpus(corpus, settings, keep_blank=True)
    for block in iter_blocks(text.lines):
        yield from lexicon.shape_lines(block, view, backend=settings.backend).to_pylist()


class TraceJob(Job[LexiconRun]):
    """Writes a lexicon and its history, or adds `percepts` to the history of a finished run."""

    run_class = LexiconRun
    settings: LexiconSettings

    def __init__(self, corpus: CorpusArg, percepts: list[str], settings: LexiconSettings) -> None:
        check_traced_percepts(percepts)
        memory_inputs = compute_memory_fingerprints(settings)
        self.percepts = percepts
        self.settings = settings
        self.corpus = read_corpus(corpus, settings)
        self.inputs = [*self.corpus.fingerprints, *memory_inputs]
        self.stages = build_stages(self.corpus, settings)
        # Learning here makes an error in a user's memory class occur before the run directory is created.
        self.lexicon = learn_final_lexicon(self.stages, settings, self.corpus.fingerprints)

    def has_work(self, run: LexiconRun) -> bool:
        return not run.finished or not set(self.percepts) <= set(run.table("activations")["percept"])

    def execute(self, run: LexiconRun) -> None:
        if run.finished:
            percepts = [*run.table("activations")["percept"].unique(), *self.percepts]
        else:
            self.lexicon.save(run.path / LEXICON_FILE)
            percepts = self.percepts or select_notable_percepts(self.lexicon)
        create_learner = partial(LexiconLearner, self.stages, self.settings)
        run.write_tables(build_history_tables(create_learner, list(dict.fromkeys(percepts))))

    def finalize(self, run: LexiconRun) -> None:
        run.finish(Manifest(device="CPU", left_out=self.corpus.left_out, corpus_notes=self.corpus.notes))

    def write_report(self, run: LexiconRun) -> None:
        REPORT.write(run)
