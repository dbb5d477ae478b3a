"""Finding and loading a language model: as a native model where that is exact, and otherwise with Transformers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from tokenizers import Tokenizer, models, pre_tokenizers, processors

from memling.errors import InputError
from memling.files.paths import MANIFEST, PathArg, is_run_directory
from memling.files.text import read_json
from memling.lm import hub
from memling.lm.model_files import MNTP_KEY, TRAINED_LENGTH_KEY, get_stored_kind, load_native_model
from memling.lm.model_kind import PROBE_SENTENCES, detect_mask_convention, is_bidirectional
from memling.lm.models.base import Transformer
from memling.lm.settings import ModelKind, StartToken
from memling.lm.tokenizer_files import extract_tokenizer, find_document_start_token, get_bos_token
from memling.runs.progress import log
lazy from memling.lm import transformers_adapter, transformers_model
lazy from memling.lm.custom_code import CAUSAL_CLASS, MASKED_CLASS

# A `type` alias is evaluated lazily, so the annotation in `Pretrained` does not import Transformers.
type ScoringModel = Transformer | transformers_adapter.HuggingFaceModel
DeclaredKind = ModelKind | Literal["auto"]
DEFAULT_MAX_TOKENS = 2048
KIND_DESCRIPTIONS: dict[ModelKind, str] = {
    "masked": "it sees later tokens, and predicts a masked token at that token's position",
    "causal": "later tokens do not change its earlier predictions",
    "mntp": "it sees later tokens, and predicts a masked token from the position before it",
}


@dataclass(frozen=True)
class Pretrained:
    """A model with its tokenizer, which treats text that spells a special token as ordinary text."""

    directory: Path
    model: ScoringModel
    tokenizer: Tokenizer
    kind: ModelKind
    mask_id: int | None
    unknown_id: int | None
    end_id: int | None
    """The end-of-text token, with which some protocols start a causal model's text."""
    max_tokens: int
    width: int
    vocab_size: int
    trust_remote_code: bool = False
    start_is_added: bool = False
    """Whether the token that `tokenizer` puts before a text was added by memling, because the original has none."""
    bos_id: int | None = None
    """The id of the declared `bos_token`, if `start_is_added`. For a chat model it differs from the prepended id."""
    trained_sequence_length: int | None = None
    """The `row_tokens` of pre-training, if memling trained the model."""

    @property
    def trained_tokens(self) -> int:
        """The length of the longest input whose positions were all trained, as far as the model records it."""
        return min(self.max_tokens, self.trained_sequence_length or self.max_tokens)

    def get_start_id(self, start_token: StartToken) -> int | None:
        """Return the id that replaces the first id of `tokenizer`'s output, or None if that id is to be dropped."""
        if self.kind == "causal":
            if start_token == "tokenizer" and self.start_is_added:
                return None
            declared_id = {"bos": self.bos_id, "eos": self.end_id}.get(start_token)
            if declared_id is not None:
                return declared_id
        return self._prepended_id

    def apply_start_token(self, ids: list[int], start_token: StartToken) -> list[int]:
        """Return `ids`, an output of `tokenizer`, with the first id that `start_token` selects."""
        if self.kind != "causal":
            return ids
        start_id = self.get_start_id(start_token)
        return ids[1:] if start_id is None else [start_id, *ids[1:]]

    @cached_property
    def _prepended_id(self) -> int | None:
        return self.tokenizer.encode("a").ids[0] if _has_start_token(self.tokenizer) else None


def list_model_files(directory: Path) -> list[Path]:
    """Return the files that determine the scores of the model in `directory`."""
    patterns = [
        *hub.MODEL_FILE_PATTERNS,
        *([] if hub.has_safetensors_weights(directory) else [hub.PYTORCH_WEIGHTS_PATTERN]),
    ]
    return sorted(file for pattern in patterns for file in directory.glob(pattern))


def resolve_model_directory(name: PathArg) -> Path:
    """Return the directory of a model, of a pre-training run's model, or of a download from the Hugging Face Hub."""
    path = Path(name)
    if path.exists():
        return path / "model" if (path / "model").is_dir() else path
    repository = name if isinstance(name, str) else path.as_posix()
    if not hub.is_repository_id(repository):
        raise InputError(f"{path} does not exist. Check the path.")
    return hub.download_model(repository, f"{repository}, which does not exist as a local directory either")


def load_pretrained(name: PathArg, kind: DeclaredKind = "auto", trust_remote_code: bool = False) -> Pretrained:
    """Load a model. Refuse a `kind` that its outputs contradict."""
    directory = resolve_model_directory(name)
    if (directory / "adapter_config.json").is_file():
        raise InputError(
            f"{directory} has a PEFT adapter (adapter_config.json), which memling does not apply. Merge it into its "
            "base model with `merge_and_unload()`, and save the result in another directory."
        )
    if not (directory / "config.json").is_file():
        raise InputError(f"{directory} is not a model directory or a finished run: it lacks config.json.")
    config = read_json(directory / "config.json")
    if not isinstance(config, dict):
        raise InputError(f"{directory / 'config.json'} must contain a JSON object, the config of a model.")
    native = load_native_model(directory, config) if kind in ("auto", get_stored_kind(config)) else None
    if native and _has_start_token(native[1]):
        pretrained = _wrap_native_model(directory, *native, get_stored_kind(config))
    else:
        pretrained = _load_with_transformers(directory, config, kind, trust_remote_code)
    pretrained.model.eval().requires_grad_(False)
    return replace(pretrained, trained_sequence_length=_read_trained_length(directory, config))


def _read_trained_length(directory: Path, config: dict[str, Any]) -> int | None:
    """Return the training sequence length in `config`, or else in the manifest of the run that contains `directory`."""
    if TRAINED_LENGTH_KEY in config:
        length = config[TRAINED_LENGTH_KEY]
        if type(length) is not int or length < 1:
            raise InputError(f"{directory / 'config.json'}: {TRAINED_LENGTH_KEY}={length!r} is not a positive integer.")
        return length
    parent = directory.resolve().parent
    run_directory = parent.parent if parent.name == "checkpoints" else parent
    if not is_run_directory(run_directory):
        return None
    return read_json(run_directory / MANIFEST)["settings"].get("row_tokens")


def check_token_ids(ids: Iterable[int], tokenizer: Tokenizer, vocab_size: int, directory: Path) -> None:
    """Refuse token `ids` of `vocab_size` or more, for which the model has no embedding."""
    max_id = max(ids, default=0)
    if max_id >= vocab_size:
        raise InputError(
            f"The tokenizer in {directory} gives {tokenizer.id_to_token(max_id)!r} the id {max_id}, but the model has "
            f"only {vocab_size} embeddings. Save the model with the tokenizer that it was trained with."
        )


def _wrap_native_model(directory: Path, model: Transformer, tokenizer: Tokenizer, kind: ModelKind) -> Pretrained:
    sizes, mask_id = model.config, tokenizer.token_to_id("<mask>")
    assert mask_id is not None
    _configure_for_scoring(tokenizer)
    check_token_ids([mask_id], tokenizer, sizes.vocab_size, directory)
    return Pretrained(
        directory,
        model,
        tokenizer,
        kind,
        mask_id=None if kind == "causal" else mask_id,
        unknown_id=_ensure_unknown_token(tokenizer, tokenizer.token_to_id("<unk>")),
        end_id=tokenizer.token_to_id("</s>"),
        max_tokens=sizes.max_tokens,
        width=sizes.width,
        vocab_size=sizes.vocab_size,
    )


def _load_with_transformers(
    directory: Path, config: dict[str, Any], declared: DeclaredKind, trust_remote_code: bool
) -> Pretrained:
    architecture = (config.get("architectures") or ["no architecture"])[0]
    auto_classes = transformers_model.list_auto_classes(config)
    if not auto_classes:
        raise InputError(
            f"{directory} ({architecture}) is not a masked or causal language model that Transformers knows."
        )
    is_named_causal = declared == "causal" or (
        declared == "auto" and architecture.endswith(("CausalLM", "LMHeadModel"))
    )
    auto_class = CAUSAL_CLASS if is_named_causal else MASKED_CLASS
    if auto_class not in auto_classes:
        auto_class = auto_classes[0]
    model = transformers_adapter.HuggingFaceModel(
        transformers_model.load_model(auto_class, directory, trust_remote_code)
    )
    auto_tokenizer = transformers_model.load_auto_tokenizer(directory, trust_remote_code, model.model.config)
    tokenizer = extract_tokenizer(auto_tokenizer, directory)
    _configure_for_scoring(tokenizer)
    vocab_size, max_tokens = model.vocab_size, model.max_tokens or DEFAULT_MAX_TOKENS
    mask_id = auto_tokenizer.mask_token_id

    bidirectional = is_bidirectional(model.compute_logits_at, vocab_size)
    if bidirectional is None:
        bidirectional = auto_class == MASKED_CLASS
    kind: ModelKind
    if not bidirectional:
        kind = _check_declared_kind(directory, declared, "causal")
    elif declared == "causal":
        raise _build_kind_error(directory, declared, "it sees later tokens")
    elif mask_id is None:
        raise InputError(f"The model in {directory} sees later tokens, but its tokenizer has no mask token.")
    else:
        check_token_ids([mask_id], tokenizer, vocab_size, directory)
        detected = detect_mask_convention(
            model.compute_logits_at, _encode_probe_sentences(tokenizer, max_tokens, vocab_size), mask_id
        )
        kind = _check_declared_kind(
            directory, declared, detected or _get_fallback_kind(directory, config, declared, is_named_causal)
        )

    start_is_added = kind != "masked" and not _has_start_token(tokenizer)
    if start_is_added:
        _ensure_start_token(tokenizer, auto_tokenizer, directory)
    return Pretrained(
        directory,
        model,
        tokenizer,
        kind,
        mask_id=None if kind == "causal" else mask_id,
        unknown_id=_ensure_unknown_token(tokenizer, auto_tokenizer.unk_token_id),
        end_id=auto_tokenizer.eos_token_id,
        max_tokens=max_tokens,
        width=model.width,
        vocab_size=vocab_size,
        trust_remote_code=trust_remote_code,
        start_is_added=start_is_added,
        bos_id=auto_tokenizer.convert_tokens_to_ids(get_bos_token(auto_tokenizer)) if start_is_added else None,
    )


def _get_fallback_kind(
    directory: Path, config: dict[str, Any], declared: DeclaredKind, is_named_causal: bool
) -> ModelKind:
    """Return the kind of a bidirectional model for which `detect_mask_convention` is inconclusive."""
    if config.get(MNTP_KEY):
        return "mntp"
    if declared != "auto":
        return declared
    if is_named_causal:
        raise InputError(
            f"The config in {directory} names a causal model, but the model sees later tokens. "
            "If it was trained with masks, use --set kind=masked or --set kind=mntp."
        )
    if "auto_map" in config:
        log.warning(
            "The model in %s does not show where it predicts a masked token, so it is scored as kind=masked. "
            "If it does so from the position before, as GPT-BERT does, use --set kind=mntp.",
            directory,
        )
    return "masked"


def _check_declared_kind(directory: Path, declared: DeclaredKind, detected: ModelKind) -> ModelKind:
    if declared not in ("auto", detected):
        raise _build_kind_error(directory, declared, KIND_DESCRIPTIONS[detected])
    return detected


def _build_kind_error(directory: Path, declared: DeclaredKind, description: str) -> InputError:
    return InputError(f"kind={declared} does not fit the model in {directory}: {description}. Leave `kind` unset.")


def _encode_probe_sentences(tokenizer: Tokenizer, max_tokens: int, vocab_size: int) -> list[list[int]]:
    encodings = tokenizer.encode_batch(list(PROBE_SENTENCES))
    return [[min(token, vocab_size - 1) for token in encoding.ids[:max_tokens]] for encoding in encodings]


def _configure_for_scoring(tokenizer: Tokenizer) -> None:
    """Disable padding and truncation, and encode text that spells a special token as ordinary text."""
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True


def _has_start_token(tokenizer: Tokenizer) -> bool:
    return tokenizer.encode("a").special_tokens_mask[:1] == [1]


def _ensure_start_token(tokenizer: Tokenizer, auto_tokenizer: Any, directory: Path) -> None:
    """Make `tokenizer` prepend a start token, from whose position the first token of a text is predicted."""
    start = find_document_start_token(auto_tokenizer)
    if start is None:
        raise InputError(f"The tokenizer in {directory} has no token to start a text with.")
    special_tokens = [("START", auto_tokenizer.convert_tokens_to_ids(start))]
    tokenizer.post_processor = processors.TemplateProcessing("START $A", "START $A $B", special_tokens)


def _ensure_unknown_token(tokenizer: Tokenizer, declared_id: int | None) -> int | None:
    """Return the id of the unknown token.

    A BPE without one drops the text that it cannot encode, which raises a text's probability. One of its special tokens
    is then made the unknown token, so that such text is counted.
    """
    model = tokenizer.model
    if getattr(model, "unk_token", None):
        return tokenizer.token_to_id(model.unk_token)
    if isinstance(model, models.BPE) and not model.byte_fallback:
        has_every_byte = all(model.token_to_id(byte) is not None for byte in pre_tokenizers.ByteLevel.alphabet())
        added = tokenizer.get_added_tokens_decoder()
        special_ids = [index for index, token in added.items() if token.special and model.id_to_token(index)]
        if special_ids and not has_every_byte:
            unknown_id = declared_id if declared_id in special_ids else min(special_ids)
            model.unk_token = model.id_to_token(unknown_id)
            return unknown_id
    return declared_id
