"""The built-in objectives, against Transformers and through whole runs."""

import json

import numpy as np
import pytest
import torch
import transformers
from torch.nn import functional

import memling
from memling.compute.checkpoints import load_tensors
from memling.corpus.lines import as_lines
from memling.lm.models.families import FAMILIES
from memling.lm.tokenizer_files import MASK, PAD
from memling.pretrain.gradients import FastBackprop
from memling.pretrain.models import create_model, save_model
from memling.pretrain.objectives import NO_TARGET, OBJECTIVES, Hybrid, Masked
from memling.pretrain.settings import PretrainSettings
from memling.pretrain.tokenizers.encoding import encode_lines
from tests.conftest import MICRO, get_directory_from_environment, gpu, run_python
from tests.pretrain.samples import TOKENIZERS, assert_same_results, build_rows

RECIPES = [
    ("masked", "roberta"),
    ("masked", "modernbert"),
    ("causal", "llama"),
    ("hybrid", "roberta"),
    ("hybrid", "modernbert"),
]
ROWS = build_rows([[[7, 8, 9], [10, 11]], [[11, 12, 13, 14, 15, 16]], [[17, 18, 19, 20], [21, 22, 23]]] * 2)
TOKENIZER = TOKENIZERS[0]


def save_random_model(directory, objective, architecture):
    """A model with large random weights, saved in the directory, and its objective."""
    sizes = {"layers": 2, "width": 16, "heads": 2, "row_tokens": 12, "batch_tokens": 72, "dropout": 0}
    settings = PretrainSettings(
        objective=objective, architecture=architecture, mask_rate=0.5, causal_share=0.5, **sizes
    )
    objective = OBJECTIVES[objective](settings, TOKENIZER)
    model = create_model(settings, TOKENIZER.get_vocab_size())
    torch.manual_seed(0)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    save_model(directory, model, TOKENIZER, objective.kind, settings)
    return model, objective


def compute_reference_loss(reference, kind, original, shown, is_masked, is_causal):
    """The loss of one line. Transformers computes it from the labels itself, wherever it has such an objective."""
    if kind == "causal":
        return reference(original, labels=original).loss * (original.shape[1] - 1)
    if kind == "masked":
        return reference(shown, labels=original.where(is_masked, NO_TARGET)).loss * is_masked.sum()
    mask = torch.full((original.shape[1],) * 2, -torch.inf).triu(1)[None, None] if is_causal else None
    logits = reference(original if is_causal else shown, attention_mask=mask).logits
    labels = original if is_causal else original.where(is_masked, NO_TARGET)
    return functional.cross_entropy(logits[0, :-1], labels[0, 1:], reduction="sum")


@pytest.mark.parametrize(
    ("device", "dtype", "tolerance"),
    [
        ("cpu", torch.float32, 1e-4),
        ("cpu", torch.bfloat16, 0.08),
        pytest.param("cuda", torch.bfloat16, 0.08, marks=gpu),
    ],
)
@pytest.mark.parametrize(("name", "architecture"), RECIPES)
def test_loss_and_the_gradients_equal_those_of_transformers(tmp_path, name, architecture, device, dtype, tolerance):
    model, objective = save_random_model(tmp_path, name, architecture)
    auto_class = transformers.AutoModelForCausalLM if name == "causal" else transformers.AutoModelForMaskedLM
    reference = auto_class.from_pretrained(tmp_path)
    batch = objective.batch(ROWS, 0.0, np.random.default_rng(1))
    assert len(set(batch.causal)) == (2 if name == "hybrid" else 1)

    # With the same generator, plain masking hides the same tokens as the hybrid does in its masked rows.
    masked = Masked(objective.settings, TOKENIZER).batch(ROWS, 0.0, np.random.default_rng(1))
    is_masked = np.isin(np.arange(ROWS.size), masked.target_indices)
    expected = 0
    for line in np.split(np.arange(ROWS.size), np.flatnonzero(batch.position_ids == 0)[1:]):
        arrays = [torch.from_numpy(array.ravel()[None, line]) for array in (ROWS, masked.input_ids, is_masked)]
        is_causal = batch.causal[line[0] // ROWS.shape[1]]
        if ROWS.flat[line[0]] != PAD and (is_causal or is_masked[line].any()):
            expected = expected + compute_reference_loss(reference, objective.kind, *arrays, is_causal)
    (expected / len(batch.targets)).backward()

    loss = FastBackprop(model.to(device), len(ROWS), 1, dtype=dtype)(batch)
    assert loss.item() == pytest.approx(expected.item(), rel=tolerance / 10)
    reference_parameters = dict(reference.named_parameters())
    for key, parameter in model.named_parameters():
        gradient = torch.cat(
            [reference_parameters[part].grad for part in FAMILIES[architecture].get_transformers_names(key)]
        )
        # Transformers' RoBERTa has embeddings for all 512 positions.
        assert (parameter.grad.cpu() - gradient[: len(parameter)]).norm() < tolerance * gradient.norm(), key


LOAD = """
import json, sys, torch, transformers
outputs = []
for directory in sys.argv[1:]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    auto_class = transformers.AutoModelForCausalLM if "llama" in directory else transformers.AutoModelForMaskedLM
    model, info = auto_class.from_pretrained(directory, output_loading_info=True)
    assert not any(info.values()), info
    longest = tokenizer("aa bb " * 999, truncation=True, return_tensors="pt")
    assert model(**longest).logits.isfinite().all() and longest["input_ids"].shape == (1, 512)
    text = tokenizer("aa bb cc", return_tensors="pt")
    outputs.append((text["input_ids"].tolist(), model(**text).logits[0].tolist()))
print(json.dumps([transformers.__version__, outputs]))
"""


@pytest.mark.parametrize("version", ["5.", "4.51.3"])
def test_each_model_loads_in_transformers_and_takes_512_tokens(tmp_path, version):
    path = None if version == "5." else get_directory_from_environment("MEMLING_ORACLES")
    models = {
        tmp_path / "-".join(recipe): save_random_model(tmp_path / "-".join(recipe), *recipe)[0] for recipe in RECIPES
    }
    actual, outputs = json.loads(run_python("-c", LOAD, *models, path=path))
    assert actual.startswith(version)
    for (directory, model), (ids, logits) in zip(models.items(), outputs, strict=True):
        with_markers = TOKENIZER.encode("aa bb cc").ids
        assert ids == [with_markers[:-1] if "llama" in directory.name else with_markers]
        native = model.compute_logits_at(torch.tensor(ids), torch.arange(len(ids[0])))
        torch.testing.assert_close(native, torch.tensor(logits), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("objective", "kind"), [("masked", "masked"), ("causal", "causal"), ("hybrid", "mntp")])
def test_each_objective_trains_with_every_mechanism_and_resumes(corpus, tmp_path, interrupt, objective, kind):
    settings = MICRO | {"objective": objective, "sample": 0.02, "steps": None, "words": 1700, "dropout": 0.1}
    settings |= {"context": "passage", "early_lengths": [8, 16], "masking": "word", "final_mask_rate": 0.4}
    settings |= {"optimiser": "muon", "muon_learning_rate": 5e-3, "average_decay": 0.5, "precision": "auto"}
    uninterrupted = memling.pretrain_model(corpus, tmp_path / "uninterrupted", **settings)
    for saves in (1, 8):
        interrupt(lambda: memling.pretrain_model(corpus, tmp_path / "resumed", **settings), saves)
    resumed = memling.pretrain_model(corpus, tmp_path / "resumed", **settings)
    assert_same_results(resumed, uninterrupted)
    assert uninterrupted.manifest["objective_kind"] == kind and uninterrupted.table("stages")["fine_tokens"].all()
    assert 1660 < uninterrupted.manifest["words_seen"] <= 1700
    assert (np.diff(resumed.table("training")["seconds"]) > 0).all()


def test_mask_rate_is_interpolated_linearly():
    objective = Masked(PretrainSettings(mask_rate=0.4, final_mask_rate=0.1), TOKENIZER)
    rows, rng = build_rows([[[7] * 10]] * 2000), np.random.default_rng(0)
    rates = [len(objective.batch(rows, progress, rng).targets) / 20_000 for progress in (0, 0.5, 1)]
    assert rates == pytest.approx([0.4, 0.25, 0.1], abs=0.01)


def test_words_are_masked_whole():
    words = [encode_lines(TOKENIZER, as_lines([word]))[0].tolist() for word in ("xyz", "aa", "qé")]
    rows = build_rows([[words[0] + words[1], words[2]]] * 2000, 16)
    batch = Masked(PretrainSettings(masking="word", mask_rate=0.3), TOKENIZER).batch(rows, 0, np.random.default_rng(0))
    chosen = np.isin(np.arange(rows.size), batch.target_indices)[rows.ravel() > MASK].reshape(2000, -1)
    by_word = np.split(chosen, np.cumsum([len(word) for word in words[:-1]]), axis=1)
    assert all((word == word[:, :1]).all() for word in by_word) and len(words[0]) > 1
    assert [word.mean() for word in by_word] == pytest.approx([0.3] * 3, abs=0.03)
    assert (by_word[0][:, 0] & by_word[1][:, 0]).mean() == pytest.approx(0.09, abs=0.02)


def test_hybrid_has_its_share_of_causal_rows():
    batch = Hybrid(PretrainSettings(), TOKENIZER).batch(np.tile(ROWS, (1000, 1)), 0, np.random.default_rng(0))
    assert batch.causal.mean() == pytest.approx(1 / 16, abs=0.01)


def test_untrained_positions_repeat_trained_embeddings(tmp_path):
    model, _ = save_random_model(tmp_path, "masked", "roberta")
    saved = load_tensors(tmp_path / "model.safetensors", "")["roberta.embeddings.position_embeddings.weight"]
    assert torch.equal(saved[:14], model.position_embeddings) and torch.equal(saved[14:], saved[2:-12])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"architecture": "llama"}, "llama of kind masked"),
        ({"objective": "causal", "architecture": "roberta"}, "always trains a Llama"),
        ({"words": 5000}, "Set only one"),
        ({"steps": None, "words": 10}, "a row for each stage"),
        ({"steps": None, "words": 1e12}, "Lower `words`"),
        ({"early_lengths": [8]}, "one entry for each"),
        ({"early_until": [0.9, 0.7]}, "rising order"),
        ({"precision": "bf16", "backend": "plain"}, "and `transformers_config` train in fp32"),
        ({"validation_file": "absent.txt"}, "validation_file.*absent.txt"),
        ({"transformers_config": "absent.json"}, "absent.json does not exist"),
    ],
)
def test_invalid_settings_are_refused_before_a_directory_is_created(corpus, tmp_path, settings, message):
    with pytest.raises(memling.InputError, match=message):
        memling.pretrain_model(corpus, tmp_path / "run", **MICRO | settings)
    assert not (tmp_path / "run").exists()
