"""An ablation: a pre-training run and its evaluation for each condition and seed, and their comparison."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from tokenizers import Tokenizer

from memling.ablation.differences import (
    CHARACTER_LOSS,
    VALIDATION_LOSS,
    compute_condition_means,
    compute_paired_differences,
)
from memling.ablation.manifest import AblationManifest, AblationRun, AblationTrial
from memling.ablation.settings import AblateSettings
from memling.ablation.tables import (
    Losses,
    compute_losses_per_character,
    gather_reading_slopes,
    gather_result_tables,
    get_validation_losses,
)
from memling.compute.devices import choose_device, describe_device
from memling.compute.distributed import init_distributed
from memling.corpus.settings import CorpusSettings
from memling.errors import InputError
from memling.evaluate.job import EvaluationJob
from memling.evaluate.reading_times.regression import REGRESSIONS
from memling.evaluate.settings import EvaluateSettings
from memling.evaluate.task_discovery import SuitesArg, TasksArg, choose_tasks, compute_format_fingerprints, find_tasks
from memling.evaluate.tasks import Task
from memling.files.inputs import CorpusArg, Fingerprint, compute_fingerprint
from memling.files.paths import MANIFEST, PathArg
from memling.lm.scoring.sentences import TokenizedTexts, format_model_input
from memling.pretrain.data.preparation import prepare_stages
from memling.pretrain.job import PretrainingJob, StagedCorpus
from memling.pretrain.manifest import PretrainingManifest, PretrainingRun
from memling.pretrain.schedule import count_rows_to_read, count_stage_steps
from memling.pretrain.settings import PretrainSettings
from memling.pretrain.tokenizers.training import learn_tokenizers
from memling.runs.arguments import check_argument_types
from memling.runs.job import Job, resolve_settings, run_job
from memling.runs.progress import log
from memling.runs.run import Run
lazy from memling.ablation.report import REPORT


@check_argument_types
def ablate(
    corpus: CorpusArg,
    tasks: TasksArg,
    out: PathArg,
    *,
    suites: SuitesArg = None,
    preset: str | None = None,
    config: PathArg | None = None,
    device: str = "auto",
    **overrides: Any,
) -> Run:
    """Train and evaluate a model for each condition and seed, and compare them. See the table `differences`.

    The conditions are CogMemLM's mechanisms and their controls, unless `conditions` is a table of your own settings.
    The same call again resumes it. Under torchrun, the models are divided among the processes.

    Args:
        corpus: Files, directories or archives of plain text, CHAT or childes-db tables; or a DataFrame, or the lines.
        tasks: Task files, directories to search, or DataFrames.
        out: The run directory. Each model is a pre-training run in `models/`, with its evaluation in `evaluations/`.
        suites: Those to use, as in "blimp,glue". By default, all that need no fine-tuning.
        preset: As for `pretrain_model`.
        config: A TOML file of settings.
        device: "auto", "cpu", "cuda" or "cuda:N".
        overrides: Single settings, such as `seeds=5` or `conditions={"bpe": {}, "mine": {"tokenizer": "mine.json"}}`.
    """
    settings = resolve_settings(AblateSettings, preset, config, overrides, out)
    torch_device = choose_device(device)
    job = AblationJob(corpus, _select_tasks(tasks, suites, settings), settings, torch_device)
    if job.distributed.rank == 0 and not Path(out, MANIFEST).exists():
        job.check_text_lengths()
    return run_job(job, out)


class AblationJob(Job[AblationRun]):
    """A `PretrainingJob` and an `EvaluationJob` for each trial. Under torchrun, each trial runs on one rank."""

    run_class = AblationRun
    settings: AblateSettings

    def __init__(self, corpus: CorpusArg, tasks: list[Task], settings: AblateSettings, device: torch.device) -> None:
        self.tasks, self.settings, self.device = tasks, settings, device
        seeds = range(settings.seed, settings.seed + settings.seeds)
        self.trials = [AblationTrial(condition, seed) for seed in seeds for condition in settings.conditions]
        by_condition = {name: settings.build_pretrain_settings(name, seeds[-1]) for name in settings.conditions}
        corpora = _read_corpora(corpus, by_condition.values())
        self.condition_jobs = {
            name: PretrainingJob(corpora[_get_corpus_key(condition_settings)], condition_settings, device)
            for name, condition_settings in by_condition.items()
        }
        """These jobs are never run. They validate each condition, and hold its corpus."""
        inputs: list[Fingerprint] = []
        for job in self.condition_jobs.values():
            inputs += [file for file in job.inputs if file not in inputs]
        inputs += [compute_fingerprint("task", file.source) for task in tasks for file in task.files]
        self.inputs = inputs + compute_format_fingerprints(settings)
        self.distributed = init_distributed()
        self._temporary_tokenizers: TemporaryDirectory[str] | None = None

    def check_text_lengths(self) -> None:
        """Raise `InputError` if a task's text is too long for a model.

        This learns the final tokenizers in a temporary directory, which `prepare` copies into the run.
        """
        self._temporary_tokenizers = TemporaryDirectory()
        limits = set()
        for job in self.condition_jobs.values():
            settings = job.settings.model_copy(update={"staged_vocabulary": False})
            cache_directory = self._get_tokenizer_cache(Path(self._temporary_tokenizers.name), settings)
            tokenizer = learn_tokenizers(job.corpus.curriculum.get_stage_lines(), settings, cache_directory)[-1]
            limits.add((tokenizer.to_str(), settings.max_input_tokens))
        for tokenizer_json, max_tokens in sorted(limits):
            tokenizer = Tokenizer.from_str(tokenizer_json)
            tokenizer.encode_special_tokens = True
            for task in self.tasks:
                self._check_task_lengths(task, tokenizer, max_tokens)

    def prepare(self, run: AblationRun) -> None:
        """Record the number of steps that every model takes."""
        if self._temporary_tokenizers:
            shutil.copytree(self._temporary_tokenizers.name, run.work, dirs_exist_ok=True)
            self._temporary_tokenizers.cleanup()
        if "steps" not in run.manifest:
            settings = self.settings
            step_count = settings.steps
            if settings.has_named_conditions and settings.budget == "tokens" and not (step_count or settings.words):
                step_count = self._count_budget_steps(run)
            run.update_manifest(AblationManifest(steps=step_count))

    def execute(self, run: AblationRun) -> None:
        for index in range(self.distributed.rank, len(self.trials), self.distributed.size):
            trial = self.trials[index]
            log.info("Run %d of %d: %s, seed %d.", index + 1, len(self.trials), trial.condition, trial.seed)
            model = self._run_pretraining(run, trial)
            self._run_evaluation(model, run.get_evaluation_directory(trial))

    def finalize(self, run: AblationRun) -> None:
        baseline = self.settings.baseline
        models = {trial: PretrainingRun.load(run.get_model_directory(trial)) for trial in self.trials}
        tables = gather_result_tables(run, models, self._compute_losses(models))
        run.write_tables(tables)
        run.write_table("means", compute_condition_means(tables["scores"]))
        negative_slopes = set()
        if any(task.metric in REGRESSIONS for task in self.tasks):
            slopes = gather_reading_slopes(run, self.trials)
            run.write_table("reading_slopes", slopes)
            negative_slopes = {
                (row["suite"], row["condition"]) for row in slopes.to_dict("records") if row["slope"] < 0
            }
        differences = compute_paired_differences(tables["scores"], self.settings.pairs, baseline, negative_slopes)
        run.write_table("differences", differences)
        corpus = self.condition_jobs[baseline].corpus
        run.finish(
            AblationManifest(
                words_seen=int(tables["runs"]["words_seen"].max()),
                corpus_words=corpus.word_count,
                left_out=corpus.text.left_out,
                device=describe_device(self.device),
            )
        )

    def write_report(self, run: AblationRun) -> None:
        REPORT.write(run)

    def _check_task_lengths(self, task: Task, tokenizer: Tokenizer, max_tokens: int) -> None:
        """Tokenise each cell of the task's text columns. `TokenizedTexts` raises `InputError` above `max_tokens`."""
        items = task.items(self.settings)
        cells = [text for column in task.format.columns for text in items[column].tolist()]
        texts = [format_model_input(text, task.format.leading_space) for text in cells]
        lines = items["line"].tolist()
        TokenizedTexts(tokenizer, texts, max_tokens, lambda index: f"{task.files[0]}, line {lines[index % len(lines)]}")

    def _count_budget_steps(self, run: AblationRun) -> int:
        """Return the number of steps that the condition `all` needs for its `epochs`."""
        settings = self.settings.build_pretrain_settings("all", self.settings.seed)
        temporary_run = PretrainingRun(run.work / "budget", PretrainingManifest(kind=PretrainingRun.KIND))
        prepare_stages(temporary_run, self.condition_jobs[self.settings.baseline].corpus.curriculum, settings, run.work)
        row_counts = count_rows_to_read(temporary_run.table("stages")["rows"].tolist(), settings)
        return sum(count_stage_steps(row_counts, settings))

    def _run_pretraining(self, run: AblationRun, trial: AblationTrial) -> PretrainingRun:
        settings = self.settings.build_pretrain_settings(trial.condition, trial.seed, run.manifest["steps"])
        corpus = self.condition_jobs[trial.condition].corpus
        job = PretrainingJob(
            corpus, settings, self.device, tokenizer_cache=self._get_tokenizer_cache(run.work, settings)
        )
        return run_job(job, run.get_model_directory(trial))

    def _run_evaluation(self, model: PretrainingRun, output_directory: Path) -> None:
        settings = resolve_settings(EvaluateSettings, None, None, self.settings.evaluate_overrides, output_directory)
        job = EvaluationJob(model, self.tasks, settings, self.device)
        job.raise_failures(run_job(job, output_directory))

    def _compute_losses(self, models: dict[AblationTrial, PretrainingRun]) -> dict[str, Losses]:
        baseline, trust_remote_code = self.settings.baseline, self.settings.trusts_any_remote_code
        validation_lines = {
            condition: job.select_validation_lines()
            for condition, job in self.condition_jobs.items()
            if job.objective_class.kind == "causal"
        }
        return {
            VALIDATION_LOSS: get_validation_losses(models, baseline),
            CHARACTER_LOSS: compute_losses_per_character(
                models, validation_lines, baseline, self.device, trust_remote_code
            ),
        }

    def _get_tokenizer_cache(self, root: Path, settings: PretrainSettings) -> Path:
        """Return the directory under `root` that the conditions with the corpus key of `settings` share."""
        corpus_key = _get_corpus_key(settings)
        if corpus_key == _get_corpus_key(self.condition_jobs[self.settings.baseline].settings):
            return root
        return root / f"corpus-{hashlib.sha256(corpus_key.encode()).hexdigest()[:16]}"


def _select_tasks(sources: TasksArg, suites: SuitesArg, settings: AblateSettings) -> list[Task]:
    """Return the tasks of `suites`, or else those that need no fine-tuning. Each is read once, to validate it."""
    tasks = find_tasks(sources, settings)
    if suites:
        tasks = choose_tasks(tasks, suites, has_corpus=False)
    else:
        tasks = [task for task in tasks if not task.format.trains_model and not task.format.needs_corpus]
    if not tasks:
        raise InputError("The tasks have no minimal pairs. To fine-tune every model, name the suites: --suites glue.")
    for task in tasks:
        task.items(settings)
    return tasks


def _read_corpora(corpus: CorpusArg, conditions: Iterable[PretrainSettings]) -> dict[str, StagedCorpus]:
    """Read `corpus` once for each distinct corpus key among `conditions`."""
    if isinstance(corpus, Iterator):
        corpus = list(corpus)
    settings_by_key: dict[str, PretrainSettings] = {}
    for settings in conditions:
        # With a curriculum, `StagedCorpus` also checks that no stage is empty.
        if settings.curriculum or _get_corpus_key(settings) not in settings_by_key:
            settings_by_key[_get_corpus_key(settings)] = settings
    return {key: StagedCorpus(corpus, settings) for key, settings in settings_by_key.items()}


def _get_corpus_key(settings: PretrainSettings) -> str:
    """Serialise the settings that determine a corpus's lines and their stages."""
    return json.dumps([settings.model_dump(include={*CorpusSettings.model_fields, "stages"}), len(settings.slots)])
