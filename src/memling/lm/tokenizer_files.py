"""Writing and reading the tokenizer of a model directory, and choosing a causal model's start token.

Text is split as tokenizer.json describes. The other files can override its special tokens and a few options, which
`AutoTokenizer` resolves. Importing that takes seconds, so it is skipped for layouts that are known to have no
overrides: those that memling writes, and that of the original RoBERTa.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer, processors

from memling.errors import InputError
from memling.files.text import read_json, read_text
from memling.files.writing import write_json, write_text
lazy from memling.lm import transformers_model

SPECIAL_TOKENS = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")
START, PAD, END, UNKNOWN, MASK = range(len(SPECIAL_TOKENS))
ROLES = {"bos": START, "cls": START, "eos": END, "sep": END, "pad": PAD, "unk": UNKNOWN, "mask": MASK}

# Transformers 4 and 5 both load this class, and both keep the prefix space only if `add_prefix_space` is set.
TOKENIZER_CONFIG = {
    "tokenizer_class": "PreTrainedTokenizerFast",
    "add_prefix_space": True,
    "clean_up_tokenization_spaces": False,
    "model_input_names": ["input_ids", "attention_mask"],
    **{f"{role}_token": SPECIAL_TOKENS[token] for role, token in ROLES.items()},
}
MASKED_POST_PROCESSOR = {
    "type": "RobertaProcessing",
    "cls": [SPECIAL_TOKENS[START], START],
    "sep": [SPECIAL_TOKENS[END], END],
    "add_prefix_space": True,
    "trim_offsets": True,
}
OVERRIDING_FILES = ("special_tokens_map.json", "added_tokens.json")
CONFIGURABLE_STEPS = {
    "normalizer": ("BertNormalizer", ("lowercase", "strip_accents", "handle_chinese_chars")),
    "pre_tokenizer": ("ByteLevel", ("add_prefix_space",)),
    "post_processor": ("RobertaProcessing", ("cls", "sep", "add_prefix_space", "trim_offsets")),
}
"""For each step of a tokenizer.json, the type and the options of it that tokenizer_config.json overrides."""
PROBE_TEXT = "The Dog didn't  see Müller's 12 cats, (did it)?"
DOCUMENT_SEPARATORS = ("<|endoftext|>", "<|end_of_text|>", "<|begin_of_text|>", "<|startoftext|>")
CHAT_MARKERS = ("<|im_start|>", "<|im_end|>", "<|eot_id|>", "<|end|>", "<start_of_turn>", "<end_of_turn>")


def save_tokenizer(directory: Path, tokenizer: Tokenizer, max_tokens: int) -> None:
    copy = Tokenizer.from_str(tokenizer.to_str())
    # As in RoBERTa, the mask token includes the preceding space.
    copy.add_special_tokens([AddedToken(token, lstrip=token == "<mask>") for token in SPECIAL_TOKENS])
    write_text(directory / "tokenizer.json", copy.to_str())
    # In Transformers 4 this option overrides the pre-tokenizer, and a custom tokenizer may add no space.
    prefix_space = getattr(tokenizer.pre_tokenizer, "add_prefix_space", False)
    config = {**TOKENIZER_CONFIG, "add_prefix_space": prefix_space, "model_max_length": max_tokens}
    write_json(directory / "tokenizer_config.json", config)


def _remove_end_token(tokenizer: Tokenizer) -> Tokenizer:
    """Return a copy that appends no `</s>`, since callers read a causal model's prediction at the last position."""
    copy = Tokenizer.from_str(tokenizer.to_str())
    copy.post_processor = _build_causal_post_processor()
    return copy


def load_tokenizer(directory: Path, model_type: str) -> Tokenizer | None:
    """Return the directory's tokenizer, or None unless it masks with `<mask>`, ends with `</s>` and needs no code."""
    config_file = directory / "tokenizer_config.json"
    config = read_json(config_file) if config_file.is_file() else {}
    if not isinstance(config, dict) or "auto_map" in config:
        return None
    tokenizer = read_tokenizer(directory / "tokenizer.json")
    if has_no_overrides(directory, config, model_type):
        return tokenizer
    auto_tokenizer = transformers_model.load_auto_tokenizer(directory, trust_remote_code=False)
    has_standard_roles = (auto_tokenizer.mask_token, auto_tokenizer.eos_token) == (
        SPECIAL_TOKENS[MASK],
        SPECIAL_TOKENS[END],
    )
    return extract_tokenizer(auto_tokenizer, directory) if has_standard_roles else None


def extract_tokenizer(auto_tokenizer: Any, directory: Path) -> Tokenizer:
    """Return the `Tokenizer` of the model in `directory`, given the result of `AutoTokenizer.from_pretrained`."""
    if not auto_tokenizer.is_fast or len(auto_tokenizer) <= len(auto_tokenizer.all_special_ids):
        raise InputError(f"{directory} has no tokenizer that gives character offsets. Add its tokenizer.json.")
    description = json.loads(auto_tokenizer.backend_tokenizer.to_str())
    has_custom_code = not type(auto_tokenizer).__module__.startswith("transformers.")
    if (directory / "tokenizer.json").is_file() and not has_custom_code:
        stored = json.loads(read_tokenizer(directory / "tokenizer.json").to_str())
        description = _restore_pipeline(description, stored, auto_tokenizer.init_kwargs)
    if "dropout" in description["model"]:
        description["model"]["dropout"] = None  # BPE dropout would give other ids at each call.
    tokenizer = Tokenizer.from_str(json.dumps(description | {"padding": None, "truncation": None}))
    if has_custom_code and tokenizer.encode(PROBE_TEXT).ids != auto_tokenizer(PROBE_TEXT)["input_ids"]:
        raise InputError(
            f"{type(auto_tokenizer).__name__} in {directory} changes text or ids in Python, which gives no character "
            "offsets. Express those steps in the normalizer, pre_tokenizer or post_processor of tokenizer.json."
        )
    return tokenizer


def _restore_pipeline(rebuilt: dict[str, Any], stored: dict[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `stored` tokenizer.json with the overrides that Transformers 4 applies too.

    Transformers 5 takes only the vocabulary from the file, and `rebuilt` has the default steps of the tokenizer class.
    """
    description = stored | {"added_tokens": rebuilt["added_tokens"]}
    for step, (step_type, keys) in CONFIGURABLE_STEPS.items():
        if all((source[step] or {}).get("type") == step_type for source in (stored, rebuilt)):
            description[step] = stored[step] | {key: rebuilt[step][key] for key in keys}
    if stored["post_processor"] is None or options.keys() & {"add_bos_token", "add_eos_token"}:
        description["post_processor"] = rebuilt["post_processor"]
    return description


def read_tokenizer(file: Path) -> Tokenizer:
    text = read_text(file)
    try:
        return Tokenizer.from_str(text)
    except Exception as error:  # `tokenizers` raises no more specific type.
        raise InputError(f"{file} is damaged, or is no tokenizer.json ({error}). Copy or download it again.") from None


def has_no_overrides(directory: Path, config: Mapping[str, Any], model_type: str) -> bool:
    """Return whether `AutoTokenizer` is known to use the directory's tokenizer.json unchanged, given its `config`."""
    if any((directory / name).exists() for name in OVERRIDING_FILES):
        return False
    options = {key: value for key, value in config.items() if key != "model_max_length"}
    if options == TOKENIZER_CONFIG:
        description = read_json(directory / "tokenizer.json")
        if description.get("post_processor") == json.loads(_build_causal_post_processor().__getstate__()):
            description["post_processor"] = MASKED_POST_PROCESSOR  # A causal model's layout differs only here.
        return _is_plain_byte_level_bpe(description, add_prefix_space=True) or _is_byte_level_unigram(description)
    if not options and model_type == "roberta":
        return _is_plain_byte_level_bpe(read_json(directory / "tokenizer.json"), add_prefix_space=False)
    return False


def _build_causal_post_processor() -> processors.TemplateProcessing:
    markers = [(SPECIAL_TOKENS[token], token) for token in (START, END)]
    return processors.TemplateProcessing("<s> $A", "<s> $A </s> <s> $B", markers)


def _is_plain_byte_level_bpe(description: Mapping[str, Any], add_prefix_space: bool) -> bool:
    """Return whether a tokenizer.json is RoBERTa's pipeline, with its five special tokens and no other option."""
    model = {"type": "BPE", **description["model"]}
    model_options = [value for key, value in model.items() if key not in ("type", "vocab", "merges")]
    if model["type"] != "BPE" or any(model_options):
        return False

    special_ids = {token["content"]: token["id"] for token in description.get("added_tokens", []) if token["special"]}
    if special_ids.keys() != set(SPECIAL_TOKENS) or len(description["added_tokens"]) != len(SPECIAL_TOKENS):
        return False

    spacing = {"add_prefix_space": add_prefix_space, "trim_offsets": True}
    markers = {"cls": ["<s>", special_ids["<s>"]], "sep": ["</s>", special_ids["</s>"]]}
    pre_tokenizer = {"use_regex": True, **(description.get("pre_tokenizer") or {})}
    return (
        description.get("normalizer") is None
        and pre_tokenizer == {"type": "ByteLevel", "use_regex": True, **spacing}
        and description.get("post_processor") == {"type": "RobertaProcessing", **markers, **spacing}
    )


def _is_byte_level_unigram(description: Mapping[str, Any]) -> bool:
    """Return whether a tokenizer.json has the layout that `tokenizer=lexicon` writes."""
    pre_tokenizer = description.get("pre_tokenizer") or {}
    added = [(token["id"], token["content"], token["special"]) for token in description.get("added_tokens", [])]
    return (
        description["model"].get("type") == "Unigram"
        and added == [(token_id, token, True) for token_id, token in enumerate(SPECIAL_TOKENS)]
        and description.get("normalizer") is None
        and (pre_tokenizer.get("type"), pre_tokenizer.get("add_prefix_space")) == ("ByteLevel", True)
        and (description.get("post_processor") or {}).get("type") == "RobertaProcessing"
    )


def get_bos_token(auto_tokenizer: Any) -> str | None:
    """Return the tokenizer's `bos_token`, or else its `eos_token` or `cls_token`."""
    return auto_tokenizer.bos_token or auto_tokenizer.eos_token or auto_tokenizer.cls_token


def find_document_start_token(auto_tokenizer: Any) -> str | None:
    """Return the token that preceded documents in pre-training, for a tokenizer that prepends none itself.

    That is `get_bos_token`, unless instruction tuning reassigned that role to a delimiter of chat turns. The base
    model's document separator then remains among the added tokens.
    """
    bos_token = get_bos_token(auto_tokenizer)
    if bos_token is None or bos_token in DOCUMENT_SEPARATORS:
        return bos_token
    if bos_token not in CHAT_MARKERS and bos_token not in str(auto_tokenizer.chat_template or ""):
        return bos_token
    added_tokens = auto_tokenizer.get_added_vocab()
    return next((token for token in DOCUMENT_SEPARATORS if token in added_tokens), bos_token)
