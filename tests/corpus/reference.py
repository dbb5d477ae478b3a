"""The reference implementation of n-gram counting."""

from collections import Counter


def count_ngrams(utterances, max_length):
    counts = Counter()
    for words in filter(None, utterances):
        marked = ["<s>", *words, "</s>"]
        for length in range(1, max_length + 1):
            counts.update(zip(*(marked[start:] for start in range(length)), strict=False))
    return counts
