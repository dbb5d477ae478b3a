"""A directory is loaded as a native model only if the outputs equal those of Transformers."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from memling.compute.checkpoints import load_tensors, save_tensors
from memling.lm.model_files import load_native_model
from tests.conftest import run_python

TEXTS = ["The dog plays.", " look at  that", "Müller's 猫 dog"]
ORIGINAL_ROBERTA = {
    "tokenizer_config": lambda config: config.clear(),
    "tokenizer": lambda file: [
        file[part].update(add_prefix_space=False) for part in ("pre_tokenizer", "post_processor")
    ],
}


def copy_with_edits(source, directory, **edits):
    """A copy of a model directory. Each JSON file that is named gets new entries, or is changed by a function."""
    shutil.copytree(source, directory)
    for name, edit in edits.items():
        file = directory / f"{name}.json"
        content = json.loads(file.read_text(encoding="utf-8")) if file.exists() else {}
        if callable(edit):
            edit(content)
        else:
            content.update(edit)
        file.write_text(json.dumps(content), encoding="utf-8")
    return directory


def load_directory(directory):
    return load_native_model(directory, json.loads((directory / "config.json").read_text()))


def assert_matches_transformers(directory):
    model, tokenizer = load_directory(directory)
    reference_model, reference_tokenizer = (
        AutoModelForMaskedLM.from_pretrained(directory),
        AutoTokenizer.from_pretrained(directory),
    )
    for text in TEXTS:
        ids = reference_tokenizer(text, return_tensors="pt")["input_ids"]
        assert tokenizer.encode(text).ids == ids[0].tolist()
        logits = model.eval().compute_logits_at(ids, torch.arange(ids.numel()))
        torch.testing.assert_close(logits, reference_model(ids).logits[0], atol=1e-4, rtol=1e-4)
    assert tokenizer.encode(*TEXTS[:2]).ids == reference_tokenizer(*TEXTS[:2])["input_ids"]


@pytest.mark.parametrize("layout", [{}, ORIGINAL_ROBERTA], ids=["ours", "original"])
@pytest.mark.parametrize(
    "edits",
    [
        {},
        {"tokenizer_config": {"add_prefix_space": True}},
        {"tokenizer_config": {"add_prefix_space": False}},
        {"tokenizer_config": {"tokenizer_class": "RobertaTokenizer"}},
        {"tokenizer_config": {"add_bos_token": False, "add_eos_token": True}},
        {"tokenizer": {"post_processor": None}},
        {"tokenizer": {"added_tokens": []}},
        {"tokenizer": lambda file: file["pre_tokenizer"].update(add_prefix_space=True)},
        {"tokenizer": lambda file: file["post_processor"].update(cls=["</s>", 2])},
        {"special_tokens_map": {"cls_token": "</s>"}},
    ],
)
def test_ids_are_those_of_auto_tokenizer(trained, tmp_path, layout, edits):
    source = copy_with_edits(trained.path / "model", tmp_path / "layout", **layout)
    assert_matches_transformers(copy_with_edits(source, tmp_path / "model", **edits))


@pytest.mark.parametrize(
    ("run", "edits"),
    [
        ("strong", {"config": {"layer_types": ["full_attention", "sliding_attention"]}}),
        ("strong", {"config": {"rope_parameters": {"full_attention": {"rope_theta": 10.0}}}}),
        ("strong", {"config": {"rope_scaling": {"rope_type": "linear", "factor": 2.0}}}),
        ("strong", {"config": lambda config: config.pop("global_rope_theta")}),
        ("trained", {"config": {"type_vocab_size": 2}}),
        ("trained", {"config": {"hidden_act": "relu"}}),
        ("trained", {"config": {"a_key_of_the_future": 1}}),
        ("trained", {"config": {"architectures": ["RobertaForCausalLM"]}}),
        ("trained", {"config": {"auto_map": {"AutoModel": "custom.Model"}}}),
        ("trained", {"config": {"pad_token_id": None}}),
        ("trained", {"config": {"pad_token_id": 0}}),
        ("trained", {"tokenizer_config": {"mask_token": "<unk>"}}),
        ("trained", {"tokenizer_config": {"auto_map": {"AutoTokenizer": ["custom.Tokenizer", None]}}}),
    ],
)
def test_unsupported_config_falls_back_to_transformers(request, tmp_path, run, edits):
    assert (
        load_directory(copy_with_edits(request.getfixturevalue(run).path / "model", tmp_path / "model", **edits))
        is None
    )


@pytest.mark.parametrize("scale", [1, 2])
def test_untied_output_layer_falls_back_to_transformers(trained, tmp_path, scale):
    directory = copy_with_edits(trained.path / "model", tmp_path / "model")
    tensors = load_tensors(directory / "model.safetensors", "")
    tensors["lm_head.decoder.weight"] = scale * tensors["roberta.embeddings.word_embeddings.weight"]
    save_tensors(directory / "model.safetensors", tensors)
    assert (load_directory(directory) is None) == (scale == 2)


def test_roberta_that_transformers_saved_again_keeps_the_fast_path(trained, tmp_path):
    for auto_class in (AutoModelForMaskedLM, AutoTokenizer):
        auto_class.from_pretrained(trained.path / "model").save_pretrained(tmp_path)
    assert_matches_transformers(tmp_path)


def test_native_and_original_layouts_load_without_transformers(trained, strong, tmp_path):
    stored = Path(__file__).parents[1] / "stored"
    for archive in ("format-1", "format-1-more"):
        shutil.unpack_archive(stored / f"{archive}.zip", tmp_path / archive)
    original = copy_with_edits(trained.path / "model", tmp_path / "original", **ORIGINAL_ROBERTA)
    directories = [trained.path / "model", strong.path / "model", original]
    directories += [tmp_path / "format-1/pretrain/model", tmp_path / "format-1-more/strong/model"]
    script = """
import json, pathlib, sys
from memling.lm.model_files import load_native_model
for directory in map(pathlib.Path, sys.argv[1:]):
    assert load_native_model(directory, json.loads((directory / "config.json").read_text())), directory
print("transformers" in sys.modules)
"""
    assert run_python("-c", script, *directories) == "False\n"
