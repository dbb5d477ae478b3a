"""Generating an artificial language: streams of words in random order, and pairs of items for forced choice."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, combinations, pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd

from memling.errors import InputError
from memling.files.tables import check_csv_destination, write_csv
from memling.files.writing import PARTIAL_SUFFIX, write_text
from memling.lexicon.evaluation.settings import LanguageSettings
from memling.lexicon.memory import Unit
from memling.runs.progress import log
from memling.stats.rng import create_rng

CONTRASTS = (("word", "part-word"), ("word", "phantom word"), ("phantom word", "part-word"))
MAX_WORD_COUNT, MAX_WORD_LENGTH, MAX_SYLLABLE_COUNT = 200, 12, 3_000_000
MAX_PHANTOM_CANDIDATES = 2000


@dataclass(frozen=True)
class ArtificialLanguage:
    """The result of `generate_language`. Syllables are separated by spaces."""

    streams: dict[str, list[str]]
    """The utterances of each stream. Without pauses there is just one."""
    items: pd.DataFrame
    """Each `item`, with its `kind` and its mean `frequency` in a stream."""
    choices: pd.DataFrame
    """The `condition`, `target` and `foil` of each pair."""

    def write(self, output_directory: Path) -> None:
        """Write `streams/`, `items.csv` and `choices.csv`. A file with other content is never overwritten."""
        texts = {output_directory / "streams" / name: _format_stream(lines) for name, lines in self.streams.items()}
        for file in output_directory.glob("streams/*"):
            if file.suffix != PARTIAL_SUFFIX and (file not in texts or file.read_bytes() != texts[file].encode()):
                raise InputError(f"{file} exists, and is not a stream of this language. Choose another --out.")
        tables = {output_directory / "choices.csv": self.choices, output_directory / "items.csv": self.items}
        for file, table in tables.items():
            check_csv_destination(table, file, "--out")
        for file, table in tables.items():
            write_csv(table, file)
        for file, text in texts.items():
            write_text(file, text)


def _format_stream(lines: list[str]) -> str:
    """Return a stream's file. Without pauses it has one syllable on each line, so that its length is unlimited."""
    return "\n".join(lines if len(lines) > 1 else lines[0].split()) + "\n"


def build_language(word_list: Mapping[int, str], settings: LanguageSettings) -> ArtificialLanguage:
    """`word_list` maps line numbers to words. A word that is listed twice is twice as frequent."""
    counts = _count_words(word_list, settings)
    words = list(counts)
    lengths = sorted({len(word) for word in words if len(word) > 1})
    streams = {}
    ngram_counts: Counter[Unit] = Counter()
    boundary_ngrams = []
    for number in range(1, settings.streams + 1):
        order = [
            words[index] for index in draw_word_order(list(counts.values()), create_rng(settings.seed, "order", number))
        ]
        sizes = create_rng(settings.seed, "pauses", number).choice(
            settings.utterance_lengths or [len(order)], len(order)
        )
        pauses = [pause for pause in accumulate(sizes.tolist()) if pause < len(order)]
        utterances = [order[start:stop] for start, stop in pairwise([0, *pauses, len(order)])]
        name = f"stream-{number:0{len(str(settings.streams))}}.txt"
        streams[name] = [" ".join(chain.from_iterable(utterance)) for utterance in utterances]
        boundary_ngrams.append(_count_ngrams(utterances, lengths, ngram_counts))

    rng = create_rng(settings.seed, "foils")
    part_words = set.intersection(*boundary_ngrams) - set(words)
    phantoms = [
        item for length in lengths for item in find_phantom_words(words, length, rng) if item not in ngram_counts
    ]
    kinds = {
        "word": words,
        "part-word": _sample_items(sorted(part_words), settings.foils, rng),
        "phantom word": _sample_items(phantoms, settings.foils, rng),
    }
    pairs = [
        (f"{first} vs {second}", " ".join(target), " ".join(foil))
        for first, second in CONTRASTS
        for target, foil in product(kinds[first], kinds[second])
        if len(target) == len(foil)
    ]
    if not pairs:
        raise InputError("No part-word occurs in every stream. Use more `repetitions`, or fewer pauses or `streams`.")
    if not phantoms:
        log.warning("These words have no phantom words, which need words that share pairs of syllables.")
    items = [
        (" ".join(item), kind, ngram_counts[item] / settings.streams if len(item) > 1 else float(counts[item]))
        for kind, members in kinds.items()
        for item in members
    ]
    return ArtificialLanguage(
        streams,
        pd.DataFrame(items, columns=["item", "kind", "frequency"]),
        pd.DataFrame(pairs, columns=["condition", "target", "foil"]),
    )


def _count_words(word_list: Mapping[int, str], settings: LanguageSettings) -> dict[Unit, int]:
    listing_counts: Counter[Unit] = Counter()
    for number, text in word_list.items():
        word = tuple(unicodedata.normalize("NFC", text).replace(settings.separator, " ").split())
        if not 0 < len(word) <= MAX_WORD_LENGTH:
            raise InputError(f"Line {number} of the word list must have 1 to {MAX_WORD_LENGTH} syllables.")
        listing_counts[word] += 1
    if not 2 <= len(listing_counts) <= MAX_WORD_COUNT:
        raise InputError(
            f"A language needs 2 to {MAX_WORD_COUNT} distinct words, and the list has {len(listing_counts):,}."
        )
    if max(map(len, listing_counts)) == 1:
        raise InputError(
            f"No word has two syllables separated by {settings.separator!r}. Write each word as in `pa bi ku`, or "
            "set the separator, as in --set separator=-."
        )
    if 2 * max(listing_counts.values()) > listing_counts.total():
        raise InputError("A word never occurs twice in a row, so none can make up more than half of the list.")
    if settings.streams * settings.repetitions * sum(map(len, listing_counts.elements())) > MAX_SYLLABLE_COUNT:
        raise InputError(
            f"streams={settings.streams} and repetitions={settings.repetitions} give over {MAX_SYLLABLE_COUNT:,} "
            "syllables in all, which is the limit."
        )
    return {word: times * settings.repetitions for word, times in listing_counts.items()}


def draw_word_order(counts: Sequence[int], rng: np.random.Generator) -> list[int]:
    """Return each index `counts[index]` times, never twice in a row, drawn in proportion to its remaining count."""
    remaining_counts, order = list(counts), []
    previous = None
    for remaining, draw in zip(range(sum(counts), 0, -1), rng.random(sum(counts)).tolist(), strict=True):
        max_count = max(remaining_counts)
        if 2 * max_count > remaining:
            # From here on, this word has to take every second position.
            next_index = remaining_counts.index(max_count)
        else:
            weights = list(
                accumulate(0 if index == previous else count for index, count in enumerate(remaining_counts))
            )
            next_index = next(index for index, weight in enumerate(weights) if weight > draw * weights[-1])
        remaining_counts[next_index] -= 1
        order.append(next_index)
        previous = next_index
    return order


def _count_ngrams(
    utterances: Sequence[Sequence[Unit]], lengths: Sequence[int], ngram_counts: Counter[Unit]
) -> set[Unit]:
    """Add the syllable n-grams of these `lengths` to `ngram_counts`, and return those that cross a word boundary."""
    boundary_ngrams = set()
    for words, length in product(utterances, lengths):
        syllables = tuple(chain.from_iterable(words))
        word_indices = [index for index, word in enumerate(words) for _ in word]
        for start in range(len(syllables) - length + 1):
            ngram = syllables[start : start + length]
            ngram_counts[ngram] += 1
            if word_indices[start] != word_indices[start + length - 1]:
                boundary_ngrams.add(ngram)
    return boundary_ngrams


def find_phantom_words(words: Sequence[Unit], length: int, rng: np.random.Generator) -> list[Unit]:
    """Return the items in which every pair of syllables occurs at the same positions in some word of that `length`.

    The words themselves are among them. The others are the phantom words of Endress and Mehler (2009).
    """
    same_length_words = [word for word in words if len(word) == length]
    attested = {(i, word[i], j, word[j]) for word in same_length_words for i, j in combinations(range(length), 2)}
    prefixes: list[Unit] = [()]
    for j in range(length):
        syllables = sorted({word[j] for word in same_length_words})
        longer = [
            (*prefix, syllable)
            for prefix, syllable in product(prefixes, syllables)
            if all((i, earlier, j, syllable) in attested for i, earlier in enumerate(prefix))
        ]
        prefixes = _sample_items(longer, MAX_PHANTOM_CANDIDATES, rng)
    return prefixes


def _sample_items(items: Sequence[Unit], max_count: int, rng: np.random.Generator) -> list[Unit]:
    """Return up to `max_count` items of each length, in alphabetical order."""
    by_length: dict[int, list[Unit]] = {}
    for index in rng.permutation(len(items)):
        by_length.setdefault(len(items[index]), []).append(items[index])
    return sorted(item for drawn in by_length.values() for item in drawn[:max_count])
