"""Generating the demo's input files: a corpus, minimal pairs, stimuli and the responses of simulated participants."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from memling.corpus import synthetic
from memling.files.tables import write_csv
from memling.files.writing import write_text
from memling.stats.rng import create_rng
from memling.workflows.demo.settings import DemoSettings

PARTICIPANTS_PER_GROUP = 12
OMISSION_RATES = {"younger": 0.18, "older": 0.07}
"""Each group's median probability of omitting a word."""
LOG_RATE_STD = 0.4
"""The standard deviation of the logarithm of that probability across participants."""


def write_inputs(directory: Path, settings: DemoSettings) -> None:
    corpus = []
    for level in range(1, synthetic.LEVELS + 1):
        lines = synthetic.generate_level(level, settings.lines_per_level, settings.seed)
        write_text(directory / "corpus" / f"level-{level}.txt", "\n".join(lines) + "\n")
        corpus += lines
    for task in synthetic.PAIR_FRAMES:
        pairs = synthetic.generate_pairs(task, settings.pairs_per_task, corpus, settings.seed)
        table = pd.DataFrame(pairs, columns=["sentence_good", "sentence_bad"])
        write_csv(table, directory / "synthetic" / f"{task}.csv")
    stimuli = pd.DataFrame(synthetic.generate_stimuli(), columns=["item", "condition", "text"])
    write_csv(stimuli, directory / "stimuli.csv")
    write_csv(simulate_responses(stimuli["text"].tolist(), settings.seed), directory / "responses.csv")


def simulate_responses(targets: Sequence[str], seed: int) -> pd.DataFrame:
    """Return each simulated participant's response to each of `targets`, with words omitted at random."""
    rng, rows = create_rng(seed, "demo responses"), []
    for group, median_rate in OMISSION_RATES.items():
        for participant_number in range(1, PARTICIPANTS_PER_GROUP + 1):
            rate = median_rate * rng.lognormal(sigma=LOG_RATE_STD)
            for target in targets:
                words = np.array(target.split())
                recalled_words = words[rng.random(len(words)) > rate]
                rows.append((f"{group}-{participant_number:02}", group, target, " ".join(recalled_words) or "NR"))
    return pd.DataFrame(rows, columns=["participant", "group", "target", "response"])
