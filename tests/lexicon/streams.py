from itertools import accumulate

import numpy as np


def draw_stream(words, count, seed):
    """Return `count` words in random order, never the same twice in a row."""
    steps = np.random.default_rng(seed).integers(1, len(words), count)
    return [words[number % len(words)] for number in accumulate(steps)]
