"""The loss on held-out lines, with its 95% interval."""

import hashlib
import math

import numpy as np
import torch
from scipy.special import stdtrit

from memling.corpus.lines import Ints
from memling.lm.settings import ModelKind
from memling.lm.tokenizer_files import START
from memling.pretrain.data.preparation import ValidationRows
from memling.pretrain.manifest import ValidationRecord
from memling.pretrain.models import LanguageModel
from memling.pretrain.objectives import Batch, Objective
from memling.pretrain.settings import PretrainSettings
from memling.pretrain.trainer import compute_target_losses
from memling.stats.estimate import compute_jackknife_variance
from memling.stats.intervals import Floats
from memling.stats.rng import create_rng

VALIDATION_COUNT = 20
MIN_VALIDATION_INTERVAL = 50


def get_validation_interval(total_steps: int) -> int:
    return max(MIN_VALIDATION_INTERVAL, total_steps // VALIDATION_COUNT)


@torch.no_grad()
def compute_validation_loss(
    model: LanguageModel,
    held_out: ValidationRows,
    objective: Objective,
    settings: PretrainSettings,
    micro_batch_tokens: int,
) -> ValidationRecord | None:
    """Return the loss on targets that do not depend on the seed, or None if there are fewer than two."""
    rows = held_out.rows
    if settings.steps is not None:
        # A run of a few steps would otherwise spend most of its time here.
        rows = rows[: settings.batch_tokens // rows.shape[1] * math.ceil(settings.steps / MIN_VALIDATION_INTERVAL)]
    batch = objective.validation_batch(rows.astype(np.int64), create_rng(0, "validation"))
    if len(batch.targets) < 2:
        return None

    parts = batch.split(max(1, micro_batch_tokens // rows.shape[1]))
    model.eval()
    # Compiled layers would otherwise be recompiled for these few passes.
    with torch.compiler.set_stance("force_eager"):
        losses = torch.cat([compute_target_losses(model, part.to(model.device)) for part in parts])
    model.train()

    pieces = np.cumsum(rows == START) - 1
    result = estimate_mean_loss(losses.double().cpu().numpy(), held_out.line_numbers[pieces[batch.target_indices]])
    return result | ValidationRecord(task=_hash_task(batch, objective.kind))


def _hash_task(batch: Batch, kind: ModelKind) -> str:
    # An mntp model reads the same masked tokens one position earlier.
    positions = batch.target_indices + 1 if kind == "mntp" else batch.target_indices
    layout = b"".join(array.tobytes() for array in (batch.position_ids, batch.causal, positions))
    return hashlib.sha256(layout).hexdigest()[:16]


def estimate_mean_loss(losses: Floats, line_numbers: Ints) -> ValidationRecord:
    """Return the mean of the targets' losses, with an interval that treats lines as the independent units.

    The standard error is the jackknife's, leaving out a line at a time. Long lines weigh more than short ones, so the
    degrees of freedom come from Kish's effective number of lines. The plain cluster-robust interval is too narrow where
    there are few lines of unequal length.
    """
    mean = float(losses.mean())
    _, lines, counts = np.unique(line_numbers, return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return ValidationRecord(loss=mean, low=None, high=None)
    sums = np.bincount(lines, losses)
    means_without_line = (sums.sum() - sums) / (counts.sum() - counts)
    standard_error = np.sqrt(compute_jackknife_variance(means_without_line))
    effective_lines = counts.sum() ** 2 / (counts**2).sum()
    half_width = float(stdtrit(max(1.0, effective_lines - 1), 0.975) * standard_error)
    return ValidationRecord(loss=mean, low=max(0.0, mean - half_width), high=mean + half_width)
