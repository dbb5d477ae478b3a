"""The options of pre-training: a word budget, a validation file, line order, configs, Muon and averaging."""

import json
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import memling
from memling.compute.checkpoints import load_tensors
from memling.lm.tokenizer_files import MASK, PAD
from memling.pretrain import babylm_rules
from memling.pretrain.models import create_model
from memling.pretrain.objectives import OBJECTIVES, Masked
from memling.pretrain.optimizers import CombinedOptimizer, Float32Muon
from memling.pretrain.schedule import TrainingSchedule
from memling.pretrain.settings import PretrainSettings
from memling.pretrain.trainer import WeightAverage, compute_target_losses
from tests.conftest import MICRO
from tests.pretrain.samples import TOKENIZERS, assert_same_results, build_rows

PLAIN = MICRO | {"curriculum": False, "shaping": "off"}
BERT = {"model_type": "bert", "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
BERT |= {"intermediate_size": 16, "max_position_embeddings": 40, "initializer_range": 0.3}
GPT2 = {"model_type": "gpt2", "n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 40, "initializer_range": 0.3}


@given(st.lists(st.lists(st.floats(0.5, 8), min_size=1, max_size=30), min_size=4, max_size=4), st.integers(33, 500))
def test_word_budget_is_met_within_one_row(stages, budget):
    stage_words = [np.array(words) for words in stages]
    schedule = TrainingSchedule(stage_words, PretrainSettings(words=budget, row_tokens=8, batch_tokens=64))
    observed = steps = 0
    for number, words in enumerate(stage_words, 1):
        for step in schedule.iter_remaining_steps(number, steps):
            observed += words[step.row_indices].sum()
            steps += 1
    assert budget - 8 <= round(observed) <= budget and all(schedule.stage_steps)


def test_word_budget_writes_last_checkpoint_and_callback_gets_every_step(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(babylm_rules, "WORDS_PER_MARK", 999)
    logged = []
    settings = PLAIN | {"steps": None, "words": 2997.0, "checkpoints": True, "average_decay": 0.9}
    run = memling.pretrain_model(corpus, tmp_path, **settings, callback=logged.append)
    assert run.manifest["words_seen"] < 2997
    assert sorted(directory.name for directory in tmp_path.glob("checkpoints/*")) == ["chck_1M", "chck_2M", "chck_3M"]
    last, final = (load_tensors(tmp_path / name / "model.safetensors", "") for name in ("checkpoints/chck_3M", "model"))
    torch.testing.assert_close(last, final, atol=0, rtol=0)

    table = run.table("training")
    pd.testing.assert_frame_equal(pd.DataFrame(logged), table)
    assert table["learning_rate"].max() == 2e-3 and (table["grad_norm"] > 0).all()


def test_validation_file_replaces_held_out_lines(write, tmp_path):
    lines, file = ["a b c d"] * 300, write("dev.txt", "a b c d\n" * 40)
    settings = PLAIN | {"steps": None, "epochs": 1, "learning_rate": 0.02, "validation": 0.5}
    run = memling.pretrain_model(lines, tmp_path / "run", **settings, validation_file=file)
    assert (run.manifest["words_seen"], run.manifest["held_out_lines"]) == (1200, 40)
    file.write_text("w x y z\n" * 40)
    with pytest.raises(memling.InputError, match="other inputs"):
        memling.pretrain_model(lines, tmp_path / "run", **settings, validation_file=file)
    other = memling.pretrain_model(lines, tmp_path / "other", **settings, validation_file=file)
    assert other.manifest["validation"]["loss"] > run.manifest["validation"]["loss"] + 1


def test_lines_are_read_in_the_given_order_in_every_epoch(tmp_path):
    lines, observed = [f"line {number}{' x' * (number % 5)}" for number in range(99, 0, -1)], []

    class RecordingObjective(Masked):
        def batch(self, rows, progress, rng):
            if progress < 1:
                observed.append(self.tokenizer.decode(rows[rows > MASK].tolist()))
            return super().batch(rows, progress, rng)

    settings = PLAIN | {"steps": None, "epochs": 2, "validation": 0, "line_order": "given"}
    memling.pretrain_model(lines, tmp_path, **settings, objective=RecordingObjective)
    assert " ".join(observed) == " ".join(lines * 2)


@pytest.mark.parametrize(("config", "name"), [(BERT, "masked"), (BERT, "causal"), (GPT2, "causal")])
def test_config_model_attends_within_each_line(write, config, name):
    settings = PretrainSettings(transformers_config=write("config.json", json.dumps(config)), mask_rate=0.6)
    model = create_model(settings, 300, name).eval()
    rows = build_rows([[[7], [8, 9, 10, 11, 12]], [[13, 14, 15], [16, 17]], [list(range(20, 30))]])
    batch = OBJECTIVES[name](settings, TOKENIZERS[0]).batch(rows, 0.0, np.random.default_rng(0))
    lines = np.split(batch.input_ids.ravel(), np.flatnonzero(batch.position_ids == 0)[1:])
    logits = torch.cat([model.model(torch.from_numpy(line[None])).logits[0] for line in lines])
    expected = model.compute_surprisals(logits[batch.target_indices], torch.from_numpy(batch.targets))
    torch.testing.assert_close(compute_target_losses(model, batch.to(model.device)), expected)

    first, changed = (model.model(torch.tensor([[PAD + 9, last]])).logits[0, 0] for last in (20, 21))
    assert torch.allclose(first, changed) == (name == "causal")


@pytest.mark.parametrize(("config", "objective"), [(BERT, "masked"), (GPT2, "causal")])
def test_model_from_a_config_trains_resumes_and_scores(corpus, write, tmp_path, interrupt, config, objective):
    settings = PLAIN | {"objective": objective, "optimiser": "muon", "average_decay": 0.5}
    settings["transformers_config"] = write("mine/config.json", json.dumps(config)).parent
    uninterrupted = memling.pretrain_model(corpus, tmp_path / "uninterrupted", **settings)
    interrupt(lambda: memling.pretrain_model(corpus, tmp_path / "resumed", **settings), 5)
    assert_same_results(memling.pretrain_model(corpus, tmp_path / "resumed", **settings), uninterrupted)
    assert json.loads((uninterrupted.path / "model/config.json").read_text())["model_type"] == config["model_type"]
    assert memling.score(uninterrupted, ["the dog plays."])["log_prob"][0] < 0


@pytest.mark.parametrize(
    ("config", "objective", "message"),
    [
        ({"model_type": "mine"}, "masked", "that Transformers knows"),
        (GPT2, "masked", "cannot make a model of kind masked"),
        (BERT, "hybrid", "causal_share=0"),
        (BERT | {"max_position_embeddings": 16}, "masked", "takes 16 tokens"),
        (BERT | {"hidden_size": 2**15}, "masked", "the limit is 2,000,000,000"),
    ],
)
def test_invalid_config_is_refused(corpus, write, tmp_path, config, objective, message):
    file = write("config.json", json.dumps(config))
    with pytest.raises(memling.InputError, match=message):
        memling.pretrain_model(corpus, tmp_path / "run", **PLAIN, objective=objective, transformers_config=file)
    assert not (tmp_path / "run").exists()


def test_fp32_muon_matches_pytorch():
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in [(24, 8), (8, 24), (24, 8), (16, 16), (8, 24)]]
    native, reference = ([matrix.clone().requires_grad_() for matrix in start] for _ in range(2))
    options = {"lr": 0.1, "weight_decay": 0.1, "adjust_lr_fn": "match_rms_adamw"}
    optimizers = [Float32Muon(native, **options), torch.optim.Muon(reference, **options)]
    for _ in range(3):
        for scale, (one, other) in enumerate(zip(native, reference, strict=True)):
            one.grad = other.grad = torch.randn_like(one) * 10**scale
        for optimizer in optimizers:
            optimizer.step()
    for first, one, other in zip(start, native, reference, strict=True):
        assert (one - other).norm() < 0.04 * (other - first).norm()


def test_muon_learning_rate_scales_only_muon_updates():
    def compute_update_norms(**rates):
        settings = PretrainSettings(layers=1, width=12, optimiser="muon", weight_decay=0, learning_rate=0.01, **rates)
        model = create_model(settings, 30)
        before = deepcopy(model)
        for parameter in model.parameters():
            parameter.grad = parameter.detach().clone()
        CombinedOptimizer(model, settings).step(0.005)
        names = ("word_embeddings", "layers.0.up_proj.weight")
        return np.array([(model.get_parameter(n) - before.get_parameter(n)).norm().item() for n in names])

    assert compute_update_norms(muon_learning_rate=0.03) / compute_update_norms() == pytest.approx([1, 3], rel=1e-3)


def test_weight_average_is_bias_corrected():
    model = torch.nn.Linear(1, 1, bias=False).requires_grad_(False)
    average = WeightAverage(model, 0.5)
    for step, value in enumerate([7.0, 14.0, 21.0], 1):
        model.weight.fill_(value)
        average.update_weights(step)
    assert average.model.weight.item() == pytest.approx((7 + 2 * 14 + 4 * 21) / 7)
