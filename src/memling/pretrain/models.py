"""Checking, creating and saving the trained model: a native one, or any that a Hugging Face config describes."""

from pathlib import Path

from tokenizers import Tokenizer

from memling.errors import InputError
from memling.files.inputs import Fingerprint, compute_fingerprint
from memling.lm.model_files import save_pretrained
from memling.lm.models.base import Transformer, TransformerConfig
from memling.lm.models.families import FAMILIES
from memling.lm.settings import ModelKind
from memling.pretrain.settings import PretrainSettings
from memling.stats.rng import create_rng
lazy from memling.pretrain import from_config

type LanguageModel = Transformer | from_config.ConfiguredModel


def check_model(settings: PretrainSettings, kind: ModelKind) -> list[Fingerprint]:
    """Refuse a model that cannot be saved as `kind`. Return the fingerprints of the files that define it."""
    if settings.transformers_config:
        from_config.check_config(settings, kind)
        files = [from_config.get_config_path(settings), *from_config.find_source_files(settings)]
        return [compute_fingerprint("config", file) for file in files]
    family = FAMILIES[settings.architecture]
    if (family.causal_class_name if kind == "causal" else family.class_name) is None:
        others = "architecture=llama or architecture=roberta" if kind == "causal" else "roberta or modernbert"
        raise InputError(f"Transformers could not load a {settings.architecture} of kind {kind}. Use {others}.")
    return []


def create_model(settings: PretrainSettings, vocab_size: int, kind: ModelKind = "masked") -> LanguageModel:
    seed = int(create_rng(settings.seed, "weights").integers(2**63))
    if settings.transformers_config:
        return from_config.ConfiguredModel(settings, vocab_size, kind, seed)
    model_class = FAMILIES[settings.architecture].model_class
    config = TransformerConfig(
        vocab_size=vocab_size,
        layers=settings.layers,
        width=settings.width,
        heads=settings.heads,
        inner_width=model_class.get_default_inner_width(settings.width),
        max_tokens=settings.row_tokens,
        dropout=settings.dropout,
    )
    model = model_class(config)
    model.initialize_weights(seed)
    return model


def save_model(
    directory: Path, model: LanguageModel, tokenizer: Tokenizer, kind: ModelKind, settings: PretrainSettings
) -> None:
    if isinstance(model, Transformer):
        save_pretrained(directory, model, tokenizer, kind, settings.max_input_tokens)
    else:
        model.save(directory, tokenizer, kind)
