import json
import logging

import pytest
import torch
from tokenizers import processors
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer, LlamaConfig, LlamaForCausalLM

import memling
from memling.lm.loading import load_pretrained
from memling.lm.model_kind import PROBE_SENTENCES
from tests.conftest import MICRO
from tests.evaluate.inputs import copy_model_with_edits, format_json_lines, save_word_level_model
from tests.lm.reference import compute_log_likelihood, compute_pseudo_log_likelihood

TEXTS = ["the dog plays.", "look at those cats.", "no"]
CODE = """
from transformers import {base}


class Model({base}):
    def get_output_embeddings(self):
        return {output_embeddings}

    def forward(self, input_ids, attention_mask=None):
        outputs = super().forward(input_ids, attention_mask)
        outputs.logits = outputs.logits.roll({shift}, 1)
        return outputs
"""


@pytest.fixture(scope="module")
def fluent_run(tmp_path_factory):
    """A masked model that can guess the words of the probes, as any model of English can."""
    settings = MICRO | {"curriculum": False, "shaping": "off", "steps": 300, "mask_rate": 0.3, "learning_rate": 5e-3}
    return memling.pretrain_model(list(PROBE_SENTENCES) * 50, tmp_path_factory.mktemp("fluent"), **settings)


@pytest.fixture
def copy_with_code(tmp_path, monkeypatch):
    """A copy of a masked model with code of its own, which may move each prediction to the position before."""
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))

    def copy_with_code(directory, base, shift, output_embeddings="super().get_output_embeddings()"):
        config = {"auto_map": {"AutoModelForMaskedLM": "modeling.Model"}}
        copy = copy_model_with_edits(directory, tmp_path / tmp_path.name, config=config)
        (copy / "modeling.py").write_text(CODE.format(base=base, shift=shift, output_embeddings=output_embeddings))
        return copy

    return copy_with_code


@pytest.mark.parametrize("pll", ["original", "within_word"])
def test_mntp_model_is_detected(fluent_run, copy_with_code, pll):
    directory = copy_with_code(fluent_run.path / "model", "RobertaForMaskedLM", shift=-1)
    assert load_pretrained(directory, trust_remote_code=True).kind == "mntp"
    expected = memling.score(fluent_run, TEXTS, pll=pll)["log_prob"].tolist()
    actual = memling.score(directory, TEXTS, pll=pll, trust_remote_code=True)["log_prob"].tolist()
    assert actual == pytest.approx(expected, abs=1e-4)
    with pytest.raises(memling.InputError, match=r"kind=masked does not fit.*position before"):
        load_pretrained(directory, "masked", trust_remote_code=True)


def test_code_whose_output_embeddings_are_a_tensor_is_scored(trained, copy_with_code):
    directory = copy_with_code(trained.path / "model", "RobertaForMaskedLM", 0, "self.lm_head.decoder.weight")
    actual = memling.score(directory, TEXTS, trust_remote_code=True)["log_prob"].tolist()
    assert actual == pytest.approx(memling.score(trained, TEXTS)["log_prob"].tolist(), abs=1e-4)


def test_untrained_custom_model_warns_about_its_kind(transformers_models, copy_with_code, caplog):
    directory = copy_with_code(transformers_models["masked"], "BertForMaskedLM", shift=-1)
    with caplog.at_level(logging.WARNING, "memling"):
        assert load_pretrained(directory, trust_remote_code=True).kind == "masked"
    assert "kind=mntp" in caplog.text
    actual = memling.score(directory, TEXTS, kind="mntp", trust_remote_code=True)["log_prob"].tolist()
    assert actual == pytest.approx(memling.score(transformers_models["masked"], TEXTS)["log_prob"].tolist(), abs=1e-4)


@pytest.mark.parametrize(
    ("model", "kind"),
    [("ours", "causal"), ("ours", "mntp"), ("masked", "causal"), ("causal", "masked"), ("causal", "mntp")],
)
def test_kind_that_behaviour_contradicts_is_refused(fluent_run, transformers_models, model, kind):
    with pytest.raises(memling.InputError, match=f"kind={kind} does not fit"):
        load_pretrained(transformers_models.get(model, fluent_run), kind)


def test_bert_with_causal_architecture_name_is_refused(tmp_path):
    bert = save_word_level_model(tmp_path / "bert", "a b c d e f g h i j".split())
    with pytest.raises(memling.InputError, match="sees later tokens"):
        load_pretrained(copy_model_with_edits(bert, tmp_path / "copy", config={"architectures": ["BertLMHeadModel"]}))


@pytest.mark.parametrize("kind", ["masked", "causal"])
def test_kind_is_detected_without_architectures(transformers_models, tmp_path, kind):
    assert (
        load_pretrained(
            copy_model_with_edits(transformers_models[kind], tmp_path / "copy", config={"architectures": None})
        ).kind
        == kind
    )


@pytest.mark.parametrize(
    "edits",
    [
        {"tokenizer_config": {"tokenizer_class": "RobertaTokenizer", "add_prefix_space": False}},
        {"tokenizer_config": {"tokenizer_class": "RobertaTokenizer"}, "tokenizer": {"post_processor": None}},
    ],
)
def test_ids_are_those_of_autotokenizer(trained, tmp_path, edits):
    directory = copy_model_with_edits(trained.path / "model", tmp_path / "copy", **edits)
    model, tokenizer = AutoModelForMaskedLM.from_pretrained(directory), AutoTokenizer.from_pretrained(directory)
    expected = [compute_pseudo_log_likelihood(model, tokenizer, text) for text in TEXTS]
    assert memling.score(directory, TEXTS)["log_prob"].tolist() == pytest.approx(expected, abs=1e-4)


def test_character_that_the_tokenizer_would_drop_is_an_unknown_token(transformers_models, tmp_path):
    model = json.loads((transformers_models["causal"] / "tokenizer.json").read_text())["model"]
    model["vocab"]["no longer a hash"] = model["vocab"].pop("#")
    directory = copy_model_with_edits(transformers_models["causal"], tmp_path / "copy", tokenizer={"model": model})
    assert memling.score(directory, ["the dog", "the#dog"])["unknown_tokens"].tolist() == [0, 1]


def test_llama_starts_with_eos_on_the_2023_tasks_and_with_bos_on_others(transformers_models, write, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(transformers_models["causal"])
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer.save_pretrained(tmp_path / "llama")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1, "intermediate_size": 16}
    LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.3, **sizes)).save_pretrained(
        tmp_path / "llama"
    )
    tasks = [write(name, format_json_lines([("the dog", "a dog")])) for name in ("binding.json", "mine/a.jsonl")]
    run = memling.evaluate_model(tmp_path / "llama", tasks, tmp_path / "run", leading_space=False)
    model, ids = AutoModelForCausalLM.from_pretrained(tmp_path / "llama"), tokenizer("the dog")["input_ids"][1:]
    expected = [
        compute_log_likelihood(model, [start, *ids]) for start in (tokenizer.eos_token_id, tokenizer.bos_token_id)
    ]
    assert run.table("items")["log_prob_good"].tolist() == pytest.approx(expected, abs=1e-4)
    assert abs(expected[0] - expected[1]) > 0.01


def test_start_token_beyond_the_embeddings_is_named(transformers_models, tmp_path):
    directory = copy_model_with_edits(
        transformers_models["causal"], tmp_path / "copy", tokenizer_config={"bos_token": "<|start|>"}
    )
    with pytest.raises(memling.InputError, match=r"'<\|start\|>' the id \d+, but the model has only"):
        memling.score(directory, TEXTS)
