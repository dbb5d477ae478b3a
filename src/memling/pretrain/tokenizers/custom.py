"""Adapting a user's tokenizer for pre-training.

It splits text as before, but gets `SPECIAL_TOKENS` at the ids 0 to 4, and puts a text between `<s>` and `</s>`.
"""

import json
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, normalizers, pre_tokenizers

from memling.errors import InputError
from memling.files.text import read_json
from memling.lm.tokenizer_files import SPECIAL_TOKENS, UNKNOWN, extract_tokenizer, has_no_overrides, read_tokenizer
from memling.pretrain.settings import MAX_VOCABULARY_SIZE
from memling.pretrain.tokenizers.bpe import build_post_processor
lazy from memling.lm import transformers_model

TOKENIZER_FILE_PATTERNS = (
    "tokenizer*",
    "vocab.*",
    "merges.txt",
    "*.model",
    "special_tokens_map.json",
    "added_tokens.json",
)
"""The files of a directory from which Transformers makes a tokenizer."""

Description = dict[str, Any]
"""The content of a tokenizer.json, or a part of it."""


def list_tokenizer_files(path: Path) -> list[Path]:
    """Return the file itself, or the tokenizer's files in a model's directory or a pre-training run."""
    if not path.exists():
        raise InputError(
            f"Setting tokenizer={str(path)!r}: that is not bpe, lexicon or the path of a file or directory."
        )
    if not path.is_dir():
        return [path]
    directory = path / "model" if (path / "model").is_dir() else path
    files = sorted({file for pattern in TOKENIZER_FILE_PATTERNS for file in directory.glob(pattern) if file.is_file()})
    if not files:
        raise InputError(f"{path} holds no tokenizer. Name a tokenizer.json, a model's directory or a finished run.")
    return files


def load_custom_tokenizer(path: Path, running_text: bool) -> Tokenizer:
    """Load and adapt a tokenizer. With `running_text`, the ids of lines can be concatenated into a passage's."""
    original = _read_original_tokenizer(path)
    size = original.get_vocab_size()
    if not len(SPECIAL_TOKENS) < size <= MAX_VOCABULARY_SIZE:
        raise InputError(f"The tokenizer {path} has {size:,} tokens. It must have from 6 to {MAX_VOCABULARY_SIZE:,}.")
    description = json.loads(original.to_str())
    _remap_special_tokens(description)
    if "dropout" in description["model"]:
        # Each line is tokenized once, and a model must be scored on the same tokens every time.
        description["model"]["dropout"] = None
    tokenizer = Tokenizer.from_str(json.dumps(description | {"padding": None, "truncation": None}))
    if running_text and not _is_concatenable(tokenizer):
        _add_prefix_space(tokenizer)
    tokenizer.post_processor = build_post_processor(trim_offsets=False)
    return tokenizer


def _read_original_tokenizer(path: Path) -> Tokenizer:
    """Read a tokenizer.json, or a directory, whose other files can override options of its tokenizer.json."""
    if not path.is_dir():
        return read_tokenizer(path)
    directory = list_tokenizer_files(path)[0].parent
    file, config_file = directory / "tokenizer.json", directory / "tokenizer_config.json"
    if file.is_file():
        tokenizer = read_tokenizer(file)
        has_no_config = not config_file.is_file() and not (directory / "config.json").is_file()
        config = read_json(config_file) if config_file.is_file() else {}
        if not isinstance(config, dict) or "auto_map" in config:
            raise InputError(f"{config_file} is damaged, or asks for code of its own. Name {file} to use that alone.")
        if has_no_config or has_no_overrides(directory, config, model_type=""):
            return tokenizer
    return extract_tokenizer(transformers_model.load_auto_tokenizer(directory, trust_remote_code=False), directory)


def _remap_special_tokens(description: Description) -> None:
    """Give `SPECIAL_TOKENS` the lowest ids, and keep every other id where possible.

    A token that had one of those ids gets the former id of a special token, or else a new one at the end.
    """
    model = description["model"]
    is_unigram = model["type"] == "Unigram"
    if is_unigram:
        tokens = [piece for piece, _ in model["vocab"]]
        unknown = None if model["unk_id"] is None else tokens[model["unk_id"]]
    else:
        tokens = sorted(model["vocab"], key=model["vocab"].get)
        unknown = model.get("unk_token")

    # The model's unknown token, such as [UNK], is replaced by `<unk>`.
    is_merged = any(unknown in (left, right, left + right) for left, right in model.get("merges", []))
    replaced = {*SPECIAL_TOKENS} if is_merged else {*SPECIAL_TOKENS, unknown}
    displaced = [token for token in tokens[: len(SPECIAL_TOKENS)] if token not in replaced]
    others = []
    for token in tokens[len(SPECIAL_TOKENS) :]:
        if token not in replaced:
            others.append(token)
        elif displaced:
            others.append(displaced.pop(0))
    tokens = [*SPECIAL_TOKENS, *others, *displaced]

    if is_unigram:
        scores = dict(model["vocab"])
        lowest = min(scores.values())
        model["vocab"] = [(token, scores.get(token, lowest)) for token in tokens]
        model["unk_id"] = UNKNOWN
    else:
        model["vocab"] = {token: token_id for token_id, token in enumerate(tokens)}
        # Without an unknown token, BPE would silently drop the text that it cannot encode.
        if unknown is not None or not model["vocab"].keys() >= set(pre_tokenizers.ByteLevel.alphabet()):
            model["unk_token"] = SPECIAL_TOKENS[UNKNOWN]
    # The library renumbers these when it reads them.
    description["added_tokens"] = [token for token in description["added_tokens"] if token["content"] not in replaced]


def _is_concatenable(tokenizer: Tokenizer) -> bool:
    """Return whether a first word is pre-tokenized like later ones. In GPT-2's tokenizer, only those have a space."""

    def pre_tokenize_text(text: str) -> str:
        if tokenizer.normalizer:
            text = tokenizer.normalizer.normalize_str(text)
        if tokenizer.pre_tokenizer:
            text = "".join(word for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(text))
        return text

    return pre_tokenize_text("a") + pre_tokenize_text("b") == pre_tokenize_text("a b")


def _add_prefix_space(tokenizer: Tokenizer) -> None:
    if isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel):
        tokenizer.pre_tokenizer.add_prefix_space = True
    else:
        steps = [normalizers.Strip(left=True, right=False), normalizers.Prepend(" ")]
        tokenizer.normalizer = normalizers.Sequence([*steps, tokenizer.normalizer] if tokenizer.normalizer else steps)
    if tokenizer.decoder:
        tokenizer.decoder = decoders.Sequence([tokenizer.decoder, decoders.Fuse(), decoders.Strip(" ", left=1)])
