"""Loading a language model or its tokenizer with Transformers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from memling.errors import InputError, format_truncated_list
from memling.files.text import read_json
from memling.lm import custom_code
from memling.lm.custom_code import CAUSAL_CLASS, MASKED_CLASS
from memling.lm.models.families import UNUSED_TENSORS
from memling.lm.transformers_adapter import install_fast_layers

MODEL_TYPES = {
    MASKED_CLASS: modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    CAUSAL_CLASS: modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
}


def list_auto_classes(config: Mapping[str, Any]) -> list[str]:
    """Return the auto classes that load this model as a language model. Those of its own code take precedence."""
    custom_classes = [name for name in MODEL_TYPES if name in custom_code.get_auto_map(config)]
    model_type = str(config.get("model_type"))
    return custom_classes or [name for name, model_types in MODEL_TYPES.items() if model_type in model_types]


@contextmanager
def translate_errors(message: str) -> Iterator[None]:
    """Silence the logging of Transformers, and raise any exception as an `InputError` that starts with `message`."""
    logging = transformers.utils.logging
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each architecture raises its own exception types.
        raise InputError(f"{message}: {type(error).__name__}: {' '.join(str(error).split())[:400]}") from error
    finally:
        logging.set_verbosity(verbosity)


def load_auto_tokenizer(directory: Path, trust_remote_code: bool, model_config: Any = None) -> Any:
    """Load the tokenizer in `directory`. Without `model_config`, Transformers reads config.json itself."""
    config_file = directory / "tokenizer_config.json"
    with translate_errors(f"Transformers cannot load {directory} with AutoTokenizer"):
        if config_file.is_file():
            custom_code.check_trusted(read_json(config_file), config_file, trust_remote_code)
        return transformers.AutoTokenizer.from_pretrained(
            directory, config=model_config, trust_remote_code=trust_remote_code
        )


def load_model(
    auto_class: str, directory: Path, trust_remote_code: bool, *, new_head: bool = False, **options: Any
) -> Any:
    """Load a model in fp32, with `options` overriding its config.

    With `new_head` it is to be fine-tuned. Otherwise the stored tensors must be exactly those that it uses.
    """
    config_file = directory / "config.json"
    config_values = read_json(config_file)
    custom_code.check_trusted(config_values, config_file, trust_remote_code)
    custom_code.check_class_is_available(config_values, config_file, auto_class)
    auto_map = custom_code.get_auto_map(config_values)
    class_reference = auto_map.get(auto_class)
    with translate_errors(f"Transformers cannot load {directory} with {class_reference or auto_class}"):
        if "AutoConfig" in auto_map:
            config = custom_code.build_custom_config(config_values, directory, **options)
        else:
            config = transformers.AutoConfig.from_pretrained(directory, trust_remote_code=False, **options)
        if class_reference:
            model_class = custom_code.import_class(class_reference, directory)
            model, report = custom_code.load_custom_model(model_class, config, directory, new_head)
        else:
            model, report = getattr(transformers, auto_class).from_pretrained(
                directory,
                config=config,
                trust_remote_code=trust_remote_code,
                dtype=torch.float32,
                weights_only=True,
                output_loading_info=True,
            )
    missing_keys = set(report["missing_keys"])
    if new_head:
        missing_keys = _exclude_head_tensors(model, missing_keys, auto_class)
    if missing_keys:
        raise InputError(
            f"{directory} is not a whole masked or causal language model: it lacks weights that {auto_class} needs, "
            f"such as {min(missing_keys)}."
        )
    if new_head:
        install_fast_layers(model)
    else:
        _check_unexpected_tensors(model, report["unexpected_keys"], directory)
    return model.float().eval()


def _exclude_head_tensors(model: Any, names: set[str], auto_class: str) -> set[str]:
    """Return the `names` of tensors that must be pre-trained, which leaves out a classifier's head and the pooler."""
    if model.base_model is not model:
        names = {name for name in names if name.startswith(f"{model.base_model_prefix}.")}
    elif auto_class != "AutoModel" and not names >= dict(model.named_parameters()).keys():
        return set()  # A custom classifier without `base_model_prefix` does not show which tensors are its head.
    return {name for name in names if not UNUSED_TENSORS.search(name)}


def _check_unexpected_tensors(model: Any, names: set[str], directory: Path) -> None:
    """Refuse stored tensors of the model's own modules that it would not use. Heads for other tasks are ignored."""
    module_names = {name for parent in (model, model.base_model) for name, _ in parent.named_children()}
    dropped = sorted(name for name in names if name.split(".")[0] in module_names and not UNUSED_TENSORS.search(name))
    if dropped:
        raise InputError(
            f"{directory} has weights that {type(model).__name__} would ignore: "
            f"{format_truncated_list(dropped, 3)}. Correct config.json, name the model's own code in its `auto_map`, "
            "or save the model without those weights."
        )
