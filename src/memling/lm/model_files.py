"""Reading and writing Hugging Face model directories without importing Transformers, which takes seconds."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor

from memling.compute.checkpoints import load_tensors, save_tensors
from memling.errors import InputError
from memling.files.writing import write_json
from memling.lm.models.base import Encoder, Transformer, TransformerConfig
from memling.lm.models.families import FAMILIES, UNUSED_TENSORS, ModelFamily, get_model_type
from memling.lm.settings import ModelKind
from memling.lm.tokenizer_files import PAD, ROLES, SPECIAL_TOKENS, _remove_end_token, load_tokenizer, save_tokenizer

MNTP_KEY = "masked_next_token_prediction"
"""memling's key in config.json for a model of kind `mntp`, since Transformers has no class for that."""
TRAINED_LENGTH_KEY = "trained_sequence_length"
"""memling's key in config.json for the `row_tokens` of pre-training. It can be below `max_position_embeddings`."""
TIED_TENSORS = {
    "lm_head.decoder.weight": "word_embeddings",
    "lm_head.decoder.bias": "output_bias",
    "decoder.weight": "word_embeddings",
    "lm_head.weight": "word_embeddings",
}
"""Tensors that a checkpoint may store twice, with the name of the native tensor that each should equal."""


def save_pretrained(
    directory: Path, model: Transformer, tokenizer: Tokenizer, kind: ModelKind = "masked", max_tokens: int | None = None
) -> None:
    """Write a directory for `AutoTokenizer` and `AutoModelForMaskedLM`, or `AutoModelForCausalLM` if `kind` is causal.

    With `max_tokens`, the saved model takes longer inputs than it was trained on.
    """
    family = FAMILIES[get_model_type(model)]
    model_config = replace(model.config, max_tokens=max_tokens or model.config.max_tokens)
    tensors = {}
    for name, tensor in model.state_dict().items():
        if name == "position_embeddings":
            tensor = _extend_position_embeddings(
                tensor, model.get_first_position(model_config.pad_id), model_config.max_tokens
            )
        part_names = family.get_transformers_names(name)
        for part_name, part in zip(part_names, tensor.chunk(len(part_names)), strict=True):
            tensors[part_name] = part.clone()
    config = {
        "architectures": [family.causal_class_name if kind == "causal" else family.class_name],
        "model_type": get_model_type(model),
        **family.build_transformers_config(model_config),
        **{f"{role}_token_id": ROLES[role] for role in ("bos", "eos", "cls", "sep")},
        TRAINED_LENGTH_KEY: model.config.max_tokens,
    }
    if kind == "causal" and isinstance(model, Encoder):
        config["is_decoder"] = True
    write_model_directory(directory, tensors, config, tokenizer, kind, model_config.max_tokens)


def write_model_directory(
    directory: Path,
    tensors: Mapping[str, Tensor],
    config: Mapping[str, Any],
    tokenizer: Tokenizer,
    kind: ModelKind,
    max_tokens: int,
) -> None:
    """Write the weights and the tokenizer, and config.json last, so that its presence marks a complete directory."""
    save_tensors(directory / "model.safetensors", tensors)
    save_tokenizer(directory, _remove_end_token(tokenizer) if kind == "causal" else tokenizer, max_tokens)
    write_json(directory / "config.json", {**config, MNTP_KEY: True} if kind == "mntp" else dict(config))


def _extend_position_embeddings(embeddings: Tensor, first_position: int, max_tokens: int) -> Tensor:
    """Extend `embeddings` to `max_tokens` positions by repeating the trained ones, as Longformer does."""
    learned = embeddings[first_position:]
    return torch.cat([embeddings[:first_position], learned[torch.arange(max_tokens) % len(learned)]])


def load_native_model(directory: Path, config: Mapping[str, Any]) -> tuple[Transformer, Tokenizer] | None:
    """Load a directory as a native model, or return None unless its outputs are known to equal Transformers'."""
    family = FAMILIES.get(str(config.get("model_type")))
    if family is None:
        return None
    if not (directory / "model.safetensors").is_file() or not (directory / "tokenizer.json").is_file():
        return None
    memling_keys = (MNTP_KEY, TRAINED_LENGTH_KEY)
    model_config = family.parse_config({key: value for key, value in config.items() if key not in memling_keys})
    if model_config is None:
        return None
    tokenizer = load_tokenizer(directory, config["model_type"])
    # In Transformers, RoBERTa gives no position to a token with the padding id, so that must be no token of a text.
    if tokenizer is None or tokenizer.token_to_id(SPECIAL_TOKENS[PAD]) != model_config.pad_id:
        return None
    model = _load_weights(directory, family, model_config)
    return None if model is None else (model, tokenizer)


def get_stored_kind(config: Mapping[str, Any]) -> ModelKind:
    """Return the kind of a model that `load_native_model` can load."""
    if config.get("model_type") == "llama":
        return "causal"
    return "mntp" if config.get(MNTP_KEY) else "masked"


def _load_weights(directory: Path, family: ModelFamily, model_config: TransformerConfig) -> Transformer | None:
    """Return None if the stored tensors differ from the native model's, or if the output layer is not tied."""
    with torch.device("meta"):
        model = family.model_class(model_config)
    stored = load_tensors(directory / "model.safetensors", "Copy or download it again.")
    part_names = {name: family.get_transformers_names(name) for name in model.state_dict()}
    expected_names = {part for parts in part_names.values() for part in parts}
    extra_names = stored.keys() - expected_names - TIED_TENSORS.keys()
    if expected_names - stored.keys() or not all(UNUSED_TENSORS.search(name) for name in extra_names):
        return None
    try:
        weights = {name: torch.cat([stored[part] for part in parts]).float() for name, parts in part_names.items()}
        model.load_state_dict(weights, assign=True)
    except RuntimeError as error:
        raise InputError(f"{directory} is not the language model that config.json describes: {error}") from None
    return model if _is_tied(stored, weights) else None


def _is_tied(stored: Mapping[str, Tensor], weights: Mapping[str, Tensor]) -> bool:
    copies = [(stored[copy], weights.get(name)) for copy, name in TIED_TENSORS.items() if copy in stored]
    return all(original is not None and torch.equal(copy.float(), original) for copy, original in copies)
