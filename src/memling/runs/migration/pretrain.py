"""Older formats in runs of pre-training. The runs inside an ablation are migrated as each is opened."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy import safetensors.numpy
lazy from safetensors import SafetensorError

from memling.files.tables import read_parquet
from memling.files.text import read_json
from memling.files.writing import write_atomically
from memling.runs.migration.step import MigrationStep, RawManifest

START_TOKEN = 0
RENAMED_MODULES = {
    "words": "word_embeddings",
    "word_bias": "output_bias",
    "positions": "position_embeddings",
    "token_types": "token_type_embeddings",
    "norm": "embedding_norm",
    "last_norm": "final_norm",
    "query_key_value": "qkv_proj",
    "mix": "out_proj",
    "mix_norm": "attention_norm",
    "up": "up_proj",
    "up_norm": "mlp_norm",
    "down": "down_proj",
    "down_norm": "mlp_norm",
}


def _migrate_format_1_manifest(manifest: RawManifest, run_directory: Path) -> None:
    if manifest["kind"] != "pretrain":
        return
    if "stage_method" in manifest:
        manifest.setdefault("held_out_lines", 0)
    if manifest["finished"] is None:
        return
    manifest.setdefault("corpus_notes", [])
    if manifest.setdefault("validation", {}):
        # The stored interval took the tokens of a line to be independent, and so was too narrow.
        manifest["validation"].update(low=None, high=None)
    if "corpus_words" not in manifest:
        manifest["corpus_words"] = int(read_parquet(run_directory / "stages.parquet")["words"].sum())
        manifest["within_ten_epochs"] = manifest["words_seen"] <= 10 * manifest["corpus_words"]


def _migrate_format_1_table(name: str, table: pd.DataFrame) -> pd.DataFrame:
    if name == "training" and "validation_loss" not in table:
        return table.assign(validation_loss=np.nan)
    return table


def _migrate_format_1_work(run_directory: Path) -> None:
    work = run_directory / "work"
    _migrate_checkpoint(work / "checkpoint.safetensors")
    for rows_file in list(work.glob("held-out-*.npy")):
        lines_file = rows_file.with_name(rows_file.name.replace("held-out", "line-numbers"))
        if not lines_file.exists():
            _write_line_numbers(rows_file, lines_file)


def _migrate_checkpoint(file: Path) -> None:
    state = _read_checkpoint(file)
    if "counts" not in state:
        return
    words, tokens, targets = state["counts"].T
    migrated = {
        "steps_done": state["done"],
        "losses": state["losses"],
        "words": words.copy(),
        "tokens": tokens.astype(np.int64),
        "targets": targets.astype(np.int64),
        "validation_losses": state.get("held_out", np.full(len(words), np.nan)),
    }
    for key, tensor in state.items():
        kind, _, name = key.partition("/")
        if name:
            new_name = ".".join(RENAMED_MODULES.get(part, part) for part in name.split("."))
            migrated[f"{kind}/{new_name}"] = tensor
    _write_checkpoint(file, migrated)


def _write_line_numbers(rows_file: Path, lines_file: Path) -> None:
    """Format 1 did not record which held-out pieces came from one long line, so each counts as a line."""
    try:
        piece_count = np.count_nonzero(np.load(rows_file) == START_TOKEN)
    except ValueError, EOFError:
        return  # The job names the damaged file when it loads it.
    with write_atomically(lines_file) as temporary_path, temporary_path.open("wb") as file:
        np.save(file, np.arange(piece_count))


def _migrate_format_2_manifest(manifest: RawManifest, run_directory: Path) -> None:
    if manifest["kind"] != "pretrain" or manifest["finished"] is None:
        return
    on_gpu = not manifest.get("device", "CPU").startswith("CPU")
    if on_gpu and manifest["settings"].get("backend") != "plain":
        # A GPU used bf16 if it had it, and a CPU never did.
        manifest["settings"]["precision"] = "auto"
    config_file = run_directory / "model" / "config.json"
    config = read_json(config_file) if config_file.is_file() else {}
    bidirectional_kind = "mntp" if config.get("masked_next_token_prediction") else "masked"
    manifest.setdefault("objective_kind", "causal" if config.get("is_decoder") else bidirectional_kind)
    manifest.setdefault("precision", manifest["settings"]["precision"])


def _migrate_format_2_table(name: str, table: pd.DataFrame) -> pd.DataFrame:
    if name == "training" and "grad_norm" not in table:
        return table.assign(learning_rate=np.nan, grad_norm=np.nan, seconds=np.nan)
    return table


def _migrate_format_2_work(run_directory: Path) -> None:
    """Add NaN as the learning rate, gradient norm and duration of the finished steps."""
    file = run_directory / "work" / "checkpoint.safetensors"
    state = _read_checkpoint(file)
    if state and "grad_norms" not in state:
        for name in ("grad_norms", "learning_rates", "seconds"):
            state[name] = np.full(len(state["losses"]), np.nan)
        _write_checkpoint(file, state)


def _read_checkpoint(file: Path) -> dict[str, NDArray[Any]]:
    try:
        return safetensors.numpy.load_file(file) if file.exists() else {}
    except SafetensorError:
        return {}  # The job names the damaged file when it loads it.


def _write_checkpoint(file: Path, state: dict[str, NDArray[Any]]) -> None:
    with write_atomically(file) as temporary_path:
        temporary_path.write_bytes(safetensors.numpy.save(state))


_FORMAT_1 = MigrationStep(
    kinds=("pretrain", "ablate"),
    settings={
        "stage_order": "rising",
        "shaped_share": None,
        "cuts": "lexicon",
        "architecture": "roberta",
        "objective": "masked",
        "optimiser": "adamw",
        "validation": 0.0,
    },
    manifest=_migrate_format_1_manifest,
    table=_migrate_format_1_table,
    work=_migrate_format_1_work,
)
_FORMAT_2 = MigrationStep(
    kinds=("pretrain", "ablate"),
    from_format=2,
    settings={
        "context": "line",
        "document_break": "blank_line",
        "document_heading": None,
        "early_lengths": [128, 256],
        "early_until": [0.7, 0.9],
        "line_order": "shuffled",
        "transformers_config": None,
        "causal_share": 1 / 16,
        "max_tokens": None,
        "final_mask_rate": None,
        "masking": "token",
        "words": None,
        "muon_learning_rate": None,
        "average_decay": 0.0,
        "validation_file": None,
    },
    unrecorded={"precision": "fp32"},
    manifest=_migrate_format_2_manifest,
    table=_migrate_format_2_table,
    work=_migrate_format_2_work,
)
_PRESET_STRONG = MigrationStep(
    kinds=("pretrain",),
    from_format=2,
    changed_defaults=("objective", "row_tokens", "vocabulary_sizes", "learning_rate", "weight_decay", "mask_rate"),
    allowed_values={"objective": ("masked", "causal", "hybrid")},
)
_FORMAT_3 = MigrationStep(
    kinds=("pretrain", "ablate"),
    from_format=3,
    settings={"trust_remote_code": False, "view_words": "original", "save_text": True},
)
STEPS = (_FORMAT_1, _FORMAT_2, _PRESET_STRONG, _FORMAT_3)
