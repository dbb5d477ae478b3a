import json
import re
import shutil
from functools import partial

import pytest
import torch

import memling
from memling.compute.checkpoints import load_tensors, save_tensors
from memling.pretrain.data import preparation
from memling.pretrain.report import format_findings
from tests.conftest import MICRO

LATER_SETTINGS = ("stage_order", "shaped_share", "cuts", "architecture", "objective", "optimiser", "validation")
OLD_NAMES = {
    "word_embeddings": "words",
    "output_bias": "word_bias",
    "position_embeddings": "positions",
    "token_type_embeddings": "token_types",
    "embedding_norm": "norm",
    "final_norm": "last_norm",
    "qkv_proj": "query_key_value",
    "out_proj": "mix",
    "up_proj": "up",
    "down_proj": "down",
}
OLD_NORMS = {
    "roberta": {"attention_norm": "mix_norm", "mlp_norm": "down_norm"},
    "modernbert": {"mlp_norm": "up_norm"},
}


def convert_to_format_1(directory, removed_keys):
    manifest = json.loads((directory / "manifest.json").read_text())
    manifest["format_version"] = 1
    for key in removed_keys:
        del manifest["settings"][key]
    (directory / "manifest.json").write_text(json.dumps(manifest))


def assert_same_results(run, other):
    assert (run.path / "model/model.safetensors").read_bytes() == (other.path / "model/model.safetensors").read_bytes()
    # The steps that an older release took have no record of these.
    tables = [each.table("training").drop(columns=["learning_rate", "grad_norm", "seconds"]) for each in (run, other)]
    assert tables[0].equals(tables[1])


@pytest.mark.parametrize("overrides", [{}, {"validation": 0}])
def test_format_1_run_stopped_before_preparation_holds_out_no_lines(corpus, tmp_path, monkeypatch, overrides):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    settings = MICRO | {"shaping": "off"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(preparation, "split_curriculum", raise_interrupt)
        memling.pretrain_model(corpus, tmp_path / "old", **settings)
    convert_to_format_1(tmp_path / "old", LATER_SETTINGS)
    resumed = memling.pretrain_model(corpus, tmp_path / "old", **settings, **overrides)
    assert resumed.manifest["held_out_lines"] == resumed.manifest["settings"]["validation"] == 0
    assert_same_results(resumed, memling.pretrain_model(corpus, tmp_path / "new", **settings, validation=0))


@pytest.mark.parametrize(("architecture", "optimiser"), [("roberta", "adamw"), ("modernbert", "muon")])
def test_format_1_checkpoint_resumes_to_the_same_weights(corpus, tmp_path, interrupt, architecture, optimiser):
    settings = MICRO | {"shaping": "off", "architecture": architecture, "optimiser": optimiser}
    train = partial(memling.pretrain_model, corpus, **settings)
    interrupt(lambda: train(tmp_path / "old"), 5)
    convert_to_format_1(tmp_path / "old", ["objective"])
    for file in tmp_path.glob("old/work/line-numbers-*"):
        file.unlink()
    file = tmp_path / "old/work/checkpoint.safetensors"
    state = load_tensors(file, "")
    old = {"done": state["steps_done"], "losses": state["losses"], "held_out": state["validation_losses"]}
    old["counts"] = torch.stack([state[name].double() for name in ("words", "tokens", "targets")], 1)
    names = OLD_NAMES | OLD_NORMS[architecture]
    for key, tensor in state.items():
        if "/" in key:
            old[re.sub(r"\w+", lambda word: names.get(word[0], word[0]), key)] = tensor
    save_tensors(file, old)

    interrupt(lambda: train(tmp_path / "old"), 1)
    assert_same_results(train(tmp_path / "old"), train(tmp_path / "new"))


def test_interval_over_tokens_is_not_reported(trained, tmp_path):
    directory = shutil.copytree(trained.path, tmp_path / "run")
    convert_to_format_1(directory, ["objective"])
    stated = f"validation loss of {trained.manifest['validation']['loss']:.2f}"
    assert f"{stated} (95% interval" in format_findings(trained)[0]
    assert f"{stated}. It saw" in format_findings(memling.Run.load(directory))[0]


def test_old_manifest_cannot_have_its_objective_imported(trained, corpus, tmp_path):
    directory = shutil.copytree(trained.path, tmp_path / "run")
    manifest = json.loads((directory / "manifest.json").read_text())
    manifest["format_version"], manifest["settings"]["objective"] = 2, "absent:Objective"
    (directory / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(memling.InputError, match="objective was 'absent:Objective', now 'masked'"):
        memling.pretrain_model(corpus, directory, **MICRO | {"steps": 200})
