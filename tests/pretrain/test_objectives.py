import sys
from functools import partial

import numpy as np
import pytest
import torch

import memling
from memling.evaluate.finetuning.classifiers import create_classifier
from memling.lm.loading import load_pretrained
from memling.lm.tokenizer_files import END, MASK, PAD
from memling.pretrain import job
from memling.pretrain.data.packing import Packing
from memling.pretrain.objectives import NO_TARGET, Batch, Masked, Objective
from tests.conftest import MICRO
from tests.pretrain.samples import assert_same_results, build_masked_batch, build_rows


def test_masking_is_15_percent_at_80_10_10_on_full_rows():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 40, 20_000)
    rows = Packing(lengths, 128, rng).build_rows(np.full(lengths.sum(), 9, np.uint16))
    assert (rows == PAD).mean() < 0.02
    batch = build_masked_batch(rows, 0.15, [20, 21])
    shown = batch.input_ids.ravel()[batch.target_indices]
    assert set(batch.targets) == {9} and set(shown) == {MASK, 9, 20, 21}
    assert len(shown) / lengths.sum() == pytest.approx(0.15, abs=0.003)
    assert [(shown == MASK).mean(), (shown == 9).mean()] == pytest.approx([0.8, 0.1], abs=0.01)
    assert np.array_equal(np.delete(batch.input_ids, batch.target_indices), np.delete(rows, batch.target_indices))


class SpanMasking(Masked):
    def batch(self, rows, progress, rng):
        starts = rng.random(rows.shape) < self.settings.mask_rate / 2
        return self.mask_tokens(rows, starts | np.roll(starts, 1, axis=1), rng)


class NextToken(Objective):
    """It shares no code with masking."""

    kind = "causal"

    def batch(self, rows, progress, rng):
        labels = np.where(np.isin(rows, [END, PAD]), NO_TARGET, np.roll(rows, -1, axis=1))
        return Batch.from_labels(rows, rows, labels, causal=True)


class MaskedNextToken(Masked):
    kind = "mntp"

    def batch(self, rows, progress, rng):
        batch = super().batch(rows, progress, rng)
        return batch._replace(target_indices=batch.target_indices - 1)


class Undeclared(Objective):
    batch = NextToken.batch


class Misdeclared(Masked):
    batch = NextToken.batch


class Unfinished(Objective):
    pass


@pytest.mark.parametrize("objective", [SpanMasking, NextToken])
def test_custom_objective_trains_validates_resumes_and_saves(corpus, tmp_path, interrupt, objective):
    settings = MICRO | {"steps": 40, "curriculum": False, "shaping": "off", "dropout": 0.1, "validation": 0.05}
    name = f"{__name__}:{objective.__name__}"
    uninterrupted = memling.pretrain_model(corpus, tmp_path / "uninterrupted", **settings, objective=objective)
    interrupt(lambda: memling.pretrain_model(corpus, tmp_path / "resumed", **settings, objective=objective), 3)
    resumed = memling.pretrain_model(corpus, tmp_path / "resumed", **settings, objective=name)
    assert_same_results(resumed, uninterrupted)

    validation = uninterrupted.manifest["validation"]
    assert validation["low"] < validation["loss"] < validation["high"] < uninterrupted.table("training")["loss"][0]
    assert uninterrupted.manifest["settings"]["objective"] == uninterrupted.manifest["inputs"][-1]["name"] == name
    assert name in memling.write_report(uninterrupted.path).read_text(encoding="utf-8")


def test_causal_model_is_saved_and_scored_as_causal(corpus, tmp_path, monkeypatch):
    models, new_model = [], job.create_model
    monkeypatch.setattr(job, "create_model", lambda *arguments: models.append(new_model(*arguments)) or models[-1])
    run = memling.pretrain_model(corpus, tmp_path, **MICRO, shaping="off", objective=NextToken)
    pretrained = load_pretrained(run)
    assert pretrained.kind == "causal"

    ids = torch.tensor([pretrained.tokenizer.encode("the dog plays.").ids])
    positions = torch.arange(ids.numel())
    hidden = models[0].eval()(ids, positions, positions[None], causal=torch.tensor([True]))
    surprisals = models[0].compute_surprisals(hidden[:-1], ids[0, 1:])
    assert memling.score(run, ["the dog plays."])["log_prob"][0] == pytest.approx(-surprisals.sum().item(), abs=1e-4)
    with pytest.raises(memling.InputError, match="kind=masked does not fit"):
        load_pretrained(run, "masked")
    with pytest.raises(memling.InputError, match="first token"):
        create_classifier(pretrained, 2)


def test_mntp_objective_is_saved_as_mntp(corpus, tmp_path):
    run = memling.pretrain_model(corpus, tmp_path, **MICRO, shaping="off", objective=MaskedNextToken)
    assert load_pretrained(run).kind == "mntp"


def test_kind_that_cannot_be_saved_or_is_not_trained_is_refused(corpus, tmp_path):
    with pytest.raises(memling.InputError, match="architecture=roberta"):
        memling.pretrain_model(corpus, tmp_path / "run", **MICRO, architecture="modernbert", objective=NextToken)
    assert not (tmp_path / "run").exists()
    with pytest.raises(memling.InputError, match="no row of its batch"):
        memling.pretrain_model(corpus, tmp_path / "run", **MICRO, shaping="off", objective=Misdeclared)


def test_objective_progress_spans_all_stages(corpus, tmp_path):
    observed = []

    class RecordingObjective(Masked):
        def batch(self, rows, progress, rng):
            observed.append(progress)
            return super().batch(rows, progress, rng)

    memling.pretrain_model(corpus, tmp_path, **MICRO, shaping="off", objective=RecordingObjective)
    assert observed[-12:] == [step / 12 for step in range(12)]


def test_run_does_not_resume_with_other_code_and_opens_without_it(corpus, write, tmp_path, interrupt, monkeypatch):
    source = "from memling.pretrain.objectives import Masked\n\nclass Mine(Masked):\n    version = {}\n"
    monkeypatch.syspath_prepend(write("my_objective.py", source.format(1)).parent)
    train = partial(
        memling.pretrain_model, corpus, tmp_path / "run", **MICRO, shaping="off", objective="my_objective:Mine"
    )
    interrupt(train, 1)
    write("my_objective.py", source.format(22))
    with pytest.raises(memling.InputError, match="other inputs"):
        train()
    write("my_objective.py", source.format(1))
    train()
    del sys.modules["my_objective"]
    memling.write_report(tmp_path / "run")
    assert "my_objective" not in sys.modules


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        ("maskd", "Did you mean 'masked'"),
        ("absent:Thing", "cannot be imported"),
        (dict, "derive"),
        (Unfinished, "batch"),
        (Undeclared, "kind ="),
    ],
)
def test_bad_objective_is_refused_before_a_directory_is_created(corpus, tmp_path, objective, message):
    with pytest.raises(memling.InputError, match=message):
        memling.pretrain_model(corpus, tmp_path / "run", **MICRO, objective=objective)
    assert not (tmp_path / "run").exists()


def test_labels_of_another_shape_are_named():
    rows = build_rows([[[7, 8]]])
    with pytest.raises(memling.InputError, match=r"`labels` of \(1, 11\)"):
        Batch.from_labels(rows, rows, rows[:, 1:])
