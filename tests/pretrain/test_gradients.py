from functools import partial

import numpy as np
import pytest
import torch

import memling
from memling.compute.checkpoints import load_tensors
from memling.lm.tokenizer_files import END, PAD, START
from memling.pretrain import gradients
from memling.pretrain.gradients import FastBackprop, pad_batch
from memling.pretrain.models import create_model
from memling.pretrain.objectives import Batch
from memling.pretrain.settings import PretrainSettings
from memling.pretrain.trainer import compute_gradients, compute_target_losses
from tests.conftest import MICRO, gpu, run_two_processes, to_cli_options
from tests.pretrain.samples import build_masked_batch, build_rows


@pytest.fixture
def model():
    return create_model(PretrainSettings(layers=1, width=12, row_tokens=12, batch_tokens=24, dropout=0), 30)


def test_unequal_micro_batches_give_the_full_batch_gradient(model, monkeypatch):
    ids = np.arange(5, 29).reshape(2, 12)
    batch = Batch(
        ids, np.tile(np.arange(12), (2, 1)), np.zeros(2, bool), np.array([3, *range(13, 22)]), np.arange(10, 20)
    )
    actual = []
    for tokens in (24, 12):
        monkeypatch.setattr(gradients, "CPU_MICRO_BATCH_TOKENS", tokens)
        FastBackprop(model, 2, 1)(batch)
        actual.append([parameter.grad for parameter in model.parameters()])
    torch.testing.assert_close(*actual)


def test_batch_with_nothing_to_mask_has_a_finite_loss(model):
    rows = np.array([[START, END] + [PAD] * 10], np.uint16)
    for function in (FastBackprop(model, 1, 1), partial(compute_gradients, model)):
        assert function(build_masked_batch(rows, 1.0, range(5, 30)), 0) == 0
    assert not any(parameter.grad.any() for parameter in model.parameters())


def test_plain_back_end_runs_no_fast_code_and_trains_the_same_model(corpus, tmp_path, monkeypatch):
    settings = MICRO | {"sample": 0.02, "shaped_share": 0.05, "dropout": 0.0}
    fast = memling.pretrain_model(corpus, tmp_path / "fast", **settings)
    for name in ("lexicon.learning.ActivationEngine", "lexicon.lexicon.Trie", "pretrain.job.FastBackprop"):
        monkeypatch.setattr(f"memling.{name}", None)
    plain = memling.pretrain_model(corpus, tmp_path / "plain", **settings, backend="plain")
    assert plain.table("stages").equals(fast.table("stages"))
    weights = [load_tensors(run.path / "model/model.safetensors", "") for run in (fast, plain)]
    torch.testing.assert_close(*weights, atol=2e-5, rtol=0)


@pytest.mark.parametrize("recipe", [{}, {"dropout": 0.1, "batch_tokens": 3 * gradients.CPU_MICRO_BATCH_TOKENS}])
def test_two_torchrun_processes_give_the_weights_of_one(corpus, tmp_path, recipe):
    one = memling.pretrain_model(corpus, tmp_path / "one", **MICRO | recipe)
    assert (
        run_two_processes("pretrain", corpus, *to_cli_options(MICRO | recipe), "--out", tmp_path / "two").count(
            "Report:"
        )
        == 1
    )
    weights = [load_tensors(tmp_path / name / "model/model.safetensors", "") for name in ("one", "two")]
    torch.testing.assert_close(*weights, atol=2e-5, rtol=0)
    two = memling.Run.load(tmp_path / "two")
    assert np.allclose(*(run.table("training").drop(columns="seconds") for run in (one, two)), 1e-4, equal_nan=True)
    assert "2 processes" in two.manifest["device"]


@gpu
def test_compiled_and_resumed_gpu_losses_match_cpu(corpus, trained, tmp_path, monkeypatch, interrupt):
    monkeypatch.setattr(gradients, "MIN_MICRO_BATCHES_TO_COMPILE", 1)

    def run_pretraining():
        return memling.pretrain_model(corpus, tmp_path, **MICRO | {"steps": 200, "device": "cuda"})

    interrupt(run_pretraining, 20)
    assert (run_pretraining().table("training")["loss"] - trained.table("training")["loss"]).abs().mean() < 0.02


@gpu
def test_dropout_in_a_replayed_step_follows_the_seed():
    model = create_model(PretrainSettings(layers=1, width=48, row_tokens=16, dropout=0.3), 40).cuda()
    batch = build_masked_batch(np.arange(5, 37).reshape(2, 16), 0.5, range(5, 40))
    backprop, losses = FastBackprop(model, 2, 1), []
    for seed in (0, 1, 2, 1):
        losses.append(backprop(batch, seed).item())
    assert losses[1] == losses[3] != losses[2]


@pytest.mark.parametrize("micro_batch_tokens", [12, 24, 2048])
def test_fast_gradients_equal_reference(model, monkeypatch, micro_batch_tokens):
    monkeypatch.setattr(gradients, "CPU_MICRO_BATCH_TOKENS", micro_batch_tokens)
    rows = build_rows([[[7, 8, 9], [10]], [[11, 12, 13, 14]], [[15], [16, 17, 18]]])
    batch = build_masked_batch(rows, 0.7, range(5, 30))._replace(causal=np.array([False, True, True]))
    actual = []
    for function in (partial(compute_gradients, model), FastBackprop(model, 3, 1)):
        actual.append([function(batch, 0), *(parameter.grad for parameter in model.parameters())])
    torch.testing.assert_close(*actual)


def test_padding_for_a_cuda_graph_adds_no_loss(model):
    batch = build_masked_batch(build_rows([[[7, 8, 9], [10]]]), 1.0, range(5, 30))
    expected = torch.cat([compute_target_losses(model, batch.to(model.device)), torch.zeros(60)])
    torch.testing.assert_close(compute_target_losses(model, pad_batch(batch, 3, 64).to(model.device)), expected)
