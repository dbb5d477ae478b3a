import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForMaskedLM, AutoTokenizer

import memling
from memling.compute import matmul
from memling.lm.loading import load_pretrained
from memling.lm.model_files import save_pretrained
from memling.lm.models.base import TransformerConfig
from memling.lm.models.families import FAMILIES, get_model_type
from memling.lm.models.layers import apply_dropout, compute_attention
from memling.pretrain.gradients import FastBackprop
from tests.conftest import get_directory_from_environment, gpu, run_python
from tests.pretrain.samples import build_masked_batch, build_rows

LINES = [[7, 8, 9], [10], [11, 12, 13, 14, 15, 16], [17, 18, 19, 20]]
TEXTS = ["the dog plays.", "Müller's ä 猫 🙂", "A: who?\nB: me", " look at that"]


@pytest.fixture(params=["roberta", "modernbert"])
def model(request):
    torch.manual_seed(0)
    sizes = TransformerConfig(50, layers=3, width=32, heads=2, inner_width=64, max_tokens=12, dropout=0.0)
    model = FAMILIES[request.param].model_class(sizes)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return model


@pytest.mark.parametrize(
    ("device", "min_onednn_size", "tolerance"),
    [("cpu", 1 << 40, 1e-4), ("cpu", 1, 1e-4), pytest.param("cuda", 1, 0.08, marks=gpu)],
)
def test_logits_and_gradients_equal_transformers(
    model, trained, tmp_path, monkeypatch, device, min_onednn_size, tolerance
):
    monkeypatch.setattr(matmul, "MIN_ONEDNN_SIZE", min_onednn_size)
    save_pretrained(tmp_path, model, load_pretrained(trained.path).tokenizer)
    reference = AutoModelForMaskedLM.from_pretrained(tmp_path)
    batch = build_masked_batch(build_rows([LINES[:2], LINES[2:3], LINES[3:]]), 0.6, range(5, 50))

    # Transformers gets each line alone, and gives logits everywhere.
    flat = torch.from_numpy(batch.input_ids.ravel())
    lines = flat.tensor_split(np.flatnonzero(batch.position_ids.ravel() == 0)[1:].tolist())
    expected = torch.cat([reference(line[None]).logits[0] for line in lines])[batch.target_indices]
    torch.nn.functional.cross_entropy(expected, torch.from_numpy(batch.targets)).backward()

    model.to(device)
    ids, positions, _, selected, _ = (torch.from_numpy(array).to(device) for array in batch)
    with torch.no_grad():
        torch.testing.assert_close(
            model.compute_logits(model(ids, selected, positions)).cpu(), expected, atol=1e-4, rtol=1e-4
        )
    backprop = FastBackprop(model, 4, 1)
    # On a GPU the first call is recorded and the second is a replay.
    backprop(batch.split(2)[0])
    backprop(batch)
    reference_parameters = dict(reference.named_parameters())
    assert sum(p.numel() for p in model.parameters()) == sum(p.numel() for p in reference_parameters.values())
    for name, parameter in model.named_parameters():
        parts = FAMILIES[get_model_type(model)].get_transformers_names(name)
        gradient = torch.cat([reference_parameters[part].grad for part in parts])
        assert (parameter.grad.cpu() - gradient).norm() < tolerance * gradient.norm(), name


def test_packed_line_is_independent_of_other_lines(model):
    def compute_states(neighbour):
        batch = build_masked_batch(build_rows([[LINES[0], neighbour]]), 0, range(5, 50))
        return model(torch.from_numpy(batch.input_ids), torch.arange(5), torch.from_numpy(batch.position_ids))

    assert torch.equal(compute_states([20, 21]), compute_states([30, 31, 32, 33]))


def test_only_causal_rows_are_independent_of_later_tokens(model):
    def compute_first_states(last_token):
        rows = build_rows([[LINES[1], [7, 8, last_token]]] * 2)
        batch = build_masked_batch(rows, 0, range(5, 50))
        selected = torch.arange(24).view(2, 12)[:, 3:6].flatten()
        causal = torch.tensor([True, False])
        return model(torch.from_numpy(rows), selected, torch.from_numpy(batch.position_ids), causal).chunk(2)

    assert list(map(torch.equal, compute_first_states(20), compute_first_states(30), strict=False)) == [True, False]


def test_dropout_has_its_rate_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = apply_dropout(torch.ones(999, 1001), 0.1)
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.002)
    assert dropped.mean() == pytest.approx(1, abs=0.002)


def test_dropout_attention_path_equals_fused_attention():
    query, key, value = torch.randn(3, 2, 2, 6, 4, generator=torch.Generator().manual_seed(0))
    mask = torch.full((6, 6), -torch.inf).triu(1)
    torch.testing.assert_close(
        compute_attention(query, key, value, mask, 1e-9), compute_attention(query, key, value, mask, 0)
    )


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 40), st.booleans(), st.booleans())
def test_fast_linear_equals_pytorch(rows, inputs, outputs, transposed, with_bias):
    generator = torch.Generator().manual_seed(0)
    x, w, b, g = (
        torch.randn(shape, generator=generator, requires_grad=True)
        for shape in ((rows, inputs), (outputs, inputs), (outputs,), (rows, outputs))
    )
    arguments = (x, w.T.contiguous().T if transposed else w, *([b] * with_bias))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matmul, "MIN_ONEDNN_SIZE", 1)
        results = [f(*arguments) for f in (matmul.linear, torch.nn.functional.linear)]
        fast, plain = ((out, *torch.autograd.grad(out, arguments, g)) for out in results)
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-4)


LOAD = """
import json, sys, transformers
directory, texts = sys.argv[1], json.loads(sys.argv[2])
tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
model, info = transformers.AutoModelForMaskedLM.from_pretrained(directory, output_loading_info=True)
assert not any(info.values()) and len(tokenizer) == model.config.vocab_size, info
outputs = [(tokenizer(t)["input_ids"], model(**tokenizer(t, return_tensors="pt")).logits[0].tolist()) for t in texts]
print(json.dumps([transformers.__version__, outputs]))
"""


@pytest.mark.parametrize("version", ["5.", "4.51.3"])
@pytest.mark.parametrize("run", ["trained", "strong"])
def test_saved_model_loads_in_transformers(request, run, version):
    trained = request.getfixturevalue(run)
    path = None if version == "5." else get_directory_from_environment("MEMLING_ORACLES")
    actual, outputs = json.loads(run_python("-c", LOAD, trained.path / "model", json.dumps(TEXTS), path=path))
    assert actual.startswith(version)
    native = load_pretrained(trained.path)
    for text, (ids, logits) in zip(TEXTS, outputs, strict=True):
        assert native.tokenizer.encode(text).ids == ids
        compute_states = native.model(torch.tensor([ids]), torch.arange(len(ids)))
        torch.testing.assert_close(
            native.model.compute_logits(compute_states), torch.tensor(logits), atol=1e-4, rtol=1e-4
        )


def test_mask_token_includes_the_preceding_space(trained):
    tokenizer = AutoTokenizer.from_pretrained(trained.path / "model")
    whole, masked = tokenizer(["the dog plays.", "the <mask> plays."])["input_ids"]
    assert masked == [*whole[:2], tokenizer.mask_token_id, *whole[3:]]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", '{"model_type": "gpt2"}', "masked or causal"),
        ("model.safetensors", "cut short", "damaged"),
        ("tokenizer.json", '{"<mask>"', "damaged"),
    ],
)
def test_model_that_cannot_be_used_is_refused(trained, tmp_path, file, content, message):
    directory = shutil.copytree(trained.path / "model", tmp_path / "model")
    (directory / file).write_text(content)
    with pytest.raises(memling.InputError, match=message):
        load_pretrained(directory)
