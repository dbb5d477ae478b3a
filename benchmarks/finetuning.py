"""Steps of fine-tuning, against the protocol's model and optimiser in a bare loop over Transformers.

A TASK.train.jsonl follows 2026, which pads each batch on the left to its longest example. A TASK.train.json follows
2023, which pads to 128 tokens. Neither side's tokenising is timed, and nor is any overhead of the official trainers.
The baseline is always in fp32, as the protocols are.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import typer
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.timing import measure_seconds, print_ratio
from memling.compute.devices import choose_device, describe_device
from memling.evaluate.challenge.protocol_2023 import CLASSIFICATION_SPECS
from memling.evaluate.finetuning.protocols import CONFIG_2023, CONFIGS_2026, FinetuningConfig
from memling.evaluate.finetuning.training import CLASSIFIER_FACTORIES, ClassifierTrainer, encode_examples
from memling.evaluate.task_files import TaskFile
from memling.evaluate.tasks.classification import read_examples
from memling.lm.loading import load_pretrained


class LastPosition(torch.nn.Module):
    def __init__(self, directory: Path, head: torch.nn.Module) -> None:
        super().__init__()
        self.body, self.head = AutoModel.from_pretrained(directory), head

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor, **_: Any) -> tuple[torch.Tensor]:
        return (self.head(self.body(input_ids=input_ids, attention_mask=attention_mask)[0][:, -1]),)


def build_baseline_loop(
    model: torch.nn.Module, batches: list[tuple[Any, torch.Tensor]], config: FinetuningConfig
) -> Callable[[], None]:
    optimiser = torch.optim.AdamW(
        model.parameters(), config.learning_rate, weight_decay=config.weight_decay, fused=True
    )

    def run_steps() -> None:
        for inputs, labels in batches:
            torch.nn.functional.cross_entropy(model(**inputs)[0], labels).backward()
            if config.max_gradient_norm:
                torch.nn.utils.clip_grad_norm_(model.parameters(), config.max_gradient_norm)
            optimiser.step()
            optimiser.zero_grad()

    return run_steps


def main(
    model: str, training_file: Path, steps: int = 2, repeats: int = 1, precision: str = "fp32", device: str = "auto"
) -> None:
    torch_device, pretrained = choose_device(device), load_pretrained(model)
    name = training_file.name.partition(".")[0]
    config, classes = (
        CONFIGS_2026[name] if training_file.suffix == ".jsonl" else CONFIG_2023,
        CLASSIFICATION_SPECS[name].class_count,
    )
    config = replace(config, precision=precision)
    examples = read_examples(TaskFile.from_path(training_file), name)
    example_count = min(config.batch_size * steps, len(examples))
    examples = examples.iloc[np.arange(example_count) * len(examples) // example_count]
    inputs, labels = encode_examples(pretrained, examples, config), examples["label"].to_numpy().copy()
    batches = [slice(start, start + config.batch_size) for start in range(0, example_count, config.batch_size)]
    tuner = ClassifierTrainer(CLASSIFIER_FACTORIES[config.year](pretrained, classes), config, 1000, torch_device)
    rate = example_count / measure_seconds(
        lambda: [tuner.step(inputs[batch], labels[batch]) for batch in batches], repeats
    )

    tokenizer = AutoTokenizer.from_pretrained(pretrained.directory)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    if config.year == 2026:
        baseline_model = LastPosition(pretrained.directory, deepcopy(tuner.model.head))
        padding = {"padding": True, "padding_side": "left", "max_length": max(map(len, inputs))}
    else:
        baseline_model = AutoModelForSequenceClassification.from_pretrained(pretrained.directory, num_labels=classes)
        padding = {"padding": "max_length", "max_length": config.max_tokens}
    padded = []
    for batch in batches:
        segments = np.array(examples["segments"].tolist()[batch], object).T.tolist()
        encoded = tokenizer(*segments, truncation=True, return_tensors="pt", **padding)
        padded.append((encoded.to(torch_device), torch.from_numpy(labels[batch]).to(torch_device)))
    baseline_rate = example_count / measure_seconds(
        build_baseline_loop(baseline_model.to(torch_device).train(), padded, config), repeats
    )
    print_ratio(
        f"{model} on {name} ({config.year}, {precision}), {describe_device(torch_device)}",
        "examples",
        rate,
        baseline_rate,
        "Transformers",
    )


if __name__ == "__main__":
    typer.run(main)
