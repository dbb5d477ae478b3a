"""`recall run`: training a grid of models to repeat a corpus, and testing them on stimuli."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Any

from memling.compute.devices import describe_device
from memling.compute.distributed import SINGLE_PROCESS, DistributedContext, init_distributed
from memling.corpus.ngrams import Ngrams
from memling.files.inputs import CorpusArg, TableArg
from memling.files.paths import PathArg
from memling.files.writing import write_json
from memling.lexicon.lexicon import LexiconArg
from memling.recall.data.corpus_reference import cache_corpus
from memling.recall.data.sampling import EpochSampler
from memling.recall.experiment import Experiment, InputCondition
from memling.recall.extension import (
    check_extension,
    complete_pending_promotion,
    copy_predictions,
    get_staging_directory,
    is_extension,
    load_recall_run,
    promote_staging_run,
    stage_extension,
)
from memling.recall.grid import estimate_seconds, train_shard
from memling.recall.manifest import CHUNK_RUN_DIRECTORY, RecallManifest, RecallRun
from memling.recall.models import ARCHITECTURES
from memling.recall.saved_models import SavedModels
from memling.recall.settings import RecallSettings
from memling.recall.storage import RecallResults, get_chunks_path, get_vocabulary_path, load_results
from memling.recall.tables import build_learning_table, build_trial_tables, write_tables
from memling.runs.arguments import check_argument_types
from memling.runs.job import Job, resolve_settings, run_job
from memling.runs.progress import log
from memling.runs.run import Run, lock_directory
lazy from memling.recall.report import REPORT

MIN_STEPS_FOR_ESTIMATE = 10_000


@check_argument_types
def run_recall(
    corpus: CorpusArg,
    out: PathArg,
    *,
    stimuli: TableArg | None = None,
    lexicon: LexiconArg | None = None,
    preset: str | None = None,
    config: PathArg | None = None,
    device: str = "auto",
    **overrides: Any,
) -> Run:
    """Train models to repeat a corpus, testing them on stimuli. The same call again resumes it.

    With more `epochs`, `runs` or capacities, the same call extends the run.
    The run's main tables are `trials`, `words` and `effect`. Under torchrun, the processes share the models.

    Args:
        corpus: Files, directories or archives of plain text, CHAT or childes-db tables; a DataFrame; or the utterances.
        out: The run directory.
        stimuli: A file or DataFrame with the columns `item`, `condition` and `text`. By default, the paper's 13 pairs.
        lexicon: A `Lexicon` of words, or its file. Each model is then also trained hearing its chunks, in `out/chunks`.
        preset: "paper" (the default) or "quick".
        config: A TOML file of settings.
        device: "auto", "cpu", "cuda" or "cuda:N".
        overrides: Single settings, such as `hidden=[60]`, `architecture=["lstm", "gru"]` or `architecture=MyModel`.
    """
    output_directory = Path(out)
    settings = _resolve_recall_settings(preset, config, overrides, lexicon, output_directory)
    experiment = Experiment(corpus, stimuli, lexicon, settings, device)
    job = RecallJob(experiment, experiment.conditions[0], output_directory, init_distributed())
    needs_staging = False
    if job.distributed.rank == 0:
        job.condition.presentation.log_warnings()
        complete_pending_promotion(output_directory)
        needs_staging = job.extends_finished_run()
    if job.distributed.broadcast_flag(needs_staging):
        return _extend_finished_run(job)
    return run_job(job, output_directory)


@check_argument_types
def estimate_recall(
    corpus: CorpusArg,
    *,
    stimuli: TableArg | None = None,
    lexicon: LexiconArg | None = None,
    preset: str | None = None,
    config: PathArg | None = None,
    device: str = "auto",
    **overrides: Any,
) -> timedelta:
    """Check the inputs of `run_recall`, and estimate its training time on this machine from a few steps."""
    settings = _resolve_recall_settings(preset, config, overrides, lexicon, None)
    experiment = Experiment(corpus, stimuli, lexicon, settings, device)
    experiment.conditions[0].presentation.log_warnings()
    return _estimate_duration(experiment, SINGLE_PROCESS)


class RecallJob(Job[RecallRun]):
    """Trains the grid in one input condition. With `hearing=both`, it runs the chunk condition as a nested job."""

    run_class = RecallRun

    def __init__(
        self, experiment: Experiment, condition: InputCondition, output_directory: Path, distributed: DistributedContext
    ) -> None:
        """`output_directory` is the run's final location, even while an extension trains in a staging directory."""
        self.experiment = experiment
        self.condition = condition
        self.output_directory = output_directory
        self.distributed = distributed
        self.settings: RecallSettings = condition.settings
        self.inputs = experiment.inputs
        self.conditions = [condition]
        """The conditions of this job and of `chunk_job`."""
        self.chunk_job: RecallJob | None = None
        if self.settings.hearing == "both":
            self.conditions = experiment.conditions
            chunk_directory = output_directory / CHUNK_RUN_DIRECTORY
            self.chunk_job = RecallJob(experiment, experiment.conditions[1], chunk_directory, distributed)

    def extends_finished_run(self) -> bool:
        run = load_recall_run(self.output_directory)
        return run is not None and run.finished and is_extension(run, self.settings, self.inputs)

    def extend(self, run: RecallRun) -> None:
        """Reopen a smaller run in place. `run_recall` first copies a finished one to a staging directory."""
        if not is_extension(run, self.settings, self.inputs):
            return
        check_extension(run.path, self.conditions, self.inputs)
        log.info("Extending %s.", self.output_directory)
        copy_predictions(run, run)
        run.update_manifest(RecallManifest(settings=self.settings.model_dump(mode="json"), finished=None))

    def prepare(self, run: RecallRun) -> None:
        """Store the vocabulary and the corpus's summary, and log the expected duration."""
        experiment, corpus = self.experiment, self.condition.corpus
        self.condition.check_corpus_unchanged(run)
        reference = cache_corpus(experiment.utterances, experiment.source_corpus.paths, self.output_directory)
        run.update_manifest(RecallManifest(corpus=corpus.summary, corpus_reference=reference))
        write_json(get_vocabulary_path(run.path), corpus.vocabulary)
        message = "{utterances:,} utterances ({too_long:,} left out as too long), {vocabulary:,} known words."
        log.log(logging.WARNING if corpus.summary["too_long"] else logging.INFO, message.format(**corpus.summary))
        if corpus.chunks is not None:
            corpus.chunks.lexicon.save(get_chunks_path(run.path))
            log.info(f"Hearing {len(corpus.chunks):,} chunks.")
        is_long_job = len(self.settings.model_specs) * self.settings.step_count >= MIN_STEPS_FOR_ESTIMATE
        if is_long_job and self.condition is experiment.conditions[0] and not run.work.exists() and not run.tables:
            log.info(f"Training will take about {_estimate_duration(experiment, self.distributed)}.")

    def execute(self, run: RecallRun) -> None:
        stimuli = self.condition.presentation.batch
        train_shard(run.path, self.condition.corpus, stimuli, self.experiment.device, self.distributed)
        if self.chunk_job is not None:
            run_job(self.chunk_job, run.path / CHUNK_RUN_DIRECTORY)

    def finalize(self, run: RecallRun) -> None:
        """Write the tables from the results in the models' checkpoints."""
        experiment, settings, presentation = self.experiment, self.settings, self.condition.presentation
        ngrams = Ngrams(experiment.utterances)
        tests = [(spec, epoch) for spec in settings.model_specs for epoch in settings.test_epochs]
        model_results = [load_results(run.path, spec) for spec in settings.model_specs]
        results = RecallResults.concatenate(model_results)
        coded = build_trial_tables(tests, results.responses, results.log_probs, presentation, ngrams)
        learning = build_learning_table(tests, results, settings)
        if settings.input_order == "age":
            sampler = EpochSampler(self.condition.corpus, settings.model_specs)
            learning["age_months"] = [sampler.get_max_age(spec, epoch) for spec, epoch in tests]
        custom_classes = [entry for entry in settings.architectures.values() if entry not in ARCHITECTURES]
        write_tables(run, coded, learning, presentation, SavedModels(run, custom_classes), ngrams)
        run.finish(
            RecallManifest(
                words_seen=round(sum(int(result.words_seen[-1]) for result in model_results) / len(model_results)),
                left_out=experiment.source_corpus.left_out,
                corpus_notes=experiment.source_corpus.notes,
                default_stimuli=experiment.uses_default_stimuli,
                device=describe_device(experiment.device),
            )
        )

    def write_report(self, run: RecallRun) -> None:
        REPORT.write(run)


def _extend_finished_run(job: RecallJob) -> RecallRun:
    """Run `job` in a staging directory and promote the result, so that an interruption leaves the run usable."""
    run_directory, is_main_rank = job.output_directory, job.distributed.rank == 0
    with lock_directory(run_directory) if is_main_rank else nullcontext():
        if is_main_rank:
            stage_extension(run_directory, job.conditions, job.inputs)
        run_job(job, get_staging_directory(run_directory))
        # Every rank must have loaded the staging run before promotion deletes it.
        job.distributed.barrier()
        if is_main_rank:
            promote_staging_run(run_directory)
        job.distributed.barrier()
    return RecallRun.load(run_directory)


def _resolve_recall_settings(
    preset: str | None,
    config: PathArg | None,
    overrides: Mapping[str, Any],
    lexicon: LexiconArg | None,
    output_directory: Path | None,
) -> RecallSettings:
    """Like `resolve_settings`, but with a `lexicon` the default of `hearing` is "both"."""
    if lexicon is not None and "hearing" not in RecallSettings.resolve(preset, config, overrides).model_fields_set:
        overrides = {**overrides, "hearing": "both"}
    return resolve_settings(RecallSettings, preset, config, overrides, output_directory)


def _estimate_duration(experiment: Experiment, distributed: DistributedContext) -> timedelta:
    """Estimate the training time of all input conditions, each of which takes as long as the first."""
    seconds = estimate_seconds(experiment.conditions[0].corpus, experiment.device, distributed)
    return timedelta(seconds=round(len(experiment.conditions) * seconds))
