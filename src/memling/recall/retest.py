"""`recall test`: evaluating the saved models of a finished run on any stimuli."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from memling.corpus.ngrams import Ngrams
from memling.corpus.reading import read_corpus
from memling.corpus.words import Utterances
from memling.errors import InputError, format_truncated_list
from memling.files.inputs import CorpusArg, Fingerprint, TableArg, compute_bytes_fingerprint, compute_fingerprint
from memling.files.paths import PathArg
from memling.recall.data.batch import PaddedIds, UtteranceBatch
from memling.recall.data.corpus_reference import load_training_corpus
from memling.recall.data.presentation import StimulusPresentation, read_stimuli_or_default
from memling.recall.grid import use_one_thread
from memling.recall.manifest import CHUNK_RUN_DIRECTORY, RecallManifest, RecallRun
from memling.recall.saved_models import CustomClasses, SavedModels, check_has_models
from memling.recall.settings import RetestSettings, load_stored_settings
from memling.recall.tables import build_trial_tables, check_scoring, check_stimuli, write_tables
from memling.runs.arguments import check_argument_types
from memling.runs.job import Job, run_job
from memling.runs.progress import log, track_progress
from memling.runs.run import Run
from memling.stimuli.items import BANNARD_MATTHEWS
lazy from memling.recall.report import REPORT

NO_COUNTS = compute_bytes_fingerprint("counts", "no corpus (--no-counts)", b"")


@check_argument_types
def recall_test(
    run: PathArg,
    out: PathArg,
    *,
    stimuli: TableArg | None = None,
    corpus: CorpusArg | None = None,
    counts: bool = True,
    architecture: CustomClasses = None,
    config: PathArg | None = None,
    **overrides: Any,
) -> Run:
    """Test the saved models of a finished run on any stimuli, and write the tables and report of a full run.

    Args:
        run: A finished recall run, or its directory. It is not changed.
        out: The directory for the results.
        stimuli: A file or DataFrame with the columns `item`, `condition` and `text`. By default, the paper's 13 pairs.
        corpus: The corpus for counts and habit slips, if the run's own has moved or changed.
        counts: False leaves out the counts and habit slips, and so needs no corpus.
        architecture: Your own class, or its name as "module:Class", or a list of those that the run has.
        config: A TOML file of settings.
        overrides: Single settings, such as `epochs=[100]`, `factors=["length"]` or `unknown_stimuli="hear"`.
    """
    trained = RecallRun.load(run)
    if Path(out).resolve() in (trained.path.resolve(), (trained.path / CHUNK_RUN_DIRECTORY).resolve()):
        raise InputError(f"--out must differ from the run that is tested: {out} is for its trained models.")
    settings = RetestSettings.resolve(None, config, overrides)
    job = RetestJob(RetestInputs(trained, stimuli, corpus, settings, counts), trained, architecture)
    job.presentation.log_warnings()
    return run_job(job, out)


class RetestInputs:
    """The stimuli and the corpus, which the word and chunk conditions share. The constructor validates them."""

    def __init__(
        self,
        trained: RecallRun,
        stimuli: TableArg | None,
        corpus: CorpusArg | None,
        settings: RetestSettings,
        counts: bool,
    ) -> None:
        if corpus is not None and not counts:
            raise InputError("--corpus is used only for counts, so it cannot be combined with --no-counts.")
        if trained.kind != RecallRun.KIND or not trained.finished:
            raise InputError(f"{trained.path} is not a finished run of `memling recall run`.")
        check_has_models(trained)
        self.settings = _inherit_settings(settings, trained, stimuli)
        self.uses_default_stimuli = stimuli is None
        self.stimuli = read_stimuli_or_default(stimuli, self.settings)
        self.utterances, corpus_fingerprints = _load_count_corpus(trained, corpus) if counts else (None, [NO_COUNTS])

        # The losses identify the trained models, and the settings identify which are tested and how.
        identity = (trained.path / "learning.parquet").read_bytes() + self.settings.model_dump_json().encode()
        self.fingerprints = [
            *(file for file in trained.manifest["inputs"] if file["role"] != "stimuli"),
            self.stimuli.fingerprint,
            *corpus_fingerprints,
            compute_bytes_fingerprint("test", "the models or the settings of the test", identity),
        ]

    @cached_property
    def ngrams(self) -> Ngrams | None:
        return None if self.utterances is None else Ngrams(self.utterances)


class RetestJob(Job[RecallRun]):
    """Evaluates the models of the run `trained`. With `hearing=both`, it evaluates the chunk run in a nested job."""

    run_class = RecallRun

    def __init__(self, test_inputs: RetestInputs, trained: RecallRun, architecture: CustomClasses) -> None:
        self.test_inputs = test_inputs
        self.trained = trained
        self.inputs = test_inputs.fingerprints
        overrides = test_inputs.settings.model_dump(exclude={"encoding", "epochs"})
        self.models = SavedModels(trained, architecture, overrides)
        self.settings = load_stored_settings(trained.manifest).model_copy(update=overrides)
        self.epochs = _select_epochs(self.models, test_inputs.settings.epochs)
        check_stimuli(test_inputs.stimuli, sum(map(len, self.epochs.values())), "Choose fewer `epochs` or stimuli.")
        self.presentation = StimulusPresentation.from_stimuli(test_inputs.stimuli, self.models.sentence_encoder)
        check_scoring(self.presentation)
        for name in self.epochs:
            # This raises `InputError` for a custom class that `architecture` does not name.
            self.models.get_model_settings(name)
        self.chunk_job: RetestJob | None = None
        if trained.manifest["settings"]["hearing"] == "both":
            self.chunk_job = RetestJob(test_inputs, RecallRun.load(trained.path / CHUNK_RUN_DIRECTORY), architecture)

    def execute(self, run: RecallRun) -> None:
        if self.chunk_job is not None:
            run_job(self.chunk_job, run.path / CHUNK_RUN_DIRECTORY)
        ngrams = self.test_inputs.ngrams
        tests = [(self.models.model_specs[name], epoch) for name, epochs in self.epochs.items() for epoch in epochs]
        responses, log_probs = _evaluate_models(self.models, self.epochs, self.presentation.batch)
        coded = build_trial_tables(tests, responses, log_probs, self.presentation, ngrams)
        write_tables(run, coded, self.trained.table("learning"), self.presentation, self.models, ngrams)

    def finalize(self, run: RecallRun) -> None:
        trained = self.trained.manifest
        run.finish(
            RecallManifest(
                corpus=trained["corpus"],
                corpus_notes=trained["corpus_notes"],
                left_out=trained["left_out"],
                words_seen=trained["words_seen"],
                default_stimuli=self.test_inputs.uses_default_stimuli,
                trained_in=self.trained.path.resolve().name,
                device="CPU",
            )
        )

    def write_report(self, run: RecallRun) -> None:
        REPORT.write(run)


def _inherit_settings(settings: RetestSettings, trained: RecallRun, stimuli: TableArg | None) -> RetestSettings:
    """If `stimuli` are the run's own, default the unset `settings` to the run's values."""
    sha256 = compute_fingerprint("stimuli", BANNARD_MATTHEWS if stimuli is None else stimuli)["sha256"]
    if not any(file["role"] == "stimuli" and file["sha256"] == sha256 for file in trained.manifest["inputs"]):
        return settings
    default_keys = RetestSettings.model_fields.keys() - settings.model_fields_set - {"epochs"}
    stored = load_stored_settings(trained.manifest)
    return settings.model_copy(update={key: getattr(stored, key) for key in default_keys})


def _select_epochs(models: SavedModels, requested: Sequence[int] | None) -> dict[str, list[int]]:
    """Return the epochs at which to evaluate each model, by model name."""
    if requested is None:
        return {name: epochs for name, epochs in models.scheduled_epochs.items() if epochs}
    saved = sorted(set().union(*models.saved_epochs.values()))
    missing = sorted(set(requested) - set(saved))
    if missing:
        saved_text = format_truncated_list(map(str, saved), 50)
        raise InputError(f"{models.run_directory} saved models at epochs {saved_text}, not {missing[0]}.")
    selected = {name: [epoch for epoch in epochs if epoch in requested] for name, epochs in models.saved_epochs.items()}
    return {name: epochs for name, epochs in selected.items() if epochs}


def _load_count_corpus(trained: RecallRun, corpus: CorpusArg | None) -> tuple[Utterances | None, list[Fingerprint]]:
    """Return the corpus for n-gram counts, and the fingerprints of its files if `corpus` is given."""
    if corpus is not None:
        text = read_corpus(corpus, load_stored_settings(trained.manifest))
        training_checksums = {file["sha256"] for file in trained.manifest["inputs"] if file["role"] == "corpus"}
        if {file["sha256"] for file in text.fingerprints} != training_checksums:
            log.warning("Counts and habit slips are from --corpus, whose files are not those that the models learned.")
        return Utterances.from_lines(text.lines), [file | {"role": "counts"} for file in text.fingerprints]
    utterances = load_training_corpus(trained)
    if utterances is None:
        log.warning("%s does not record its corpus. For counts and habit slips, name it with --corpus.", trained.path)
    return utterances, []


def _evaluate_models(
    models: SavedModels, epochs: dict[str, list[int]], stimuli: UtteranceBatch
) -> tuple[PaddedIds, np.ndarray]:
    """Return the responses and log-probabilities, each of shape `(tests, stimuli, positions)`.

    A single thread makes them bit-identical to those that training recorded.
    """
    results = []
    with track_progress("Testing", sum(map(len, epochs.values()))) as advance, use_one_thread():
        for name, saved in epochs.items():
            module = models.create_module(name)
            for epoch in saved:
                results.append(models.load_weights(module, name, epoch).evaluate(stimuli))
                advance(1)
    responses, log_probs = zip(*results, strict=True)
    return np.stack(responses), np.stack(log_probs)
