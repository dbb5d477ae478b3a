"""Creating the stages' tokenizers. Learning them is the slowest part of preparation, so the results are cached."""

import hashlib
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock
from tokenizers import Tokenizer

from memling.corpus.lines import Lines, to_bytes
from memling.errors import InputError
from memling.files.inputs import Fingerprint, compute_fingerprint
from memling.files.text import read_json
from memling.files.writing import write_text
from memling.lexicon.learning import describe_origin, learn_stages
from memling.pretrain.settings import MAX_PARAMETERS, PretrainSettings
from memling.pretrain.tokenizers.bpe import build_stage_tokenizers, is_byte_level, learn_merges
from memling.pretrain.tokenizers.custom import list_tokenizer_files, load_custom_tokenizer
from memling.pretrain.tokenizers.lexicon import PieceScores, build_lexicon_tokenizers, compute_piece_scores
from memling.runs.progress import track_progress


def learn_tokenizers(texts: Sequence[Lines], settings: PretrainSettings, cache_directory: Path) -> list[Tokenizer]:
    """Return one tokenizer for each stage of training, learned on the original text up to that stage."""
    if settings.tokenizer_path:
        return [load_custom_tokenizer(settings.tokenizer_path, settings.context == "passage")] * settings.stage_count
    staged = settings.curriculum and settings.staged_vocabulary
    stage_numbers = range(1, len(texts) + 1) if staged else [len(texts)]
    learn = _learn_bpe if settings.tokenizer == "bpe" else _learn_from_lexicon
    tokenizers = learn(texts, stage_numbers, settings, cache_directory)
    return tokenizers if staged else tokenizers * settings.stage_count


def compute_tokenizer_fingerprints(settings: PretrainSettings) -> list[Fingerprint]:
    """Check a custom tokenizer before a job starts, and return the fingerprints of its files."""
    path = settings.tokenizer_path
    if path is None:
        return []
    fingerprints = [compute_fingerprint("tokenizer", file) for file in list_tokenizer_files(path)]
    tokenizer = load_custom_tokenizer(path, settings.context == "passage")
    size = tokenizer.get_vocab_size()
    if settings.layer_parameters + size * settings.width > MAX_PARAMETERS:
        raise InputError(
            f"With the {size:,} tokens of {path}, the model would have over {MAX_PARAMETERS:,} parameters, which is "
            "the limit. Lower `width` or `layers`."
        )
    if settings.shaping == "tokens" and not is_byte_level(tokenizer):
        raise InputError(
            f"shaping=tokens needs a plain byte-level tokenizer, and {path} is not one. Set shaping to text or off."
        )
    return fingerprints


def _learn_bpe(
    texts: Sequence[Lines], stage_numbers: Sequence[int], settings: PretrainSettings, cache_directory: Path
) -> list[Tokenizer]:
    merges = []
    with track_progress("Learning tokenizers", sum(stage_numbers)) as advance:
        for number in stage_numbers:
            # The order of the lines makes no difference, so runs with other stages can share the last tokenizer.
            name = "all" if number == len(texts) else _hash_texts(texts[:number])
            size = settings.stage_vocabulary_sizes[number - 1]
            pairs = _load_or_compute(
                cache_directory / f"merges-{name}-{size}.json", partial(learn_merges, texts[:number], size)
            )
            merges.append([(left, right) for left, right in pairs])
            advance(number)
    return build_stage_tokenizers(merges)


def _learn_from_lexicon(
    texts: Sequence[Lines], stage_numbers: Sequence[int], settings: PretrainSettings, cache_directory: Path
) -> list[Tokenizer]:
    sizes, multiword = settings.stage_vocabulary_sizes, settings.multiword_tokens

    def compute_stage_scores() -> list[PieceScores]:
        stages = []
        with track_progress("Learning tokenizers", len(texts)) as advance:
            for lexicon, size in zip(learn_stages(texts, settings), sizes, strict=True):
                stages.append(compute_piece_scores(lexicon.activations, size, multiword))
                advance(1)
        return stages

    parameters = json.dumps([describe_origin(settings, []), sizes, multiword, [len(lines) for lines in texts]])
    stages = _load_or_compute(cache_directory / f"pieces-{_hash_texts(texts, parameters)}.json", compute_stage_scores)
    return build_lexicon_tokenizers([stages[number - 1] for number in stage_numbers], multiword)


def _hash_texts(texts: Sequence[Lines], prefix: str = "") -> str:
    digest = hashlib.sha256(prefix.encode())
    for data, offsets in map(to_bytes, texts):
        digest.update(data[offsets[0] : offsets[-1]].data)
    return digest.hexdigest()[:16]


def _load_or_compute(file: Path, compute: Callable[[], Any]) -> Any:
    """Return the JSON in `file`, after writing the result of `compute` to it if it does not exist."""
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            write_text(file, json.dumps(compute()))
    return read_json(file)
