"""The training utterances and their vocabulary (the paper's "Model Input")."""

import numpy as np
from numpy.typing import NDArray

from memling.compute.jit import jit
from memling.corpus.children import Children
from memling.corpus.lines import Ints
from memling.corpus.words import Utterances
from memling.errors import InputError, format_truncated_list
from memling.recall.data.chunk_encoding import ChunkVocabulary
from memling.recall.settings import RecallSettings

MARKER_TOKEN = "</s>"
PLACEHOLDER = "<unk>"
UNKNOWN_ID = -1
"""The id of an unknown word, which the sampler replaces by a random word at each occurrence."""
MIN_UTTERANCES = 5


class TrainingCorpus:
    """The utterances of 1 to `max_words` words. Utterance `i` is `ids[starts[i] : starts[i] + lengths[i]]`."""

    def __init__(
        self,
        utterances: Utterances,
        settings: RecallSettings,
        chunks: ChunkVocabulary | None = None,
        children: Children | None = None,
        ages: NDArray[np.float64] | None = None,
    ) -> None:
        """`children` (for `by_child`) and `ages` (for `input_order=age`) have an entry for each utterance."""
        self.settings = settings
        self.chunks = chunks
        lengths = utterances.lengths
        is_selected = (lengths > 0) & (lengths <= settings.max_words)
        if is_selected.sum() < MIN_UTTERANCES:
            raise InputError(
                f"The corpus has {is_selected.sum()} utterances of 1 to {settings.max_words} words, and training needs "
                f"at least {MIN_UTTERANCES}. Each utterance must be on a line of its own."
            )
        self.starts = utterances.offsets[:-1][is_selected]
        self.lengths = lengths[is_selected]
        self.children = None if children is None else Children(children.names, children.ids[is_selected])
        self.ages = None if ages is None else ages[is_selected]
        self._check_children()

        counts = utterances.count_words(settings.max_words)
        known_ids = np.flatnonzero(counts >= settings.min_count)
        self.vocabulary = [MARKER_TOKEN, *(utterances.words[word] for word in known_ids)]
        new_ids = np.full(len(counts), UNKNOWN_ID, np.int32)
        if settings.unknown == "placeholder":
            new_ids[:] = len(self.vocabulary)
            self.vocabulary.append(PLACEHOLDER)
        new_ids[known_ids] = np.arange(1, len(known_ids) + 1)
        self.ids = new_ids[utterances.ids]
        self.utterance_hashes = _hash_utterances(self.ids, self.starts, self.lengths)
        """A hash for each utterance, which it shares with all others that have the same words."""

        self.summary: dict[str, int] = {
            "utterances": len(self),
            "too_long": int((lengths > settings.max_words).sum()),
            "without_words": int((lengths == 0).sum()),
            "words": int(counts.sum()),
            "unknown_words": int(counts.sum() - counts[known_ids].sum()),
            "vocabulary": len(known_ids),
        }
        self.chunk_roles = np.empty(0, np.int32)
        if chunks is not None:
            self.chunk_roles = chunks.compute_roles(utterances.to_lines(), len(self.vocabulary))
            self.summary["chunks"] = len(chunks)
            self.summary["words_in_chunks"] = int(np.count_nonzero(self.chunk_roles[np.repeat(is_selected, lengths)]))

    def __len__(self) -> int:
        return len(self.starts)

    def select_utterances(self, child: str) -> NDArray[np.int32]:
        """Return the indices of the utterances in the input of `child`, or all indices without `by_child`."""
        if self.children is None:
            return np.arange(len(self), dtype=np.int32)
        return np.flatnonzero(self.children.ids == self.children.names.index(child)).astype(np.int32)

    def _check_children(self) -> None:
        children = dict.fromkeys(spec.child for spec in self.settings.model_specs if spec.child)
        underrepresented = [child for child in children if len(self.select_utterances(child)) < MIN_UTTERANCES]
        if underrepresented:
            raise InputError(
                f"`by_child` needs at least {MIN_UTTERANCES} utterances of each child's input, and there are fewer for "
                f"{format_truncated_list(underrepresented)}. Name the other children with --child."
            )


@jit()
def _hash_utterances(ids: NDArray[np.int32], starts: Ints, lengths: Ints) -> NDArray[np.uint64]:
    """Hash each utterance's ids by FNV-1a."""
    hashes = np.full(len(starts), np.uint64(0xCBF29CE484222325))
    for utterance, start in enumerate(starts):
        for word in ids[start : start + lengths[utterance]]:
            hashes[utterance] = (hashes[utterance] ^ np.uint64(word - UNKNOWN_ID)) * np.uint64(0x100000001B3)
    return hashes
