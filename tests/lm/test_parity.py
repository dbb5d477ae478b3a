"""The invariants `parity` and `order`, and the probes that protect them."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers.models.llama import modeling_llama

import memling
from memling.lm.loading import load_pretrained
from memling.lm.models.base import Transformer
from memling.lm.models.families import FAMILIES
from memling.lm.transformers_adapter import HuggingFaceModel
from tests.lm.reference import compute_pseudo_log_likelihood
from tests.lm.tiny_models import (
    SENTENCES,
    WORDS,
    assert_parity,
    build_model,
    encode_sentence,
    save_model,
    save_native_model,
    update_json,
)

# Three words give many shared prefixes.
SENTENCE = st.lists(st.sampled_from(WORDS[:3]), min_size=1, max_size=9).map(" ".join)
BATCH = st.lists(SENTENCE, min_size=2, max_size=8)
ROTARY_OPTIONS = {
    "hidden_act": st.sampled_from(["gelu", "relu"]),
    "num_key_value_heads": st.just(1),
    "tie_word_embeddings": st.booleans(),
    "attention_bias": st.booleans(),
    "sliding_window": st.integers(2, 6),
    "rope_theta": st.just(10.0),
}
CONFIG_EDITS = [
    {},
    {"hidden_act": "relu", "hidden_activation": "relu"},
    {"rope_theta": 10.0, "global_rope_theta": 10.0},
    {"rope_scaling": {"rope_type": "linear", "factor": 4.0}},
    {"sliding_window": 2},
    {"global_attn_every_n_layers": 2, "local_attention": 2},
    {"rms_norm_eps": 0.1, "layer_norm_eps": 0.1, "norm_eps": 0.1},
    {"torch_dtype": "bfloat16"},
]


@settings(max_examples=14)
@given(
    st.sampled_from(["llama", "mistral", "qwen2", "gemma2", "gpt2", "gpt_neox", "bloom"]),
    st.fixed_dictionaries({}, optional=ROTARY_OPTIONS),
    BATCH,
)
def test_scores_equal_the_forward_pass_of_generated_models(model_type, options, sentences):
    model = build_model(model_type, **options, head_dim=8)
    with TemporaryDirectory() as directory:
        assert_parity(save_model(model, Path(directory)), model, sentences)


@settings(max_examples=16)
@given(st.sampled_from(list(FAMILIES)), st.sampled_from(CONFIG_EDITS), BATCH)
def test_scores_of_native_models_equal_transformers_under_config_edits(architecture, edits, sentences):
    with TemporaryDirectory() as name:
        directory = Path(name)
        kind = save_native_model(directory, architecture)
        assert isinstance(load_pretrained(directory).model, Transformer)
        update_json(directory / "config.json", **edits)
        if kind == "causal":
            model = transformers.AutoModelForCausalLM.from_pretrained(directory, dtype=torch.float32)
            assert_parity(directory, model, sentences)
            return
        model = transformers.AutoModelForMaskedLM.from_pretrained(directory, dtype=torch.float32)
        tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
        expected = [compute_pseudo_log_likelihood(model, tokenizer, sentence) for sentence in sentences]
        assert memling.score(directory, sentences)["log_prob"].tolist() == pytest.approx(expected, abs=1e-3)


@pytest.fixture(scope="module")
def model_directories(tmp_path_factory):
    directories = {name: tmp_path_factory.mktemp(name) for name in ("llama", "roberta", "gpt2")}
    save_native_model(directories["llama"], "llama")
    save_native_model(directories["roberta"], "roberta")
    save_model(build_model("gpt2"), directories["gpt2"])
    return directories


@settings(max_examples=10)
@given(st.sampled_from(["llama", "roberta", "gpt2"]), BATCH, st.data())
def test_score_is_independent_of_batch_order_and_contents(model_directories, name, sentences, data):
    scores = memling.score(model_directories[name], sentences)["log_prob"]
    indices = data.draw(st.permutations(range(len(sentences))))[: data.draw(st.integers(1, len(sentences)))]
    actual = memling.score(model_directories[name], [sentences[index] for index in indices])["log_prob"]
    assert actual.tolist() == pytest.approx(scores[indices].tolist(), abs=1e-4)


def patch_attention(monkeypatch, compute_bias):
    """Add `compute_bias(distance, length)` to Llama's attention scores, where both count token indices."""
    original = modeling_llama.LlamaAttention.forward

    def forward(self, hidden_states, attention_mask=None, **options):
        length = hidden_states.shape[1]
        distance = torch.arange(length)[:, None] - torch.arange(length)
        bias = compute_bias(distance, length).masked_fill(distance < 0, -torch.inf)[None, None]
        mask = bias if attention_mask is None else bias + attention_mask
        return original(self, hidden_states, attention_mask=mask, **options)

    monkeypatch.setattr(modeling_llama.LlamaAttention, "forward", forward)


@pytest.mark.parametrize(
    "compute_bias",
    [
        pytest.param(lambda distance, length: -0.5 * distance, id="alibi"),
        pytest.param(lambda distance, length: torch.where(distance < 3, 0.0, -torch.inf), id="short window"),
        pytest.param(lambda distance, length: torch.where(distance < 40, 0.0, -torch.inf), id="long window"),
        pytest.param(lambda distance, length: -5.0 * distance / length, id="length dependent"),
    ],
)
def test_patched_attention_is_scored_by_its_own_forward_pass(tmp_path, monkeypatch, compute_bias):
    patch_attention(monkeypatch, compute_bias)
    model = build_model()
    sentences = [f"the {first} {second} runs" for first in WORDS[:7] for second in WORDS[:7]]
    assert_parity(save_model(model, tmp_path), model, sentences + SENTENCES)


def test_batch_dependent_model_is_scored_one_row_at_a_time(tmp_path, monkeypatch):
    original = modeling_llama.LlamaMLP.forward
    monkeypatch.setattr(modeling_llama.LlamaMLP, "forward", lambda self, states: original(self, states) * len(states))
    model = build_model()
    assert_parity(save_model(model, tmp_path), model, [*SENTENCES, "a dog", "big cats"])


def test_patched_linear_layer_is_not_replaced(monkeypatch):
    original = torch.nn.Linear.forward
    monkeypatch.setattr(torch.nn.Linear, "forward", lambda self, inputs: 2 * original(self, inputs))
    model, ids = build_model(), torch.tensor([encode_sentence(SENTENCES[1])])
    expected = model(ids).logits[0]
    torch.testing.assert_close(HuggingFaceModel(model).compute_logits_at(ids, torch.arange(ids.numel())), expected)


def test_tree_probe_runs_once_for_trees_within_its_size():
    model, token_counts = HuggingFaceModel(build_model()), []
    model.model.model.embed_tokens.register_forward_pre_hook(lambda _, inputs: token_counts.append(inputs[0].numel()))
    assert all(model.supports_trees(node_count, 12) for node_count in (100, 128, 20))
    assert token_counts == [16, 128]
