"""Training any model that a Hugging Face config describes, with the code of Transformers or of its `auto_map`."""

import inspect
import re
import sys
from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from memling.compute.checkpoints import load_tensors
from memling.errors import InputError
from memling.files.text import read_json, read_text
from memling.files.writing import write_text
from memling.lm import custom_code
from memling.lm.model_files import MNTP_KEY, TRAINED_LENGTH_KEY, write_model_directory
from memling.lm.model_kind import is_bidirectional
from memling.lm.settings import ModelKind
from memling.lm.tokenizer_files import PAD, ROLES
from memling.lm.transformers_adapter import HuggingFaceModel, get_logits, get_max_tokens
from memling.lm.transformers_model import MODEL_TYPES, translate_errors
from memling.pretrain.settings import MAX_PARAMETERS, PretrainSettings

ARCHITECTURE_KEYS = {
    *"sliding_window attention_window window_size local_attention layer_types alibi position_embedding_type".split(),
    *"rope_theta rope_scaling rope_parameters num_key_value_heads head_dim attention_bias mlp_bias".split(),
    *"num_layers n_layer n_layers num_heads n_head n_heads n_embd d_model intermediate_size n_inner".split(),
    *"hidden_act hidden_activation activation_function attn_logit_softcapping final_logit_softcapping".split(),
}
"""Keys that determine the architecture for some values of `model_type`, and have no effect for others."""


class ConfiguredModel(nn.Module):
    """A new model of Transformers, with the methods of `Transformer` that training calls."""

    def __init__(self, settings: PretrainSettings, vocab_size: int, kind: ModelKind, seed: int) -> None:
        super().__init__()
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            self.model = _build_model(settings, vocab_size, kind).train()
        self.config_values = _read_config(settings, vocab_size)
        self.has_custom_class = _get_auto_class(kind) in custom_code.get_auto_map(self.config_values)
        # The code is read now, so that edits during training do not reach the saved model.
        self.source_code = {file.name: read_text(file) for file in find_source_files(settings)}
        self.row_tokens = settings.row_tokens
        self.is_causal = kind == "causal"
        self.max_tokens = get_max_tokens(self.model) or settings.max_input_tokens

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def parameter_count(self) -> int:
        return self.model.num_parameters()

    def forward(self, input_ids: Tensor, selected: Tensor, position_ids: Tensor, causal: Tensor) -> Tensor:
        """Return the logits of the selected tokens.

        Not every model supports packed rows, so each line gets its own row. Lines whose lengths
        are within a factor of two are batched together, which bounds the padding.
        """
        if (causal != self.is_causal).any():
            raise InputError("A model from `transformers_config` attends in one way, so it cannot mix causal rows in.")
        ids, positions = input_ids.flatten(), position_ids.flatten()
        lines = (positions == 0).cumsum(0) - 1
        lengths = lines.bincount()
        starts = lengths.cumsum(0) - lengths
        groups = lengths.log2().ceil()
        target_lines = lines[selected]
        logits, order = [], []
        for group in groups[target_lines].unique():
            targets = (groups[target_lines] == group).nonzero()[:, 0]
            members, target_rows = target_lines[targets].unique(return_inverse=True)
            columns = torch.arange(int(lengths[members].max()), device=ids.device)
            is_text = columns < lengths[members, None]
            padded = ids[(starts[members, None] + columns).clamp(max=len(ids) - 1)].where(is_text, PAD)
            outputs = self.model(input_ids=padded, attention_mask=is_text.long())
            logits.append(get_logits(outputs)[target_rows, positions[selected[targets]]])
            order.append(targets)
        if not logits:
            return get_logits(self.model(input_ids=input_ids[:1]))[0, :0]
        return torch.cat(logits)[torch.cat(order).argsort()]

    def compute_surprisals(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(logits, targets, reduction="none")

    def save(self, directory: Path, tokenizer: Tokenizer, kind: ModelKind) -> None:
        config = {**self.config_values, "architectures": [type(self.model).__name__]}
        if self.has_custom_class:
            # `save_pretrained` fails on tied weights that are declared for Transformers 4, so each name gets a copy.
            tensors = {name: tensor.contiguous().clone() for name, tensor in self.model.state_dict().items()}
            config["is_decoder"] = getattr(self.model.config, "is_decoder", False)
        else:
            # Transformers knows which tensors are tied and their names on disk, but does not write atomically.
            transformers.utils.logging.disable_progress_bar()
            with TemporaryDirectory() as temporary_directory:
                self.model.save_pretrained(temporary_directory, max_shard_size="1000GB")
                tensors = load_tensors(Path(temporary_directory, "model.safetensors"), "Run the command again.")
                # Transformers 5 renames keys such as `rope_theta`, for which version 4 would then take its defaults.
                config |= read_json(Path(temporary_directory, "config.json"))
        for name, source in self.source_code.items():
            write_text(directory / name, source)
        write_model_directory(
            directory, tensors, config | {TRAINED_LENGTH_KEY: self.row_tokens}, tokenizer, kind, self.max_tokens
        )


def get_config_path(settings: PretrainSettings) -> Path:
    path = Path(settings.transformers_config or "")
    return path / "config.json" if path.is_dir() else path


def check_config(settings: PretrainSettings, kind: ModelKind) -> None:
    """Build the model once, so that any error in the config is reported before the run directory is created."""
    if settings.objective == "hybrid" and settings.causal_share > 0:
        raise InputError("A model from `transformers_config` attends in one way, so `hybrid` needs causal_share=0.")
    vocab_size, file = max(settings.stage_vocabulary_sizes), get_config_path(settings)
    values = _read_config(settings, vocab_size)
    has_custom_class = _get_auto_class(kind) in custom_code.get_auto_map(values)
    # A custom constructor may read the values of tensors, and its forward pass has to be probed.
    with torch.random.fork_rng([]), torch.device("cpu" if has_custom_class else "meta"):
        model = _build_model(settings, vocab_size, kind)
    if (parameter_count := model.num_parameters()) > MAX_PARAMETERS:
        raise InputError(f"The model would have {parameter_count:,} parameters, and the limit is {MAX_PARAMETERS:,}.")
    if has_custom_class:
        _check_attention_direction(model, vocab_size, kind, file)
    else:
        _check_keys_are_used(model, values, file)
    max_tokens = get_max_tokens(model)
    if max_tokens and max_tokens < settings.row_tokens:
        raise InputError(
            f"The model of {file} takes {max_tokens} tokens, but `row_tokens` is "
            f"{settings.row_tokens}. Lower that, or raise the config's `max_position_embeddings`."
        )


def find_source_files(settings: PretrainSettings) -> list[Path]:
    """Return the Python files that the config's `auto_map` needs."""
    file = get_config_path(settings)
    return custom_code.find_source_files(read_json(file), file.parent)


def _read_config(settings: PretrainSettings, vocab_size: int) -> dict[str, Any]:
    file = get_config_path(settings)
    if not file.is_file():
        raise InputError(f"Setting transformers_config: {file} does not exist. Check the path.")
    values = read_json(file)
    if not isinstance(values, dict) or not (
        str(values.get("model_type")) in transformers.CONFIG_MAPPING or "AutoConfig" in custom_code.get_auto_map(values)
    ):
        raise InputError(
            f"{file} needs a `model_type` that Transformers knows, such as deberta-v2 or gpt2, or an `auto_map` that "
            "names its AutoConfig."
        )
    custom_code.check_trusted(values, file, settings.trust_remote_code)
    # The vocabulary is the run's, and the weights are new, whatever model the config came from.
    values = {key: value for key, value in values.items() if key not in (*custom_code.DTYPE_KEYS, MNTP_KEY)}
    values |= {f"{role}_token_id": ROLES[role] for role in ("bos", "eos", "cls", "sep", "pad")}
    if isinstance(values.get("text_config"), dict):
        raise InputError(f"{file} describes a multimodal model. Save its `text_config` as a config.json, and use that.")
    return {**values, "vocab_size": vocab_size}


def _get_auto_class(kind: ModelKind) -> str:
    return custom_code.CAUSAL_CLASS if kind == "causal" else custom_code.MASKED_CLASS


def _build_model(settings: PretrainSettings, vocab_size: int, kind: ModelKind) -> Any:
    values, file, auto_class = _read_config(settings, vocab_size), get_config_path(settings), _get_auto_class(kind)
    custom_code.check_class_is_available(values, file, auto_class)
    auto_map = custom_code.get_auto_map(values)
    with translate_errors(f"Transformers cannot make a model of kind {kind} from {file}"):
        if "AutoConfig" in auto_map:
            config = custom_code.build_custom_config(values, file.parent)
        else:
            config = transformers.AutoConfig.for_model(**values)
        if getattr(config, "vocab_size", None) != vocab_size:
            raise InputError(f"{type(config).__name__} of {file} must keep its argument vocab_size={vocab_size}.")
        if values.get("model_type") in MODEL_TYPES[custom_code.MASKED_CLASS]:
            # BERT-like models also load as causal models, but attend to later tokens unless `is_decoder` is set.
            config.is_decoder = kind == "causal"
        if auto_class in auto_map:
            return custom_code.construct_model(custom_code.import_class(auto_map[auto_class], file.parent), config)
        return getattr(transformers, auto_class).from_config(config, trust_remote_code=False)


def _check_keys_are_used(model: Any, values: dict[str, Any], file: Path) -> None:
    """Refuse architecture options and misspelt keys, which a config of Transformers stores and its model ignores."""
    config_class = type(model.config)
    known_keys = {*config_class().to_dict(), *config_class.attribute_map}
    if "rope_parameters" in known_keys:
        known_keys |= {"rope_theta", "rope_scaling", "partial_rotary_factor"}
    source = "".join(inspect.getsource(sys.modules[cls.__module__]) for cls in (config_class, type(model)))
    # These are read without being declared, as in `getattr(config, "head_dim", None)`.
    known_keys |= set(re.findall(r'(?:config\.|config, "|kwargs\.(?:pop|get)\(")(\w+)', source))
    ignored_keys = [
        key
        for key, value in values.items()
        if key not in known_keys
        and value not in (None, False, "absolute")
        and not key.endswith("_token_id")
        and (key in ARCHITECTURE_KEYS or get_close_matches(key, known_keys, cutoff=0.9))
    ]
    if ignored_keys:
        raise InputError(
            f"{file}: model_type={values['model_type']!r} would ignore {', '.join(ignored_keys)}. Correct or delete "
            f"those keys, or choose a `model_type` that has them. See the documentation of {config_class.__name__}."
        )


def _check_attention_direction(model: Any, vocab_size: int, kind: ModelKind, file: Path) -> None:
    """Refuse a custom class that sees its targets under a causal objective, or no later token under a masked one."""
    bidirectional = is_bidirectional(HuggingFaceModel(model).compute_logits_at, vocab_size)
    if bidirectional == (kind == "causal"):
        behaviour = "attends to later tokens" if bidirectional else "attends to no later token"
        raise InputError(f"{type(model).__name__} of {file} {behaviour}, so it cannot be trained as kind={kind}.")
