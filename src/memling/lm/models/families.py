"""The mapping between the native models and Transformers' configs and tensor names."""

import re
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

from memling.lm.models.base import Transformer, TransformerConfig
from memling.lm.models.layers import ROPE_THETA
from memling.lm.models.llama import Llama
from memling.lm.models.modernbert import ModernBert
from memling.lm.models.roberta import Roberta

SIZE_FIELDS = {
    "vocab_size": "vocab_size",
    "num_hidden_layers": "layers",
    "hidden_size": "width",
    "num_attention_heads": "heads",
    "intermediate_size": "inner_width",
    "pad_token_id": "pad_id",
}
METADATA_KEYS = {
    *"_name_or_path model_type transformers_version torch_dtype dtype use_cache gradient_checkpointing".split(),
    *"initializer_range bos_token_id eos_token_id cls_token_id sep_token_id".split(),
}
UNUSED_TENSORS = re.compile(
    r"(^|\.)(pooler|seq_relationship|position_ids|token_type_ids|inv_freq|masked_bias|causal_mask)(\.|$)"
    r"|\.(attn|attention)\.bias$|^deberta\.embeddings\.(position_embeddings\.|word_embeddings\._weight)"
)
"""Matches tensors that published checkpoints have and no score depends on: sentence heads and constant buffers."""


@dataclass(frozen=True)
class ModelFamily:
    """A native model and its counterpart in Transformers. A key of config.json not listed here is unsupported."""

    model_class: type[Transformer]
    class_name: str | None
    """The class that runs the weights as a masked language model, if Transformers has one."""
    causal_class_name: str | None
    """The class that runs the same weights from left to right, if Transformers has one."""
    fields: Mapping[str, str]
    """For keys of config.json, the field of `TransformerConfig` that each holds."""
    required: Mapping[str, Any]
    """Values that the native model assumes, and that a config must state because Transformers has other defaults."""
    defaults: Mapping[str, Any]
    """Values that the native model assumes, and that a config may leave out because they are the defaults."""
    irrelevant: Set[str]
    """Keys whose values make no difference to the model's output."""
    layer_prefix: str
    modules: Mapping[str, list[str]]
    """For each native module or parameter, the names of those in Transformers that it concatenates."""

    def get_transformers_names(self, name: str) -> list[str]:
        """Return the names in Transformers of the tensors whose concatenation is the native tensor `name`."""
        parts = name.split(".")
        prefix = ""
        if parts[0] == "layers":
            prefix = f"{self.layer_prefix}.{parts[1]}."
            parts = parts[2:]
        return [".".join([prefix + module, *parts[1:]]) for module in self.modules[parts[0]]]

    def build_transformers_config(self, model_config: TransformerConfig) -> dict[str, Any]:
        """Return the entries of config.json that describe a native model with `model_config`."""
        first_position = self.model_class.get_first_position(model_config.pad_id)
        return {
            **{key: getattr(model_config, field) for key, field in self.fields.items()},
            **self.required,
            "max_position_embeddings": first_position + model_config.max_tokens,
        }

    def parse_config(self, config: Mapping[str, Any]) -> TransformerConfig | None:
        """Return the sizes in a config.json, or None unless the native model supports every key and value in it."""
        numbers = [config.get(key) for key in (*self.fields, "max_position_embeddings")]
        if not all(isinstance(number, int | float) for number in numbers) or self.required.keys() - config.keys():
            return None
        sizes = {field: config[key] for key, field in self.fields.items()}
        max_tokens = config["max_position_embeddings"] - self.model_class.get_first_position(sizes["pad_id"])
        model_config = TransformerConfig(**sizes, max_tokens=max_tokens)

        class_name = self.class_name or self.causal_class_name
        supported = {"architectures": [class_name], **self.defaults, **self.build_transformers_config(model_config)}
        for key in config.keys() - self.irrelevant:
            if key not in supported or config[key] != supported[key]:
                return None
        return model_config


ROBERTA = ModelFamily(
    model_class=Roberta,
    class_name="RobertaForMaskedLM",
    causal_class_name="RobertaForCausalLM",
    fields={
        **SIZE_FIELDS,
        "layer_norm_eps": "norm_epsilon",
        "hidden_dropout_prob": "dropout",
        "attention_probs_dropout_prob": "dropout",
    },
    required={"type_vocab_size": 1},
    defaults={
        "hidden_act": "gelu",
        "position_embedding_type": "absolute",
        "tie_word_embeddings": True,
        "is_decoder": False,
        "add_cross_attention": False,
        "classifier_dropout": None,
    },
    irrelevant=METADATA_KEYS,
    layer_prefix="roberta.encoder.layer",
    modules={
        "word_embeddings": ["roberta.embeddings.word_embeddings.weight"],
        "position_embeddings": ["roberta.embeddings.position_embeddings.weight"],
        "token_type_embeddings": ["roberta.embeddings.token_type_embeddings.weight"],
        "embedding_norm": ["roberta.embeddings.LayerNorm"],
        "head": ["lm_head.dense"],
        "head_norm": ["lm_head.layer_norm"],
        "output_bias": ["lm_head.bias"],
        "qkv_proj": ["attention.self.query", "attention.self.key", "attention.self.value"],
        "out_proj": ["attention.output.dense"],
        "attention_norm": ["attention.output.LayerNorm"],
        "up_proj": ["intermediate.dense"],
        "down_proj": ["output.dense"],
        "mlp_norm": ["output.LayerNorm"],
    },
)
MODERNBERT = ModelFamily(
    model_class=ModernBert,
    class_name="ModernBertForMaskedLM",
    causal_class_name=None,
    fields={
        **SIZE_FIELDS,
        "norm_eps": "norm_epsilon",
        "embedding_dropout": "dropout",
        "attention_dropout": "dropout",
        "mlp_dropout": "dropout",
    },
    required={"global_attn_every_n_layers": 1, "global_rope_theta": ROPE_THETA},
    defaults={
        "hidden_activation": "gelu",
        "classifier_activation": "gelu",
        "norm_bias": False,
        "attention_bias": False,
        "mlp_bias": False,
        "classifier_bias": False,
        "decoder_bias": True,
        "tie_word_embeddings": True,
        "classifier_pooling": "cls",
        "classifier_dropout": 0.0,
        "sparse_prediction": False,
    },
    # ModernBERT has no token types, and here none of its layers is local.
    irrelevant={
        *METADATA_KEYS,
        *"type_vocab_size local_attention local_rope_theta initializer_cutoff_factor".split(),
        *"deterministic_flash_attn reference_compile repad_logits_with_grad sparse_pred_ignore_index".split(),
    },
    layer_prefix="model.layers",
    modules={
        "word_embeddings": ["model.embeddings.tok_embeddings.weight"],
        "embedding_norm": ["model.embeddings.norm"],
        "final_norm": ["model.final_norm"],
        "head": ["head.dense"],
        "head_norm": ["head.norm"],
        "output_bias": ["decoder.bias"],
        "attention_norm": ["attn_norm"],
        "qkv_proj": ["attn.Wqkv"],
        "out_proj": ["attn.Wo"],
        "mlp_norm": ["mlp_norm"],
        "up_proj": ["mlp.Wi"],
        "down_proj": ["mlp.Wo"],
    },
)
LLAMA = ModelFamily(
    model_class=Llama,
    class_name=None,
    causal_class_name="LlamaForCausalLM",
    fields={
        **SIZE_FIELDS,
        "num_key_value_heads": "heads",
        "rms_norm_eps": "norm_epsilon",
        "attention_dropout": "dropout",
    },
    required={"tie_word_embeddings": True, "rope_theta": ROPE_THETA},
    defaults={"hidden_act": "silu", "attention_bias": False, "mlp_bias": False},
    irrelevant=METADATA_KEYS,
    layer_prefix="model.layers",
    modules={
        "word_embeddings": ["model.embed_tokens.weight"],
        "final_norm": ["model.norm"],
        "attention_norm": ["input_layernorm"],
        "qkv_proj": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
        "out_proj": ["self_attn.o_proj"],
        "mlp_norm": ["post_attention_layernorm"],
        "up_proj": ["mlp.gate_proj", "mlp.up_proj"],
        "down_proj": ["mlp.down_proj"],
    },
)
FAMILIES = {"roberta": ROBERTA, "modernbert": MODERNBERT, "llama": LLAMA}
"""The families by their `model_type` in Transformers, which is also the value of the setting `architecture`."""


def get_model_type(model: Transformer) -> str:
    return next(name for name, family in FAMILIES.items() if isinstance(model, family.model_class))
