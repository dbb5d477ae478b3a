"""Sentence scores in fp32, against minicons at the best of several batch sizes. Loading is not timed.

minicons needs Transformers 4: run this with PYTHONPATH=.venv/oracles, which `make test` fills.
"""

import time
from pathlib import Path

import numpy as np
import typer
from minicons.scorer import IncrementalLMScorer, MaskedLMScorer

from benchmarks.timing import measure_seconds, print_ratio
from memling.compute.devices import choose_device, describe_device
from memling.evaluate.task_discovery import find_tasks
from memling.lm.loading import load_pretrained
from memling.lm.scoring.sentences import TextScorer


def main(model: str, tasks: Path, sentences: int = 64, within_word: bool = False, device: str = "auto") -> None:
    torch_device, pretrained = choose_device(device), load_pretrained(model)
    pool = sorted({text for task in find_tasks(tasks) for text in task.format.read(task)["sentence_good"]})
    texts = [pool[number] for number in np.random.default_rng(0).choice(len(pool), sentences, replace=False)]
    causal = pretrained.kind == "causal"
    scorer = (IncrementalLMScorer if causal else MaskedLMScorer)(str(pretrained.directory), str(torch_device))
    options = {"bos_token": True} if causal else {"PLL_metric": "within_word_l2r" if within_word else "original"}

    def score_with_memling() -> np.ndarray:
        return TextScorer(pretrained, texts, str, within_word).compute_log_probs(torch_device, lambda share: None)

    def score_with_minicons(size: int, texts: list[str]) -> list[float]:
        parts = (texts[start : start + size] for start in range(0, len(texts), size))
        return [score for part in parts for score in scorer.sequence_score(part, lambda x: x.sum(0).item(), **options)]

    sizes = (16, 64, 256) if torch_device.type == "cuda" or causal else (1, 4, 16)
    score_with_minicons(sizes[-1], texts[:4])
    timings = []
    for size in sizes:
        start = time.perf_counter()
        expected = score_with_minicons(size, texts)
        timings.append((time.perf_counter() - start, size))
    best_seconds, size = min(timings)
    job = f"Scoring {model}, {describe_device(torch_device)}"
    print_ratio(
        job,
        "sentences",
        sentences / measure_seconds(score_with_memling, 1),
        sentences / best_seconds,
        f"minicons with batches of {size}",
    )
    print(f"Largest difference in a score: {np.abs(score_with_memling() - expected).max():.1e}")


if __name__ == "__main__":
    typer.run(main)
