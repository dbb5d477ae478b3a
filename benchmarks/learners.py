"""Transitional probabilities and PUDDLE against wordseg 0.8 (github.com/bootphon/wordseg), on a gold corpus.

wordseg must be importable, as with PYTHONPATH. Both start from the lines in memory, learn from them and segment them.
"""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
import typer
from wordseg.algos import puddle, tp

from benchmarks.timing import measure_seconds, print_ratio
from memling.corpus.reading import read_corpus
from memling.lexicon.evaluation.notation import Notation
from memling.lexicon.evaluation.segmentation import GoldCorpus, Starts
from memling.lexicon.settings import SegmentationSettings

PEERS: dict[str, tuple[str, dict[str, object], Callable[..., Iterable[str]]]] = {
    "Forward TP": ("forward_tp", {}, partial(tp.segment, dependency="ftp")),
    "Backward TP": ("backward_tp", {}, partial(tp.segment, dependency="btp")),
    "Forward TP, cut=mean": ("forward_tp", {"cut": "mean"}, partial(tp.segment, threshold="absolute")),
    "Backward TP, cut=mean": (
        "backward_tp",
        {"cut": "mean"},
        partial(tp.segment, threshold="absolute", dependency="btp"),
    ),
    "PUDDLE, like_wordseg": ("puddle", {"like_wordseg": True}, lambda text: puddle.segment(text, train_text=text)),
}


def segment_corpus(gold: GoldCorpus, settings: SegmentationSettings) -> Starts:
    learner = gold.create_learner(settings)
    for _ in learner.read_stages():
        pass
    return learner.segment_probes()


def find_word_starts(lines: Iterable[str]) -> Starts:
    return np.array([index == 0 for line in lines for unit in line.split() for index in range(len(unit.encode()))])


def main(corpus: Path) -> None:
    """CORPUS has spaces between its words, and a character for each phoneme, as br-phono.txt does."""
    gold = GoldCorpus(read_corpus(corpus).lines, Notation())
    spaced = [" ".join(line) for line in gold.lines.to_pylist()]
    for name, (preset, options, peer) in PEERS.items():
        run_memling = partial(
            segment_corpus, gold, SegmentationSettings.resolve(preset, None, {"memory_options": options})
        )
        run_wordseg = lambda peer=peer: list(peer(spaced))  # noqa: E731
        print_ratio(
            name,
            "lines",
            len(spaced) / measure_seconds(run_memling, 9),
            len(spaced) / measure_seconds(run_wordseg),
            "wordseg",
        )
        starts, wordseg_starts = run_memling(), find_word_starts(run_wordseg())
        token_f, wordseg_token_f = (gold.compute_scores(result)["token_f"] for result in (starts, wordseg_starts))
        print(
            f"  token F {token_f:.2f} and {wordseg_token_f:.2f}; "
            f"{np.sum(starts != wordseg_starts)} of {len(starts):,} positions differ"
        )


if __name__ == "__main__":
    typer.run(main)
