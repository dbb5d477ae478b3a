"""`pretrain_model` and its job: checking the inputs, preparing the stages, training, and writing the results."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

from memling.compute.checkpoints import Checkpoint
from memling.compute.devices import choose_device, describe_device
from memling.compute.distributed import SINGLE_PROCESS, DistributedContext, init_distributed
from memling.compute.matmul import get_matmul_dtype
from memling.corpus.lines import Lines, count_words, to_bytes
from memling.corpus.reading import read_corpus
from memling.corpus.stages import make_curriculum
from memling.errors import InputError
from memling.files.inputs import CorpusArg
from memling.files.paths import PathArg
from memling.lexicon.memories import compute_memory_fingerprints
from memling.lm.models.base import Transformer
from memling.pretrain.babylm_rules import is_unspaced, is_within_ten_epochs, list_checkpoint_names
from memling.pretrain.data.packing import DELIMITER_COUNT
from memling.pretrain.data.preparation import PreparedStage, load_stages, prepare_stages
from memling.pretrain.data.stage_order import read_validation_file, split_curriculum
from memling.pretrain.gradients import FastBackprop
from memling.pretrain.manifest import PretrainingManifest, PretrainingRun, ValidationRecord
from memling.pretrain.models import check_model, create_model
from memling.pretrain.monitor import StepCallback, TrainingMonitor
from memling.pretrain.objectives import check_kind, load_objective
from memling.pretrain.schedule import TrainingSchedule
from memling.pretrain.settings import MAX_STEPS, PretrainSettings
from memling.pretrain.tokenizers.training import compute_tokenizer_fingerprints
from memling.pretrain.trainer import Backprop, LanguageModelTrainer, compute_gradients
from memling.runs.arguments import check_argument_types
from memling.runs.classes import compute_class_fingerprints
from memling.runs.job import Job, resolve_settings, run_job
from memling.runs.progress import log, track_progress
lazy from memling.pretrain.report import REPORT

OBJECTIVE_CHECK_ROW_COUNT = 256
TEXT_BYTES_PER_TOKEN = 4
BYTES_PER_PARAMETER = 12
"""A weight, its gradient and at least one value of optimizer state, in fp32."""


@check_argument_types
def pretrain_model(
    corpus: CorpusArg,
    out: PathArg,
    *,
    preset: str | None = None,
    config: PathArg | None = None,
    device: str = "auto",
    callback: StepCallback | None = None,
    **overrides: Any,
) -> PretrainingRun:
    """Pre-train a language model as CogMemLM does, into `out/model`. The same call again resumes it.

    Under torchrun, the processes share each step.

    Args:
        corpus: Files, directories or archives of plain text, CHAT or childes-db tables; a DataFrame; or the lines.
        out: The run directory.
        preset: "tiny", "small" (the default), "paper" or "strong".
        config: A TOML file of settings.
        device: "auto", "cpu", "cuda" or "cuda:N".
        callback: A function that is called after each step, with that step's row of `training.csv` as a dictionary.
        overrides: Single settings, such as `shaping="off"` or `objective=YourClass`.
    """
    settings = resolve_settings(PretrainSettings, preset, config, overrides, out)
    torch_device = choose_device(device)
    staged_corpus = StagedCorpus(corpus, settings)
    job = PretrainingJob(staged_corpus, settings, torch_device, init_distributed(torch_device), callback=callback)
    return run_job(job, out)


class StagedCorpus:
    """A corpus that has been read and divided into stages. Several jobs can share it."""

    def __init__(self, corpus: CorpusArg, settings: PretrainSettings) -> None:
        self.text = read_corpus(corpus, settings)
        self.word_count = int(count_words(self.text.lines).sum())
        self.is_unspaced = is_unspaced(self.text.lines)
        # The lexicon is learned stage by stage even if `curriculum` is false.
        uses_stages = settings.curriculum or settings.uses_lexicon
        self.curriculum = make_curriculum(self.text, len(settings.slots), settings.stages, warn=uses_stages)
        if settings.curriculum and not all(self.curriculum.stages):
            raise InputError(
                f"The corpus's {len(self.text.lines)} lines do not fill {len(settings.slots)} stages. "
                "Put each sentence on a line of its own, or use --set curriculum=false."
            )

    def is_within_ten_epochs(self, words_seen: int) -> bool | None:
        """Return whether `words_seen` is within BabyLM's limit, or None if the corpus's words cannot be counted."""
        return None if self.is_unspaced else is_within_ten_epochs(words_seen, self.word_count)


class PretrainingJob(Job[PretrainingRun]):
    """The training of one model. Jobs with the same corpus and `tokenizer_cache` learn their tokenizers only once."""

    run_class = PretrainingRun
    settings: PretrainSettings
    monitor: TrainingMonitor
    """Set by `execute`. It holds the trainer, from which `finalize` takes the model and the history."""

    def __init__(
        self,
        corpus: StagedCorpus,
        settings: PretrainSettings,
        device: torch.device,
        distributed: DistributedContext = SINGLE_PROCESS,
        tokenizer_cache: Path | None = None,
        callback: StepCallback | None = None,
    ) -> None:
        _check_step_count(corpus.text.lines, settings)
        _check_device_memory(settings, device)
        self.corpus = corpus
        self.settings = settings
        self.device = device
        self.distributed = distributed
        self.tokenizer_cache = tokenizer_cache
        self.callback = callback
        self.dtype = torch.float32 if settings.is_plain else get_matmul_dtype(settings.precision, device)
        self.objective_class = load_objective(settings.objective)
        if settings.is_plain and distributed.size > 1:
            raise InputError(
                f"backend=plain and `transformers_config` train in one process, but torchrun started "
                f"{distributed.size}. Leave out torchrun."
            )
        validation = read_validation_file(settings)
        self.inputs = [
            *corpus.text.fingerprints,
            *compute_memory_fingerprints(settings),
            *compute_tokenizer_fingerprints(settings),
            *compute_class_fingerprints("objective", self.objective_class),
            *check_model(settings, self.objective_class.kind),
            *({**file, "role": "validation"} for file in (validation.fingerprints if validation else [])),
        ]

    def prepare(self, run: PretrainingRun) -> None:
        prepare_stages(run, self.corpus.curriculum, self.settings, self.tokenizer_cache)

    def execute(self, run: PretrainingRun) -> None:
        """Train to the last step, from the checkpoint if there is one."""
        trainer, micro_batch_tokens = self.create_trainer(run)
        checkpoint = Checkpoint(run.work / "checkpoint.safetensors")
        if checkpoint.path.exists():
            trainer.load_state_dict(checkpoint.load())
        self.monitor = TrainingMonitor(trainer, checkpoint, run.path / "checkpoints", micro_batch_tokens, self.callback)

        total_steps = trainer.schedule.total_steps
        log.info(
            f"{trainer.model.parameter_count:,} parameters, {total_steps:,} steps, on {describe_device(self.device)}."
        )
        # Each step seeds PyTorch's global generator, so the caller's state is restored afterwards.
        gpus = [self.device] if self.device.type == "cuda" else []
        with (
            torch.random.fork_rng(gpus),
            track_progress("Training", total_steps, trainer.history.steps_done) as advance,
        ):
            for stage, step in trainer.run_steps():
                advance(1)
                if self.distributed.rank == 0:
                    self.monitor.handle_step(stage, step)
        trainer.history.check_losses()

    def finalize(self, run: PretrainingRun) -> None:
        monitor, trainer = self.monitor, self.monitor.trainer
        last_stage = trainer.stages[-1]
        monitor.save_model(run.path / "model", last_stage)
        table = trainer.history.build_table()
        run.write_table("training", table)
        words_seen = int(table["words_seen"].iloc[-1])

        if self.settings.words is not None:
            # The run ends less than one row before its budget.
            monitor.save_babylm_checkpoints(list_checkpoint_names(words_seen, self.settings.words), last_stage)
        elif self.settings.steps is None:
            # Without the held-out lines, the last epoch can end just before one of BabyLM's checkpoints.
            missed_names = list_checkpoint_names(words_seen, self._count_words_with_held_out(run, trainer.stages))
            monitor.save_babylm_checkpoints(missed_names[-1:], last_stage)

        # A job that resumed after its last step has not validated yet.
        validation = monitor.latest_validation or monitor.validate_stage(last_stage, self.settings.row_tokens)
        device = describe_device(self.device)
        if self.distributed.size > 1:
            device += f", in each of {self.distributed.size} processes"
        run.finish(
            PretrainingManifest(
                words_seen=words_seen,
                validation=validation or ValidationRecord(),
                corpus_words=self.corpus.word_count,
                within_ten_epochs=self.corpus.is_within_ten_epochs(words_seen),
                parameters=trainer.model.parameter_count,
                left_out=self.corpus.text.left_out,
                corpus_notes=self.corpus.text.notes,
                vocabulary=last_stage.tokenizer.get_vocab_size(),
                objective_kind=self.objective_class.kind,
                precision="bf16" if self.dtype == torch.bfloat16 else "fp32",
                device=device,
            )
        )

    def write_report(self, run: PretrainingRun) -> None:
        REPORT.write(run)

    def create_trainer(self, run: PretrainingRun) -> tuple[LanguageModelTrainer, int]:
        """Return a trainer with a new model for a prepared run, and the number of tokens in its micro-batches."""
        stages = load_stages(run, self.settings)
        schedule = TrainingSchedule([stage.words for stage in stages], self.settings)
        vocab_size = stages[0].tokenizer.get_vocab_size()
        model = create_model(self.settings, vocab_size, self.objective_class.kind).to(self.device)
        backprop: Backprop
        if self.settings.is_plain or not isinstance(model, Transformer):
            backprop = partial(compute_gradients, model)
            micro_batch_tokens = self.settings.batch_tokens
        else:
            backprop = FastBackprop(model, self.settings.batch_rows, schedule.total_steps, self.distributed, self.dtype)
            micro_batch_tokens = backprop.micro_batch_tokens
        trainer = LanguageModelTrainer(model, stages, self.objective_class, schedule, backprop)
        # A small stage's rows are repeated, so that an objective that mixes tasks produces each of them.
        rows = stages[-1].rows.take(np.arange(OBJECTIVE_CHECK_ROW_COUNT), axis=0, mode="wrap").astype(np.int64)
        check_kind(trainer.objectives[stages[-1].number], rows)
        return trainer, micro_batch_tokens

    def select_validation_lines(self) -> Lines:
        _, held_out = split_curriculum(self.corpus.curriculum, self.settings)
        return held_out.lines

    def _count_words_with_held_out(self, run: PretrainingRun, stages: Sequence[PreparedStage]) -> float:
        """Return the number of words that `epochs` epochs would have if no line were held out."""
        words_per_epoch = sum(stage.words.sum() for stage in stages)
        training_share = run.table("stages")["words"].sum() / self.corpus.word_count
        return self.settings.epochs * words_per_epoch / training_share


def _check_step_count(lines: Lines, settings: PretrainSettings) -> None:
    """Refuse `epochs` or `words` that need over `MAX_STEPS` steps. The token count is estimated from the bytes."""
    if settings.steps is not None:
        return
    _, offsets = to_bytes(lines)
    token_count = (offsets[-1] - offsets[0]) / TEXT_BYTES_PER_TOKEN + DELIMITER_COUNT * len(lines)
    view_count = 1 + 2 * settings.effective_shaped_share
    passes = settings.epochs * view_count if settings.words is None else settings.words / count_words(lines).sum()
    step_count = passes * token_count / settings.batch_tokens
    if step_count > MAX_STEPS:
        name, budget = ("epochs", f"{settings.epochs:g}") if settings.words is None else ("words", settings.words)
        raise InputError(
            f"{budget} {name} of this corpus would take about {step_count:,.0f} steps, and the limit is "
            f"{MAX_STEPS:,}. Lower `{name}`, or raise `batch_tokens`."
        )


def _check_device_memory(settings: PretrainSettings, device: torch.device) -> None:
    """Refuse a model whose layers alone exceed the device's memory."""
    if device.type == "cuda":
        total_bytes = torch.cuda.get_device_properties(device).total_memory
    else:
        total_bytes = psutil.virtual_memory().total
    required_bytes = BYTES_PER_PARAMETER * settings.layer_parameters
    if required_bytes > total_bytes:
        raise InputError(
            f"Training {settings.layers} layers of width {settings.width} needs over {required_bytes / 2**30:.0f} GiB, "
            f"and the device has {total_bytes / 2**30:.0f}. Lower `width` or `layers`."
        )
