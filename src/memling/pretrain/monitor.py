"""The work between training steps: validation, BabyLM's checkpoints, the callback, and saving the state."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from memling.compute.checkpoints import Checkpoint, SaveTimer
from memling.pretrain.babylm_rules import list_checkpoint_names
from memling.pretrain.data.preparation import PreparedStage
from memling.pretrain.manifest import ValidationRecord
from memling.pretrain.models import save_model
from memling.pretrain.schedule import TrainingStep
from memling.pretrain.trainer import LanguageModelTrainer
from memling.pretrain.validation import compute_validation_loss, get_validation_interval

StepCallback = Callable[[dict[str, Any]], object]
"""A user's function that is given each step's row of the table `training`."""


class TrainingMonitor:
    """Runs on rank 0 after each step.

    `resume_checkpoint` is the trainer's state, which is overwritten periodically and deleted when the run finishes.
    BabyLM's checkpoints are model directories, which are saved at fixed numbers of words seen and are kept.
    """

    def __init__(
        self,
        trainer: LanguageModelTrainer,
        resume_checkpoint: Checkpoint,
        babylm_checkpoint_directory: Path,
        micro_batch_tokens: int,
        callback: StepCallback | None,
    ) -> None:
        self.trainer = trainer
        self.resume_checkpoint = resume_checkpoint
        self.babylm_checkpoint_directory = babylm_checkpoint_directory
        self.micro_batch_tokens = micro_batch_tokens
        self.callback = callback
        self.save_timer = SaveTimer()
        self.words_seen = float(trainer.history.words.sum())
        self.latest_validation: ValidationRecord | None = None

    def handle_step(self, stage: PreparedStage, step: TrainingStep) -> None:
        history = self.trainer.history
        if step.ends_stage or history.steps_done % get_validation_interval(self.trainer.schedule.total_steps) == 0:
            self.latest_validation = self.validate_stage(stage, step.row_tokens)
            if self.latest_validation:
                history.validation_losses[step.index] = self.latest_validation["loss"]

        words_before = self.words_seen
        self.words_seen += history.words[step.index]
        self.save_babylm_checkpoints(list_checkpoint_names(words_before, self.words_seen), stage)

        if self.callback:
            (row,) = history.build_table(step.index).to_dict("records")
            self.callback({str(column): value for column, value in row.items()})

        if self.save_timer.is_due():
            history.check_losses()
            with self.save_timer:
                self.resume_checkpoint.save(self.trainer.state_dict())

    def validate_stage(self, stage: PreparedStage, row_tokens: int) -> ValidationRecord | None:
        if not stage.held_out:
            return None
        trainer = self.trainer
        objective = trainer.objectives[stage.number]
        return compute_validation_loss(
            trainer.output_model, stage.held_out[row_tokens], objective, trainer.settings, self.micro_batch_tokens
        )

    def save_babylm_checkpoints(self, names: list[str], stage: PreparedStage) -> None:
        if self.trainer.settings.checkpoints:
            for name in names:
                self.save_model(self.babylm_checkpoint_directory / name, stage)

    def save_model(self, directory: Path, stage: PreparedStage) -> None:
        trainer = self.trainer
        save_model(
            directory, trainer.output_model, stage.tokenizer, trainer.objectives[stage.number].kind, trainer.settings
        )
