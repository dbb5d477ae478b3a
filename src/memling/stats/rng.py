"""Random streams that are named by their purpose.

A stream depends only on the seed and its name, never on what was drawn before. A resumed job
therefore needs no saved generator, and adding a draw to one stream changes no other stream.
"""

import hashlib

import numpy as np


def create_rng(seed: int, *name: str | int) -> np.random.Generator:
    digest = hashlib.sha256("/".join(map(str, (seed, *name))).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))
