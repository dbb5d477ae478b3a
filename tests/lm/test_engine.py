from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from memling.lm.loading import Pretrained
from memling.lm.models.prefix_trees import build_tree_inputs
from memling.lm.scoring import engine, layout
from memling.lm.scoring.engine import compute_log_probs
from memling.lm.scoring.layout import ANY_OF_SET, Queries, SequenceLayout
from memling.lm.transformers_adapter import HuggingFaceModel
from tests.conftest import gpu

VOCABULARY, POSITIONS = 23, 24
OVERLAPPING_ROWS = st.lists(st.lists(st.integers(3, 5), min_size=1, max_size=7), min_size=1, max_size=12)


def list_all_queries(rows):
    return [
        (row, position_index, (row + position_index) % VOCABULARY)
        for row, ids in enumerate(rows)
        for position_index in range(len(ids))
    ]


@given(OVERLAPPING_ROWS, st.sampled_from(["copies", "extensions", "trees"]), st.integers(7, 30), st.data())
def test_each_queried_node_attends_only_to_its_row(rows, sharing, max_tokens, data):
    queries = data.draw(st.lists(st.sampled_from(list_all_queries(rows)), min_size=1))
    evaluated = []
    for batch in SequenceLayout(Queries.from_lists(rows, queries), sharing, max_tokens).iter_batches(
        tokens_per_batch=max_tokens
    ):
        assert batch.input_ids.size <= max_tokens
        visible = build_tree_inputs(torch.from_numpy(batch.depths))["attention_mask"][:, 0].numpy() == 0
        for query, state in zip(batch.queries, batch.state_of_query, strict=True):
            row, position, _ = queries[query]
            line, node = divmod(batch.selected[state], batch.input_ids.shape[1])
            assert batch.input_ids[line][visible[line, node]].tolist() == rows[row][: position + 1]
            assert node == position or sharing == "trees"
            assert batch.input_ids[line].tolist() == rows[row] or sharing != "copies"
            evaluated.append(query)
    assert sorted(evaluated) == list(range(len(queries)))


@given(OVERLAPPING_ROWS)
def test_small_tree_has_one_node_per_distinct_prefix(rows):
    prefixes = {tuple(ids[:stop]) for ids in rows for stop in range(1, len(ids) + 1)}
    assert len(SequenceLayout(Queries.from_lists(rows, list_all_queries(rows)), "trees", 100).ids) == len(prefixes)


def build_random_model(model_type, kind="causal", **options):
    torch.manual_seed(0)
    sizes = {"vocab_size": VOCABULARY, "hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
    sizes |= {"max_position_embeddings": POSITIONS, "intermediate_size": 32, "num_key_value_heads": 2}
    sizes |= {"initializer_range": 0.3, "init_std": 0.3, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    auto = transformers.AutoModelForCausalLM if kind == "causal" else transformers.AutoModelForMaskedLM
    model = auto.from_config(transformers.AutoConfig.for_model(model_type, **sizes, **options)).eval()
    return Pretrained(Path(), HuggingFaceModel(model), None, kind, 4, None, 2, POSITIONS, 16, VOCABULARY)


TREE_TYPES = ("gpt2", "gpt_neox", "llama", "mistral", "opt", "qwen2", "qwen3")
MODELS = {
    **{model_type: (model_type, "causal", {}) for model_type in TREE_TYPES},
    "mistral": ("mistral", "causal", {"sliding_window": None}),
    "a window": ("mistral", "causal", {"sliding_window": 3}),
    "capped logits": ("gemma2", "causal", {"final_logit_softcapping": 2.0, "head_dim": 8}),
    "masked": ("bert", "masked", {}),
}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])
@pytest.mark.parametrize("name", MODELS)
def test_log_probs_equal_the_forward_pass_on_single_rows(name, device, monkeypatch):
    monkeypatch.setattr(layout, "TARGET_TREE_NODES", 4)
    monkeypatch.setattr(engine, "MIN_TOKENS_PER_BLOCK", 5)
    monkeypatch.setattr(engine, "MIN_TOKENS_PER_BATCH", 30)
    monkeypatch.setitem(engine.VALUES_PER_BATCH, device, 1)
    model_type, kind, options = MODELS[name]
    pretrained = build_random_model(model_type, kind, **options)
    if kind == "causal":
        assert pretrained.model.supports_trees(16, 7) == (name != "a window")
    assert (pretrained.model.output_layer is None) == (name == "capped logits")
    token_set = np.arange(VOCABULARY) % 3 == 0

    @settings(max_examples=6)
    @given(OVERLAPPING_ROWS)
    def check_rows(rows):
        queries = [*list_all_queries(rows), (0, 0, ANY_OF_SET)]
        with torch.no_grad():
            plain = [pretrained.model.model.cpu()(torch.tensor([ids])).logits[0].log_softmax(1) for ids in rows]
        expected = [plain[row][position_index, target].item() for row, position_index, target in queries[:-1]]
        expected.append(plain[0][0, token_set].logsumexp(0).item())
        actual = compute_log_probs(
            pretrained, Queries.from_lists(rows, queries), torch.device(device), token_set=token_set
        )
        assert actual.tolist() == pytest.approx(expected, abs=1e-4)

    check_rows()
