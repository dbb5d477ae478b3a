"""The zero-shot ranking tasks of BabyLM 2026, against a reference implementation of its protocol. Loading is not timed.

The reference scores each candidate afresh, in padded batches of 64, with the whole vocabulary at every position. BLiMP
and the Supplement are samples of the real files, and the other items are invented. The last line weights each task's
time for an item by its number of items in the challenge.
"""

import math
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import typer
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

from benchmarks.invented_tasks import write_task
from memling.compute.devices import choose_device, describe_device
from memling.evaluate.settings import EvaluateSettings
from memling.evaluate.task_discovery import find_tasks
from memling.evaluate.tasks import PAIR, Ranking, Task
from memling.evaluate.tasks.base import Candidate, Scorer
from memling.lm.loading import load_pretrained

BATCH_SIZE = 64
CHALLENGE_ITEMS = {
    "blimp": 59_875, "supplement": 5_218, "ewok": 7_618, "entity_tracking": 6_780, "comps": 91_028, "global_piqa": 203
}  # fmt: skip
SHARE_OF_ITEMS = {"supplement": 1 / 2, "ewok": 1 / 2, "entity_tracking": 1 / 16, "global_piqa": 1 / 8}
"""Tasks with long items get fewer of them."""


def write_sample(full_eval: Path, directory: Path, suite: str, items: int) -> Path:
    """Write a task's file. A real suite gives evenly spaced runs of items, so that batches pad as in the whole."""
    items = max(1, round(items * SHARE_OF_ITEMS.get(suite, 1)))
    if suite not in ("blimp", "supplement"):
        return write_task(directory, suite, items)
    files = sorted((full_eval / f"{suite}_filtered").glob("*.jsonl"))
    lines = [line for file in files for line in file.read_text(encoding="utf-8").splitlines(keepends=True)]
    sample = directory / f"{suite}_filtered" / "sample.jsonl"
    sample.parent.mkdir(parents=True, exist_ok=True)
    run_count = math.ceil(items / BATCH_SIZE)
    starts = [(2 * run + 1) * len(lines) // (2 * run_count) for run in range(run_count)]
    sampled_lines = [line for start in starts for line in lines[start : start + BATCH_SIZE]]
    sample.write_text("".join(sampled_lines[:items]), encoding="utf-8")
    return sample


def list_candidates(task: Task, items: pd.DataFrame) -> list[list[Candidate]]:
    if isinstance(task.format, Ranking):
        return [task.format.candidates(item) for item in items.to_dict("records")]
    return [[Candidate("", item[column]) for column in PAIR] for item in items.to_dict("records")]


@torch.no_grad()
def compute_reference_scores(model: Any, tokenizer: Any, kind: str, candidates: Sequence[Candidate]) -> np.ndarray:
    rows, reads = [], []
    for number, (context, completion) in enumerate(candidates):
        encoding = tokenizer(context + completion, return_offsets_mapping=True)
        ids = encoding["input_ids"]
        scored = [
            index for index, (_, stop) in enumerate(encoding["offset_mapping"]) if stop > len(context) and index > 0
        ]
        if kind == "causal":
            rows.append(ids[:-1])
            reads.append([(number, index - 1, ids[index]) for index in scored])
        else:
            rows += [[*ids[:index], tokenizer.mask_token_id, *ids[index + 1 :]] for index in scored]
            reads += [[(number, index if kind == "masked" else index - 1, ids[index])] for index in scored]

    scores = np.zeros(len(candidates))
    for first in range(0, len(rows), BATCH_SIZE):
        batch = [torch.tensor(row, device=model.device) for row in rows[first : first + BATCH_SIZE]]
        attention_mask = pad_sequence([torch.ones_like(row) for row in batch], batch_first=True)
        input_ids = pad_sequence(batch, batch_first=True, padding_value=tokenizer.pad_token_id or 0)
        logits = model(input_ids=input_ids, attention_mask=attention_mask).logits
        queries = [
            (line, *read) for line, row_reads in enumerate(reads[first : first + BATCH_SIZE]) for read in row_reads
        ]
        lines, numbers, positions, targets = torch.tensor(queries).T
        np.add.at(
            scores, numbers.numpy(), logits[lines, positions].log_softmax(1)[range(len(queries)), targets].tolist()
        )
    return scores


def main(model: str, full_eval: Path, items: int = 128, device: str = "auto") -> None:
    torch_device, pretrained, settings = choose_device(device), load_pretrained(model), EvaluateSettings()
    auto_class = AutoModelForCausalLM if pretrained.kind == "causal" else AutoModelForMaskedLM
    reference_model = auto_class.from_pretrained(pretrained.directory).to(torch_device).eval()
    tokenizer = AutoTokenizer.from_pretrained(pretrained.directory)
    print(f"{model} ({pretrained.kind}), {describe_device(torch_device)}; items a second")
    whole_suite = np.zeros(2)
    for suite, challenge_items in CHALLENGE_ITEMS.items():
        with tempfile.TemporaryDirectory() as directory:
            tasks = find_tasks(write_sample(full_eval, Path(directory), suite, items))
            tables = [task.items(settings) for task in tasks]
        start = time.perf_counter()
        scored = [
            task.format.score(table, Scorer(task, pretrained, settings, torch_device))
            for task, table in zip(tasks, tables, strict=True)
        ]
        middle = time.perf_counter()
        by_item = [
            candidates for task, table in zip(tasks, tables, strict=True) for candidates in list_candidates(task, table)
        ]
        columns = zip(*by_item, strict=True)
        expected = np.stack(
            [compute_reference_scores(reference_model, tokenizer, pretrained.kind, column) for column in columns], 1
        )
        seconds = np.array([middle - start, time.perf_counter() - middle]) / len(by_item)
        whole_suite += challenge_items * seconds
        difference = np.abs(pd.concat(scored).filter(like="log_prob").to_numpy() - expected).max()
        print(
            f"{suite}: {1 / seconds[0]:.2f}; reference: {1 / seconds[1]:.2f}; ratio {seconds[1] / seconds[0]:.1f}; "
            f"largest difference {difference:.0e}",
            flush=True,
        )
    minutes, reference_minutes = whole_suite / 60
    print(
        f"The whole suite would take {minutes:.0f} minutes; reference: {reference_minutes:.0f}; "
        f"ratio {reference_minutes / minutes:.1f}"
    )


if __name__ == "__main__":
    typer.run(main)
