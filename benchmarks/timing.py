"""What the benchmarks share."""

import statistics
import time
from collections.abc import Callable

import torch


def measure_seconds(function: Callable[[], object], repeats: int = 3) -> float:
    """The median time, after one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        function()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def print_ratio(job: str, unit: str, rate: float, baseline_rate: float, baseline_name: str) -> None:
    """Print two rates and their ratio."""
    print(
        f"{job}: {rate:,.0f} {unit} a second; {baseline_name}: {baseline_rate:,.0f}; ratio {rate / baseline_rate:.1f}",
        flush=True,
    )
