"""What a model is trained to predict. An objective is one file here, and one line in `OBJECTIVES`."""

from typing import get_args

import numpy as np

from memling.corpus.lines import Ints
from memling.errors import InputError
from memling.lm.settings import ModelKind
from memling.pretrain.objectives.base import NO_TARGET, Batch, Objective, TensorBatch
from memling.pretrain.objectives.causal import Causal
from memling.pretrain.objectives.hybrid import Hybrid
from memling.pretrain.objectives.masked import Masked
from memling.runs.classes import get_class_name, load_class

__all__ = [
    "NO_TARGET",
    "OBJECTIVES",
    "Batch",
    "Causal",
    "Hybrid",
    "Masked",
    "Objective",
    "TensorBatch",
    "check_kind",
    "load_objective",
]

OBJECTIVES: dict[str, type[Objective]] = {
    "masked": Masked,
    "causal": Causal,
    "hybrid": Hybrid,
}
KIND_DESCRIPTIONS: dict[ModelKind, str] = {
    "masked": "predicts each target at its own position, and sees the whole line",
    "causal": "predicts the next token, with causal=True",
    "mntp": "predicts each target from the position before it, and sees the whole line",
}


def load_objective(name_or_class: str | type) -> type[Objective]:
    """Return the class that a value of the setting `objective` names."""
    objective_class = load_class("objective", name_or_class, OBJECTIVES)
    if not issubclass(objective_class, Objective) or objective_class.batch is Objective.batch:
        raise InputError(
            f"Setting objective={get_class_name(name_or_class)!r}: the class must derive from "
            "memling.pretrain.objectives.Objective, and define the method `batch`."
        )
    if getattr(objective_class, "kind", None) not in get_args(ModelKind):
        raise InputError(
            f"Setting objective={get_class_name(name_or_class)!r}: the class must say how its model is to be scored, "
            'with kind = "masked", "causal" or "mntp".'
        )
    return objective_class


def check_kind(objective: Objective, rows: Ints) -> None:
    """Refuse an objective whose model would be scored on a task that it does not learn.

    An objective may mix tasks, so one row of its `kind` in a batch from the end of training is enough.
    """
    batch = objective.batch(rows, 1.0, np.random.default_rng(0))
    expected = rows if objective.kind == "masked" else np.roll(rows, -1, axis=1)
    is_wrong = batch.targets != expected.ravel()[batch.target_indices]
    target_rows = batch.target_indices // rows.shape[1]
    has_expected_attention = batch.causal[target_rows] == (objective.kind == "causal")
    matching_rows = np.setdiff1d(target_rows[has_expected_attention], target_rows[is_wrong])
    if len(batch.targets) and not len(matching_rows):
        raise InputError(
            f'The objective {get_class_name(type(objective))} has kind = "{objective.kind}", but no row of its batch '
            f"{KIND_DESCRIPTIONS[objective.kind]}. Correct its `kind` or its labels, and use a new directory."
        )
