"""Building and loading a model whose `auto_map` names Python code of its own.

`from_pretrained` of Transformers 5 constructs a model on the meta device, which discards the values of non-persistent
buffers and tensor attributes, and it requires a call of `post_init()`. Code written for Transformers 4 relies on the
constructor's values, so the model is constructed on the CPU here, and the stored tensors are copied into it.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers import dynamic_module_utils
from transformers.modeling_utils import load_state_dict

from memling.errors import InputError
from memling.files.text import read_json

MASKED_CLASS, CAUSAL_CLASS = "AutoModelForMaskedLM", "AutoModelForCausalLM"
DTYPE_KEYS = ("dtype", "torch_dtype")
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


def get_auto_map(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the `auto_map` of a config.json or tokenizer_config.json. Old tokenizers have a list there."""
    auto_map = config.get("auto_map") or {}
    return auto_map if isinstance(auto_map, Mapping) else {"AutoTokenizer": auto_map}


def check_trusted(config: Mapping[str, Any], config_file: Path, trust_remote_code: bool) -> None:
    """Refuse an untrusted `auto_map`. Transformers would substitute its own class for a `model_type` that it knows."""
    if get_auto_map(config) and not trust_remote_code:
        raise InputError(
            f"{config_file} has an `auto_map`, so the model comes with Python code of its own. If you trust that code, "
            "use --set trust_remote_code=true. To use the class that Transformers has instead, delete `auto_map`."
        )


def check_class_is_available(config: Mapping[str, Any], config_file: Path, auto_class: str) -> None:
    """Refuse a config whose custom model class would be replaced by a class of Transformers under `auto_class`."""
    auto_map = get_auto_map(config)
    if auto_class in auto_map:
        return
    for other_class in (CAUSAL_CLASS, MASKED_CLASS, "AutoModel"):
        if other_class in auto_map:
            raise InputError(
                f"The `auto_map` of {config_file} names {auto_map[other_class]} for {other_class}, but no class for "
                f"{auto_class}, which is needed here. Add that entry."
            )
    # Old configs differ in letter case, as in LLaMAForCausalLM.
    known_names = {name.lower() for name in dir(transformers)}
    for name in config.get("architectures") or []:
        if str(name).lower() not in known_names and not _is_registered(config):
            raise InputError(
                f"{config_file} has architectures={name!r}, which is not a class of Transformers. Name its code in "
                f"`auto_map`, or delete `architectures` to use the plain model_type={config.get('model_type')!r}."
            )


def _is_registered(config: Mapping[str, Any]) -> bool:
    """Return whether the calling program has registered its own config class for `model_type`."""
    model_type, classes = str(config.get("model_type")), transformers.CONFIG_MAPPING
    return model_type in classes and not classes[model_type].__module__.startswith("transformers.")


def import_class(reference: str, directory: Path) -> Any:
    """Import the class that an entry of `auto_map` names, as in `modeling.MyModel`."""
    return dynamic_module_utils.get_class_from_dynamic_module(reference, directory)


def build_custom_config(values: Mapping[str, Any], directory: Path, **overrides: Any) -> Any:
    """Return an instance of the class that `auto_map` names for AutoConfig, from the `values` of a config.json."""
    config_class = import_class(values["auto_map"]["AutoConfig"], directory)
    # Weights are always fp32, and a class with its own `to_dict` cannot serialize a `torch.dtype` for the log.
    values = {key: value for key, value in values.items() if key not in DTYPE_KEYS}
    return config_class.from_dict(values | {"name_or_path": str(directory)}, **overrides)


def find_source_files(config: Mapping[str, Any], directory: Path) -> list[Path]:
    """Return the modules in `directory` that `auto_map` names, with those that they import relatively."""
    files = set()
    for reference in get_auto_map(config).values():
        if isinstance(reference, str) and "--" not in reference:  # `repository--module.Class` is on the Hub.
            file = directory / f"{reference.partition('.')[0]}.py"
            if not file.is_file():
                raise InputError(f"`auto_map` names {reference}, but {file} does not exist.")
            files |= {file, *map(Path, dynamic_module_utils.get_relative_import_files(file))}
    return sorted(files)


def construct_model(model_class: Any, config: Any) -> Any:
    """Return a model with initial fp32 weights."""
    config.dtype = None
    # Transformers 4 declared tied weights as a list, on which `post_init()` of version 5 fails.
    tied_keys = {cls: keys for cls in model_class.__mro__ if type(keys := vars(cls).get("_tied_weights_keys")) is list}
    for cls in tied_keys:
        del cls._tied_weights_keys
    try:
        model = model_class(config).float()
    finally:
        for cls, keys in tied_keys.items():
            cls._tied_weights_keys = keys
    if tied_keys:
        _tie_embeddings(model)
    # `Module.to` moves buffers to a device, but not other tensor attributes.
    for module in model.modules():
        for name, value in list(vars(module).items()):
            if isinstance(value, Tensor):
                delattr(module, name)
                module.register_buffer(name, value, persistent=False)
    return model


def load_custom_model(model_class: Any, config: Any, directory: Path, new_head: bool) -> tuple[Any, Mapping[str, Any]]:
    """Return the model, and its `missing_keys` and `unexpected_keys` as `from_pretrained` reports them."""
    model = construct_model(model_class, config)
    if model_class.from_pretrained.__module__.startswith("transformers."):
        report = _copy_weights(model, _read_weights(directory))
        # Transformers renames the tensors of some of its classes on disk, and a custom class can inherit that.
        may_be_renamed = report["missing_keys"] and report["unexpected_keys"] and not new_head
        if not may_be_renamed or not hasattr(model, "all_tied_weights_keys"):
            return model, report
    loaded, report = model_class.from_pretrained(
        directory, config=config, dtype=torch.float32, output_loading_info=True
    )
    persistent_names = model.state_dict().keys()
    for name, buffer in model.named_buffers(remove_duplicate=False):
        if name not in persistent_names:
            module_name, _, attribute = name.rpartition(".")
            setattr(loaded.get_submodule(module_name), attribute, buffer)
    return loaded, report


def _read_weights(directory: Path) -> dict[str, Tensor]:
    for name in WEIGHT_FILES:
        index_file = directory / f"{name}.index.json"
        if (directory / name).is_file():
            return load_state_dict(directory / name, weights_only=True)
        if index_file.is_file():
            shards = sorted(set(read_json(index_file)["weight_map"].values()))
            tensors: dict[str, Tensor] = {}
            for shard in shards:
                tensors |= load_state_dict(directory / shard, weights_only=True)
            return tensors
    raise InputError(f"{directory} has no weights: expected {' or '.join(WEIGHT_FILES)}.")


def _copy_weights(model: Any, stored: dict[str, Tensor]) -> dict[str, set[str]]:
    # The weights may have been saved with a head and be loaded without one, or the reverse.
    prefix, model_names = f"{model.base_model_prefix}.", model.state_dict().keys()
    without_prefix = {name.removeprefix(prefix): tensor for name, tensor in stored.items()}
    with_prefix = {prefix + name: tensor for name, tensor in stored.items()}
    stored = max(stored, without_prefix, with_prefix, key=lambda tensors: len(tensors.keys() & model_names))

    output_layer = model.get_output_embeddings()
    for name, module in model.named_modules():
        if module is output_layer and f"{name}.weight" not in stored:
            _tie_embeddings(model)
    result = model.load_state_dict(stored, strict=False)

    tensors = model.state_dict()
    name_by_address: dict[int, str] = {}
    for name in sorted(tensors.keys() & stored.keys()):
        first_name = name_by_address.setdefault(tensors[name].data_ptr(), name)
        if first_name != name and not torch.equal(stored[name], stored[first_name]):
            raise ValueError(f"the model ties {name} to {first_name}, but their stored values differ")
    missing_keys = {name for name in result.missing_keys if tensors[name].data_ptr() not in name_by_address}
    return {"missing_keys": missing_keys, "unexpected_keys": set(result.unexpected_keys)}


def _tie_embeddings(model: Any) -> None:
    """Tie the output weights to the input embeddings, as Transformers 4 does unless `tie_word_embeddings` is false."""
    output_layer = model.get_output_embeddings()
    if getattr(model.config, "tie_word_embeddings", True) and isinstance(output_layer, nn.Linear):
        output_layer.weight = model.get_input_embeddings().weight
