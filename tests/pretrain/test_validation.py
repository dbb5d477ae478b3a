import re

import numpy as np
import pandas as pd
import pytest

import memling
from memling.pretrain.data import preparation
from memling.pretrain.data.packing import Packing
from memling.pretrain.models import create_model
from memling.pretrain.objectives import Masked
from memling.pretrain.report import format_training_loss
from memling.pretrain.settings import PretrainSettings
from memling.pretrain.validation import compute_validation_loss, estimate_mean_loss
from tests.conftest import MICRO
from tests.pretrain.samples import TOKENIZERS


def test_held_out_lines_are_not_trained_on(write, tmp_path):
    path = write("a.txt", "".join(f"{number} a b c\n" for number in range(200)))
    run = memling.pretrain_model(
        path, tmp_path / "run", **MICRO | {"steps": None, "epochs": 1}, validation=0.1, shaping="off"
    )
    assert run.manifest["held_out_lines"] == 20 and run.manifest["words_seen"] == 4 * 180
    assert run.table("training")["validation_loss"].count() == 4
    assert run.table("training")["validation_loss"].iloc[-1] == run.manifest["validation"]["loss"]


def simulate_losses(rng, lines, line_spread):
    """Skewed losses in lines of very unequal length. A line's tokens share its difficulty. The true mean is 6."""
    numbers = np.repeat(np.arange(lines), np.ceil(rng.lognormal(0.5, 1, lines)).astype(int))
    difficulty = 3 + line_spread * (rng.gamma(4, 0.5, lines) - 2)
    return rng.gamma(2, 1.5, len(numbers)) + difficulty[numbers], numbers


@pytest.mark.parametrize("lines", [13, 20, 120])
@pytest.mark.parametrize("line_spread", [0, 1.5])
def test_validation_interval_covers_the_true_loss(lines, line_spread):
    rng = np.random.default_rng(0)
    actual = [estimate_mean_loss(*simulate_losses(rng, lines, line_spread)) for _ in range(2000)]
    assert 0.935 < np.mean([result["low"] < 6 < result["high"] for result in actual]) < 0.975


@pytest.mark.parametrize("steps", [13, 20, 120])
def test_training_interval_covers_the_true_loss(steps):
    rng, covered = np.random.default_rng(0), []
    lines_per_step, repeats = 16, 600
    for _ in range(repeats):
        losses, lines = simulate_losses(rng, steps * lines_per_step, 1.5)
        step_losses = np.bincount(lines // lines_per_step, losses) / np.bincount(lines // lines_per_step)
        table = pd.DataFrame({"stage": 1, "loss": np.concatenate([np.full(9 * steps, 9.0), step_losses])})
        low, high = re.search(r"interval (\S+) to (\S+)\)", format_training_loss(table)).groups()
        covered.append(float(low) <= 6 <= float(high))
    assert 0.925 < np.mean(covered) < 0.98


def test_validation_on_one_split_line_has_no_interval():
    settings = PretrainSettings(layers=1, width=12, row_tokens=12, batch_tokens=24)
    model, objective = create_model(settings, 300), Masked(settings, TOKENIZERS[0])
    has_interval = []
    for lengths in ([200], [100, 100]):
        packing = Packing(np.array(lengths), 12, np.random.default_rng(0))
        held_out = preparation.ValidationRows(
            packing.build_rows(np.arange(5, 205, dtype=np.uint16)), packing.get_piece_line_indices()
        )
        has_interval.append(compute_validation_loss(model, held_out, objective, settings, 96)["low"] is not None)
    assert has_interval == [False, True]
