"""The public functions and jobs that test a learner: word segmentation, forced choice and production."""

import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from memling.corpus.lines import as_lines
from memling.corpus.reading import Corpus, CorpusFile, read_corpus
from memling.files.inputs import CorpusArg, SentencesArg, TableArg, compute_fingerprint
from memling.files.paths import PathArg
from memling.files.sentences import read_word_list
from memling.files.tables import read_parquet
from memling.files.writing import write_atomically
from memling.lexicon.evaluation.artificial_language import ArtificialLanguage, build_language
from memling.lexicon.evaluation.children import split_by_child
from memling.lexicon.evaluation.choice import build_choice_tables, build_streams, compute_familiarities, read_choices
from memling.lexicon.evaluation.manifest import (
    ChoiceRun,
    ProductionRun,
    SegmentationManifest,
    SegmentationRun,
    TextManifest,
    compute_text_checksum,
)
from memling.lexicon.evaluation.notation import Notation
from memling.lexicon.evaluation.production import build_production_tables, score_attempts
from memling.lexicon.evaluation.segmentation import GoldCorpus, evaluate_segmentation
from memling.lexicon.evaluation.settings import ChoiceSettings, LanguageSettings, ProductionSettings
from memling.lexicon.history import build_history_tables, select_notable_percepts
from memling.lexicon.learning import list_distinct_seeds
from memling.lexicon.lexicon import LEXICON_FILE
from memling.lexicon.memories import compute_memory_fingerprints
from memling.lexicon.primitives import create_alphabet
from memling.lexicon.settings import SegmentationSettings
from memling.runs.arguments import check_argument_types
from memling.runs.job import Job, resolve_settings, run_job
from memling.runs.manifest import Manifest
from memling.runs.progress import track_progress
from memling.runs.results import attach_run
from memling.runs.run import Run
lazy from memling.lexicon.evaluation.report import CHOICE_REPORT, PRODUCTION_REPORT, SEGMENTATION_REPORT

CHECKPOINT_INTERVAL_SECONDS = 2.0


@check_argument_types
def score_segmentation(
    gold: CorpusArg,
    out: PathArg | None = None,
    *,
    preset: str | None = None,
    config: PathArg | None = None,
    **overrides: Any,
) -> pd.DataFrame:
    """Hide a corpus's word boundaries, learn from it, segment it, and score that beside random cuts.

    Args:
        gold: An utterance a line, with spaces between words, or between symbols with `;eword` after each word.
            Other notations are declared with `word_separator` and `phone_separator`.
        out: A run directory, for a report and `compare`. With `save_text=True` it also has the segmented text.
        preset: As for `learn_lexicon`.
        config: A TOML file of settings.
        overrides: Single settings, such as `interference=0.001`.

    Returns:
        The rows `memory` and `random`, with token, boundary and lexicon precision, recall and F, from 0 to 100.
        Its attribute `run` is the `Run` in `out`, or None.
    """
    settings = resolve_settings(SegmentationSettings, preset, config, overrides, out)
    return _run_test(SegmentationJob(gold, settings), out, "segmenter")


@check_argument_types
def generate_language(
    words: SentencesArg, out: PathArg | None = None, *, config: PathArg | None = None, **overrides: Any
) -> ArtificialLanguage:
    """Make streams of an artificial language, and pairs of its words, part-words and phantom words.

    Args:
        words: A file with a word on each line, or the words themselves, with spaces between their syllables.
        out: A directory for `streams/`, `choices.csv` and `items.csv`. No file with other content is replaced.
        config: A TOML file of settings.
        overrides: Single settings, such as `repetitions=100` or `utterance_lengths=[2, 3, 4]`.

    Returns:
        The `streams`, and the tables `items` and `choices`.
    """
    settings = LanguageSettings.resolve(None, config, overrides)
    language = build_language(read_word_list(words, settings.encoding), settings)
    if out is not None:
        language.write(Path(out))
    return language


@check_argument_types
def choose_words(
    stream: CorpusArg | Mapping[str, Iterable[str]],
    choices: TableArg,
    out: PathArg | None = None,
    *,
    preset: str | None = None,
    config: PathArg | None = None,
    **overrides: Any,
) -> pd.DataFrame:
    """Train a learner on a stream, and let it choose the more familiar item of each pair. Each seed is a participant.

    Args:
        stream: Files with spaces or line breaks between their syllables, each with its own participants; the
            `streams` from `generate_language`; or the utterances of one stream.
        choices: A table with the columns `target` and `foil`, and perhaps `condition`.
        out: A run directory, for a report, every trial and `compare`.
        preset: As for `learn_lexicon`.
        config: A TOML file of settings.
        overrides: Single settings, such as `seeds=40` or `memory=MyClass`.

    Returns:
        A row for each condition, with the percentage of choices of the target and its 95% interval.
        Its attribute `run` is the `Run` in `out`, or None.
    """
    settings = resolve_settings(ChoiceSettings, preset, config, overrides, out)
    return _run_test(ChoiceJob(stream, choices, settings), out, "condition")


@check_argument_types
def score_production(
    corpus: CorpusArg,
    out: PathArg | None = None,
    *,
    preset: str | None = None,
    config: PathArg | None = None,
    **overrides: Any,
) -> pd.DataFrame:
    """Train a learner on each child's transcripts by age, and test it on reordering the child's own utterances.

    Args:
        corpus: CHAT transcripts or childes-db tables, or a DataFrame with `child`, `age_months`, `speaker` and `text`.
        out: A run directory, for a report, every attempt and `compare`.
        preset: As for `learn_lexicon`. "cbl" is the Chunk-Based Learner.
        config: A TOML file of settings.
        overrides: Single settings, such as `child="Anne"` or `memory=MyClass`.

    Returns:
        The percentage of utterances that are ordered correctly, with its 95% interval, in the rows `memory`,
        `units_shuffled`, `single_words` and `chance`. Its attribute `run` is the `Run` in `out`, or None.
    """
    settings = resolve_settings(ProductionSettings, preset, config, overrides, out)
    return _run_test(ProductionJob(corpus, settings), out, "producer")


def _run_test(job: LearnerTestJob[Any], output_directory: PathArg | None, index_column: str) -> pd.DataFrame:
    """Return the table `scores` of `job`, which runs in memory if `output_directory` is None."""
    run = None if output_directory is None else run_job(job, output_directory)
    scores = job.compute_tables()["scores"] if run is None else run.table("scores")
    return attach_run(scores.set_index(index_column), run)


class LearnerTestJob[AnyRun: Run](Job[AnyRun]):
    """A test of a learner, which can also run without a run directory."""

    corpora: Sequence[Corpus]

    @abstractmethod
    def compute_tables(self, checkpoint_directory: Path | None = None) -> dict[str, pd.DataFrame]:
        """Return the test's tables, one of which is `scores`."""

    def finalize(self, run: AnyRun) -> None:
        left_out: Counter[str] = Counter()
        for corpus in self.corpora:
            left_out.update(corpus.left_out)
        notes = list(dict.fromkeys(note for corpus in self.corpora for note in corpus.notes))
        run.finish(Manifest(device="CPU", left_out=dict(left_out), corpus_notes=notes))


class SegmentationJob(LearnerTestJob[SegmentationRun]):
    run_class = SegmentationRun
    settings: SegmentationSettings

    def __init__(self, gold: CorpusArg, settings: SegmentationSettings) -> None:
        memory_inputs = compute_memory_fingerprints(settings)
        corpus = read_corpus(gold, settings, phonemes=settings.phonemes)
        self.settings = settings
        self.corpora = [corpus]
        self.inputs = [*corpus.fingerprints, *memory_inputs]
        self.gold = GoldCorpus(corpus.lines, Notation.detect(corpus, settings))
        # Learning here makes an error in a user's memory class occur before the run directory is created.
        self.result = evaluate_segmentation(self.gold, settings, corpus.fingerprints)

    def compute_tables(self, checkpoint_directory: Path | None = None) -> dict[str, pd.DataFrame]:
        return {"scores": self.result.scores, "seeds": self.result.seeds, "lines": self.result.lines}

    def execute(self, run: SegmentationRun) -> None:
        gold, learner, lexicon = self.gold, self.result.first_learner, self.result.lexicon
        lexicon.save(run.path / LEXICON_FILE)
        run.write_tables(self.compute_tables())
        segmented = pd.DataFrame(
            {"gold": gold.format_lines(gold.starts), "found": gold.format_lines(learner.segment_probes())}
        )
        if self.settings.save_text:
            run.write_table("segmented", segmented)
        create_learner = partial(gold.create_learner, learner.settings)
        run.write_tables(build_history_tables(create_learner, select_notable_percepts(lexicon)))
        run.update_manifest(
            SegmentationManifest(
                vowels=gold.alphabet.decode(learner.vowels),
                interval="jackknife",
                text_sha256=compute_text_checksum(run.kind, segmented),
            )
        )

    def write_report(self, run: SegmentationRun) -> None:
        SEGMENTATION_REPORT.write(run)


class MultiLearnerJob[AnyRun: Run](LearnerTestJob[AnyRun]):
    """A test that trains one learner for each of its texts and `seeds`, and resumes after the last saved learner."""

    seeds: range

    @abstractmethod
    def run_learner(self, text_index: int, seed: int) -> pd.DataFrame:
        """Train and test one learner, and return its results."""

    def run_learners(self, description: str, text_count: int, checkpoint_directory: Path | None) -> pd.DataFrame:
        """Return the concatenated results of all learners, by text and then by seed.

        Each file in `checkpoint_directory` has the results since the previous file, and its name is the total number
        of learners that had finished.
        """
        tasks = list(product(range(text_count), self.seeds))
        files = [] if checkpoint_directory is None else sorted(checkpoint_directory.glob("*.parquet"))
        tables = [read_parquet(file) for file in files]
        finished_count = int(files[-1].stem) if files else 0
        saved_table_count, last_save_time = len(tables), time.monotonic()
        with track_progress(description, len(tasks), finished_count) as advance:
            for number, (text_index, seed) in enumerate(tasks[finished_count:], finished_count + 1):
                tables.append(self.run_learner(text_index, seed))
                is_save_due = time.monotonic() - last_save_time >= CHECKPOINT_INTERVAL_SECONDS
                if checkpoint_directory is not None and is_save_due:
                    with write_atomically(checkpoint_directory / f"{number:09}.parquet") as temporary_path:
                        pd.concat(tables[saved_table_count:]).to_parquet(temporary_path, index=False)
                    saved_table_count, last_save_time = len(tables), time.monotonic()
                advance(1)
        return pd.concat(tables, ignore_index=True)


class ChoiceJob(MultiLearnerJob[ChoiceRun]):
    run_class = ChoiceRun
    settings: ChoiceSettings

    def __init__(
        self, stream: CorpusArg | Mapping[str, Iterable[str]], choices: TableArg, settings: ChoiceSettings
    ) -> None:
        memory_inputs = compute_memory_fingerprints(settings)
        if isinstance(stream, Mapping):
            self.corpora = [read_corpus(pd.Series(list(lines)), settings) for lines in stream.values()]
            files = [CorpusFile(Path(name), corpus.lines) for name, corpus in zip(stream, self.corpora, strict=True)]
        else:
            self.corpora = [read_corpus(stream, settings)]
            files = self.corpora[0].sources
        self.settings = settings
        self.seeds = list_distinct_seeds(settings, settings.seeds)
        self.streams = build_streams(files, settings)
        self.choices = read_choices(choices, self.streams, settings)
        corpus_inputs = [fingerprint for corpus in self.corpora for fingerprint in corpus.fingerprints]
        self.inputs = [*corpus_inputs, compute_fingerprint("choices", choices), *memory_inputs]

        self.items = list(dict.fromkeys([*self.choices["target"], *self.choices["foil"]]))
        self.alphabet = create_alphabet(settings.primitives)
        self.encoded_streams = [self.alphabet.encode(lines) for lines in self.streams.values()]
        self.encoded_items = self.alphabet.encode(as_lines(self.items))

    def run_learner(self, text_index: int, seed: int) -> pd.DataFrame:
        settings = self.settings.model_copy(update={"seed": seed})
        stream = self.encoded_streams[text_index]
        return pd.DataFrame({"familiarity": compute_familiarities(stream, self.encoded_items, self.alphabet, settings)})

    def compute_tables(self, checkpoint_directory: Path | None = None) -> dict[str, pd.DataFrame]:
        results = self.run_learners("Learning from the streams", len(self.streams), checkpoint_directory)
        familiarities = pd.DataFrame(results["familiarity"].to_numpy().reshape(-1, len(self.items)), columns=self.items)
        return build_choice_tables(list(self.streams), self.seeds, self.choices, familiarities)

    def execute(self, run: ChoiceRun) -> None:
        run.write_tables(self.compute_tables(run.work))

    def write_report(self, run: ChoiceRun) -> None:
        CHOICE_REPORT.write(run)


class ProductionJob(MultiLearnerJob[ProductionRun]):
    run_class = ProductionRun
    settings: ProductionSettings

    def __init__(self, source: CorpusArg, settings: ProductionSettings) -> None:
        memory_inputs = compute_memory_fingerprints(settings)
        corpus = read_corpus(source, settings)
        self.settings = settings
        self.corpora = [corpus]
        self.inputs = [*corpus.fingerprints, *memory_inputs]
        self.seeds = list_distinct_seeds(settings, settings.seeds)
        self.children = split_by_child(corpus, settings)

    def run_learner(self, text_index: int, seed: int) -> pd.DataFrame:
        return score_attempts(self.children[text_index], self.settings.model_copy(update={"seed": seed}))

    def compute_tables(self, checkpoint_directory: Path | None = None) -> dict[str, pd.DataFrame]:
        attempts = self.run_learners("Producing the children's utterances", len(self.children), checkpoint_directory)
        return build_production_tables(self.children, self.seeds, attempts)

    def execute(self, run: ProductionRun) -> None:
        tables = self.compute_tables(run.work)
        run.update_manifest(TextManifest(text_sha256=compute_text_checksum(run.kind, tables["attempts"])))
        if not self.settings.save_text:
            del tables["attempts"]["utterance"]
        run.write_tables(tables)

    def write_report(self, run: ProductionRun) -> None:
        PRODUCTION_REPORT.write(run)
