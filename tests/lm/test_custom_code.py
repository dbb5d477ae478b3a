"""A model's own code is run or refused, in scoring, fine-tuning and pre-training."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import memling
from memling.lm.loading import load_pretrained
from memling.lm.tokenizer_files import save_tokenizer
from memling.lm.transformers_model import load_model
from tests.cases.models.modeling_legacy import LegacyConfig, LegacyForCausalLM
from tests.cases.models.modeling_scaled import ScaledLlama
from tests.conftest import MICRO
from tests.lm.reference import compute_log_likelihood
from tests.lm.tiny_models import SENTENCES, SIZES, assert_parity, build_model, build_tokenizer, save_model, update_json

SOURCE_DIRECTORY = Path(__file__).parents[1] / "cases" / "models"
SCALED_AUTO_MAP = {"AutoModelForCausalLM": "modeling_scaled.ScaledLlama"}
LEGACY_AUTO_MAP = {
    "AutoConfig": "modeling_legacy.LegacyConfig",
    "AutoModel": "modeling_legacy.LegacyModel",
    "AutoModelForCausalLM": "modeling_legacy.LegacyForCausalLM",
}
TRAINING = MICRO | {"objective": "causal", "curriculum": False, "shaping": "off", "steps": 3}


@pytest.fixture(autouse=True)
def _isolate_module_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))


def write_config(directory, **config):
    shutil.copytree(SOURCE_DIRECTORY, directory, dirs_exist_ok=True)
    (directory / "config.json").write_text(json.dumps(config))
    return directory


def save_legacy_model(directory, traits, weight_format="safetensors"):
    """Save a model as Transformers 4 does, without its tied output weights. Return an equivalent model."""
    torch.manual_seed(0)
    model = LegacyForCausalLM(LegacyConfig(traits=[*traits, "no_post_init"])).eval()
    model.lm_head.weight = model.body.embedding.weight
    write_config(directory, model_type="legacy", traits=traits, auto_map=LEGACY_AUTO_MAP, torch_dtype="bfloat16")
    tensors = {name: tensor for name, tensor in model.state_dict().items() if name != "lm_head.weight"}
    if weight_format == "bin":
        torch.save(tensors, directory / "pytorch_model.bin")
    elif weight_format == "shards":
        weight_map = {name: f"model-{index}.safetensors" for index, name in enumerate(tensors)}
        for name, file_name in weight_map.items():
            save_file({name: tensors[name]}, directory / file_name)
        (directory / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    else:
        save_file(tensors, directory / "model.safetensors")
    save_tokenizer(directory, build_tokenizer(), 64)
    return model


@pytest.fixture
def scaled_directory(tmp_path):
    directory = save_model(build_model(tie_word_embeddings=True), tmp_path / "scaled")
    shutil.copy(SOURCE_DIRECTORY / "modeling_scaled.py", directory)
    update_json(directory / "config.json", auto_map=SCALED_AUTO_MAP)
    return directory


def test_llama_with_auto_map_is_refused_until_trusted(scaled_directory):
    with pytest.raises(memling.InputError, match="trust_remote_code=true"):
        memling.score(scaled_directory, SENTENCES)
    assert_parity(scaled_directory, ScaledLlama.from_pretrained(scaled_directory), trust_remote_code=True)


def test_custom_class_is_not_replaced_under_another_auto_class(scaled_directory):
    with pytest.raises(memling.InputError, match=r"ScaledLlama for AutoModelForCausalLM, but no class for AutoModel,"):
        load_model("AutoModel", scaled_directory, True, new_head=True)


def test_custom_architecture_without_auto_map_is_refused(scaled_directory):
    update_json(scaled_directory / "config.json", auto_map=None, architectures=["ScaledLlama"])
    with pytest.raises(memling.InputError, match="'ScaledLlama', which is not a class of Transformers"):
        memling.score(scaled_directory, SENTENCES)


def test_tokenizer_code_is_not_dropped(tmp_path):
    directory = save_model(build_model(), tmp_path / "model")
    (directory / "tokenization.py").write_text(
        "from transformers import PreTrainedTokenizerFast\n"
        "class LowerCase(PreTrainedTokenizerFast):\n"
        "    def __call__(self, text):\n"
        "        return super().__call__(text.lower())\n"
    )
    update_json(directory / "tokenizer_config.json", auto_map={"AutoTokenizer": [None, "tokenization.LowerCase"]})
    with pytest.raises(memling.InputError, match="trust_remote_code=true"):
        load_pretrained(directory)
    with pytest.raises(memling.InputError, match=r"LowerCase .* changes text or ids in Python"):
        load_pretrained(directory, trust_remote_code=True)


@pytest.mark.parametrize(
    ("traits", "weight_format"),
    [
        (["non_persistent_buffer"], "safetensors"),
        (["no_post_init"], "bin"),
        (["tensor_attribute"], "shards"),
        (["no_post_init", "tensor_attribute"], "safetensors"),
    ],
)
def test_code_for_transformers_4_is_scored(tmp_path, traits, weight_format):
    model = save_legacy_model(tmp_path / "model", traits, weight_format)
    assert_parity(tmp_path / "model", model, trust_remote_code=True)
    body = load_model("AutoModel", tmp_path / "model", True, new_head=True)
    ids = torch.tensor([[0, 5, 7]])
    torch.testing.assert_close(body(ids).last_hidden_state, model.body(ids).last_hidden_state)


def test_nondeterministic_model_is_refused(tmp_path):
    save_legacy_model(tmp_path / "model", ["dropout"])
    with pytest.raises(memling.InputError, match="for the same input"):
        load_pretrained(tmp_path / "model", trust_remote_code=True)


def test_missing_weight_of_custom_model_is_named(tmp_path):
    save_legacy_model(tmp_path / "model", [])
    file = tmp_path / "model" / "model.safetensors"
    save_file({name: tensor for name, tensor in load_file(file).items() if name != "body.mixer.bias"}, file)
    with pytest.raises(memling.InputError, match=r"such as body\.mixer\.bias"):
        load_pretrained(tmp_path / "model", trust_remote_code=True)
    with pytest.raises(memling.InputError, match=r"such as mixer\.bias"):
        load_model("AutoModel", tmp_path / "model", True, new_head=True)


def test_pretraining_uses_and_saves_the_custom_class(corpus, tmp_path):
    directory = write_config(tmp_path / "config", model_type="llama", auto_map=SCALED_AUTO_MAP, **SIZES)
    with pytest.raises(memling.InputError, match="trust_remote_code=true"):
        memling.pretrain_model(corpus, tmp_path / "run", **TRAINING, transformers_config=directory)
    settings = TRAINING | {"transformers_config": directory, "trust_remote_code": True}
    run = memling.pretrain_model(corpus, tmp_path / "run", **settings)
    assert [file.name for file in (run.path / "model").glob("*.py")] == ["modeling_scaled.py"]
    ids = transformers.AutoTokenizer.from_pretrained(run.path / "model")("the dog plays.")["input_ids"]
    expected = compute_log_likelihood(ScaledLlama.from_pretrained(run.path / "model"), ids)
    assert memling.score(run, ["the dog plays."], trust_remote_code=True)["log_prob"][0] == pytest.approx(expected)

    with (directory / "modeling_scaled.py").open("a") as file:
        file.write("# An edit.\n")
    with pytest.raises(memling.InputError, match="other inputs"):
        memling.pretrain_model(corpus, tmp_path / "run", **settings)


def test_pretraining_takes_a_new_model_type_and_checks_its_direction(corpus, tmp_path):
    auto_map = LEGACY_AUTO_MAP | {"AutoModelForMaskedLM": "modeling_legacy.LegacyForCausalLM"}
    directory = write_config(tmp_path / "config", model_type="legacy", traits=["tensor_attribute"], auto_map=auto_map)
    settings = TRAINING | {"transformers_config": directory, "trust_remote_code": True}
    with pytest.raises(memling.InputError, match="attends to no later token"):
        memling.pretrain_model(corpus, tmp_path / "run", **settings | {"objective": "masked"})
    run = memling.pretrain_model(corpus, tmp_path / "run", **settings)
    pretrained = load_pretrained(run, trust_remote_code=True)
    assert (type(pretrained.model.model).__name__, pretrained.kind) == ("LegacyForCausalLM", "causal")


@pytest.mark.parametrize("key", ["sliding_window", "num_hiden_layers", "n_layer"])
def test_pretraining_refuses_a_key_that_the_model_would_ignore(corpus, tmp_path, key):
    directory = write_config(tmp_path / "config", model_type="llama", rope_theta=500.0, **SIZES, **{key: 4})
    with pytest.raises(memling.InputError, match=f"would ignore {key}\\."):
        memling.pretrain_model(corpus, tmp_path / "run", **TRAINING, transformers_config=directory)
