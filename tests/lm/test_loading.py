"""Weight formats, configs, tokenizers and start tokens of other people's models."""

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

import memling
from memling.lm.loading import list_model_files, load_pretrained
from tests.conftest import MICRO
from tests.evaluate.inputs import copy_model_with_edits, format_json_lines
from tests.lm.reference import compute_log_likelihood
from tests.lm.tiny_models import (
    SENTENCES,
    SIZES,
    VOCABULARY,
    assert_parity,
    build_model,
    build_tokenizer,
    encode_sentence,
    save_model,
    save_native_model,
    update_json,
)


@pytest.mark.parametrize("key", ["dtype", "torch_dtype"])
def test_fp32_weights_are_not_rounded_to_the_config_dtype(tmp_path, key):
    model = build_model()
    update_json(save_model(model, tmp_path) / "config.json", **{"dtype": None, key: "bfloat16"})
    assert_parity(tmp_path, model)


def test_sharded_weights_are_loaded(tmp_path):
    model = build_model()
    assert_parity(save_model(model, tmp_path, max_shard_size="4KB"), model)
    assert (tmp_path / "model.safetensors.index.json").is_file()


def test_pytorch_weights_are_loaded_and_fingerprinted(tmp_path):
    model = build_model()
    (save_model(model, tmp_path) / "model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    assert_parity(tmp_path, model)
    assert tmp_path / "pytorch_model.bin" in list_model_files(tmp_path)
    torch.save(model, tmp_path / "pytorch_model.bin")
    with pytest.raises(memling.InputError, match="Weights only load failed"):
        load_pretrained(tmp_path)


def test_gemma_3_is_scored_by_its_text_config(tmp_path):
    vision_config = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.Gemma3Config(
        text_config=SIZES | {"head_dim": 8, "sliding_window": 3},
        vision_config=vision_config | {"image_size": 28},
        mm_tokens_per_image=4,
    )
    torch.manual_seed(0)
    model = transformers.Gemma3ForConditionalGeneration(config).eval()
    assert_parity(save_model(model, tmp_path), model)


@pytest.mark.parametrize("name", ["model.layers.0.self_attn.q_proj.bias", "model.layers.2.mlp.up_proj.weight"])
def test_tensor_that_the_model_would_ignore_is_refused(tmp_path, name):
    save_native_model(tmp_path, "llama")
    file = tmp_path / "model.safetensors"
    save_file(load_file(file) | {name: torch.ones(16)}, file)
    with pytest.raises(memling.InputError, match=f"would ignore: {name}"):
        load_pretrained(tmp_path)


def test_pretraining_heads_of_bert_are_ignored(transformers_models, tmp_path):
    directory = shutil.copytree(transformers_models["masked"], tmp_path / "model")
    transformers.BertForPreTraining.from_pretrained(transformers_models["masked"]).save_pretrained(directory)
    assert memling.score(directory, SENTENCES).equals(memling.score(transformers_models["masked"], SENTENCES))


def test_adapter_beside_base_weights_is_refused(tmp_path):
    (save_model(build_model(), tmp_path) / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    with pytest.raises(memling.InputError, match="merge_and_unload"):
        load_pretrained(tmp_path)


@pytest.mark.parametrize("step", [{"normalizer": {"type": "Lowercase"}}, {"pre_tokenizer": {"type": "Whitespace"}}])
@pytest.mark.parametrize("tokenizer_class", ["GPT2TokenizerFast", "RobertaTokenizerFast"])
def test_ids_are_those_of_tokenizer_json(trained, tmp_path, tokenizer_class, step):
    edits = {"tokenizer_config": {"tokenizer_class": tokenizer_class}, "tokenizer": step}
    directory, text = copy_model_with_edits(trained.path / "model", tmp_path / "model", **edits), "The Dog plays."
    expected = Tokenizer.from_file(str(directory / "tokenizer.json")).encode(text).ids
    assert expected != load_pretrained(trained).tokenizer.encode(text).ids
    assert load_pretrained(directory).tokenizer.encode(text).ids == expected


@pytest.fixture
def chat_model(tmp_path):
    """A model whose `bos_token` and `eos_token` delimit chat turns. They have the ids 17 and 18."""
    model = build_model(vocab_size=len(VOCABULARY) + 3)
    model.save_pretrained(tmp_path / "chat")
    tokenizer = build_tokenizer("$A")
    tokenizer.add_special_tokens(["<|endoftext|>", "<|turn|>", "<|im_end|>"])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<|turn|>", eos_token="<|im_end|>", chat_template="<|turn|>{{ messages }}"
    ).save_pretrained(tmp_path / "chat")
    return model


@pytest.mark.parametrize(("start_token", "start_id"), [(None, 16), ("document", 16), ("bos", 17), ("eos", 18)])
def test_chat_model_starts_with_the_document_separator_by_default(chat_model, tmp_path, start_token, start_id):
    expected = compute_log_likelihood(chat_model, encode_sentence(SENTENCES[0], start_id))
    actual = memling.score(tmp_path / "chat", SENTENCES[:1], start_token=start_token)["log_prob"][0]
    assert actual == pytest.approx(expected, abs=1e-4)


def test_evaluation_of_format_3_keeps_bos_when_extended(chat_model, write, tmp_path):
    first, second = (write(f"mine/{name}.jsonl", format_json_lines([SENTENCES[:2]])) for name in "ab")
    run = memling.evaluate_model(tmp_path / "chat", first, tmp_path / "run")
    update_json(run.path / "manifest.json", format_version=3)
    run = memling.evaluate_model(tmp_path / "chat", [first, second], tmp_path / "run")
    expected = [compute_log_likelihood(chat_model, encode_sentence(SENTENCES[0], start_id)) for start_id in (16, 17)]
    assert run.table("items")["log_prob_good"].tolist() == pytest.approx(expected, abs=1e-4)


def test_trained_length_comes_from_the_config_or_else_the_manifest(corpus, tmp_path, caplog):
    settings = MICRO | {"max_tokens": 512, "steps": 1, "curriculum": False, "shaping": "off"}
    run = memling.pretrain_model(corpus, tmp_path / "run", **settings)
    copy = load_pretrained(shutil.copytree(run.path / "model", tmp_path / "copy"))
    assert (copy.trained_tokens, copy.max_tokens) == (32, 512)
    memling.score(run, ["the dog " * 20])
    assert "trained on 32" in caplog.text

    config = json.loads((run.path / "model/config.json").read_text())
    del config["trained_sequence_length"]
    (run.path / "model/config.json").write_text(json.dumps(config))
    assert load_pretrained(run).trained_tokens == 32
