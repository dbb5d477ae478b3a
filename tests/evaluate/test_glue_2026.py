"""The 2026 fine-tuning protocol, against a reference loop that pads each batch on the left."""

import json
import math
import shutil
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

import memling
from memling.corpus import synthetic
from memling.evaluate.finetuning import training
from memling.evaluate.finetuning.classifiers import LastTokenClassifier, create_last_token_classifier
from memling.evaluate.finetuning.protocols import CONFIGS_2026
from memling.evaluate.finetuning.training import ClassifierTrainer, encode_examples
from memling.evaluate.task_discovery import find_tasks
from memling.lm.loading import load_pretrained
from tests.conftest import gpu

LINES = synthetic.generate_level(2, 260, 5)
devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])


@pytest.fixture
def model_directories(trained, strong, transformers_models):
    return {"roberta": trained.path / "model", "modernbert": strong.path / "model", **transformers_models}


@pytest.fixture
def write_task(write):
    """Write a task whose label says whether its second text is a question."""

    def write_task(name, rows=200):
        fields = ("sentence2", "passage", "text")
        others = dict.fromkeys(("sentence1", "question", "span1_text", "span2_text"), "look")
        records = [{**dict.fromkeys(fields, line), **others, "label": int(line.endswith("?"))} for line in LINES]
        lines = [json.dumps(record) + "\n" for record in records]
        write(f"glue_filtered/{name}.train.jsonl", "".join(lines[:rows]))
        return write(f"glue_filtered/{name}.valid.jsonl", "".join(lines[200:])).parent

    return write_task


@devices
@pytest.mark.parametrize(
    ("model", "effect"),
    [("roberta", None), ("modernbert", None), ("masked", None), ("causal", None), ("causal", "other")],
)
def test_losses_and_logits_equal_the_reference(model_directories, monkeypatch, model, effect, device):
    monkeypatch.setattr(training, "GPU_MICRO_BATCH_TOKENS", 70)
    monkeypatch.setattr(LastTokenClassifier, "cpu_micro_batch_tokens", 70)
    config, steps, labels = replace(CONFIGS_2026["mnli"], learning_rate=1e-3, max_tokens=24), 20, np.arange(12) % 3
    pretrained, pairs = load_pretrained(model_directories[model]), list(zip(LINES[:12], LINES[12:24], strict=True))
    classifier = create_last_token_classifier(pretrained, 3).eval()
    monkeypatch.setattr(classifier, "train", lambda *_: classifier)
    if effect:
        classifier.padding_effect = effect
    inputs = encode_examples(pretrained, pd.DataFrame({"segments": pairs}), config)

    body, head = AutoModel.from_pretrained(model_directories[model]), deepcopy(classifier.head)
    tokenizer = AutoTokenizer.from_pretrained(model_directories[model], padding_side="left")
    padded = tokenizer(pairs, padding=True, truncation=True, max_length=24, return_tensors="pt")
    optimiser = torch.optim.AdamW([*body.parameters(), *head.parameters()], weight_decay=0.01)

    def compute_reference_logits():
        return head(body(input_ids=padded["input_ids"], attention_mask=padded["attention_mask"])[0][:, -1])

    trainer = ClassifierTrainer(classifier, config, steps, torch.device(device))
    for step in range(4):
        # Of twenty steps, one warms up.
        optimiser.param_groups[0]["lr"] = 1e-3 * (0.55 + 0.45 * math.cos(math.pi * (step - 1) / 19)) if step else 0
        loss = torch.nn.functional.cross_entropy(compute_reference_logits(), torch.from_numpy(labels))
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        assert trainer.step(inputs, labels).item() == pytest.approx(loss.item(), abs=1e-4)
    torch.testing.assert_close(trainer.compute_logits(inputs), compute_reference_logits(), atol=1e-3, rtol=0)


@devices
@pytest.mark.parametrize(("model", "precision"), [("modernbert", None), ("roberta", "bf16"), ("causal", "bf16")])
def test_fine_tuning_learns_an_easy_task(model_directories, write_task, tmp_path, model, precision, device):
    settings = {"precision": precision, "learning_rate": 3e-3, "batch_size": 16, "epochs": 4, "device": device}
    run = memling.evaluate_model(model_directories[model], write_task("mrpc"), tmp_path / "run", **settings)
    ((suite, metric, score),) = run.table("scores")[["suite", "metric", "score"]].to_numpy()
    assert (suite, metric) == ("glue_2026", "f1") and score > 85


def test_settings_override_the_per_task_protocol(trained, write_task, tmp_path, monkeypatch):
    sizes = []
    monkeypatch.setattr(ClassifierTrainer, "step", lambda self, examples, labels: sizes.append(len(examples)))
    monkeypatch.setattr(ClassifierTrainer, "predict_labels", lambda self, examples: np.zeros(len(examples), int))
    write_task("boolq", 70)
    directory = write_task("wsc", 70)
    run = memling.evaluate_model(trained, directory, tmp_path / "a")
    assert sizes == [16] * 4 * 10 + [32] * 2 * 30
    # Of equal epochs, the first is kept.
    assert run.table("predictions").groupby("task")["step"].max().to_dict() == {"boolq": 4, "wsc": 2}
    assert "for wsc, batches of 32, a rate of 3e-05 and at most 30 epochs" in (run.path / "report.html").read_text()
    sizes.clear()
    memling.evaluate_model(trained, directory, tmp_path / "b", epochs=2, batch_size=100)
    assert sizes == [70] * 4


def test_only_rotary_models_exceed_their_max_tokens(trained, strong):
    examples = pd.DataFrame({"segments": [("look", "the dog " * 400)]})
    lengths = [
        len(encode_examples(load_pretrained(run.path), examples, CONFIGS_2026["rte"])[0]) for run in (trained, strong)
    ]
    assert lengths == [32, 512]


def test_dataframe_names_select_the_protocol(write_task):
    frame = pd.read_json(write_task("rte") / "rte.valid.jsonl", lines=True)
    names = ["glue_2026/rte.train", "glue_2026/rte.valid", "rte.train", "rte.validation"]
    assert {each.key for each in find_tasks(dict.fromkeys(names, frame))} == {"glue_2026/rte", "glue/rte"}


def test_stored_defaults_do_not_override_the_protocol(write_task, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format-2.zip", tmp_path)
    _, (model, _), settings = json.loads((tmp_path / "jobs.json").read_text())["evaluate"]
    used = []
    monkeypatch.setattr(
        ClassifierTrainer, "step", lambda self, *_: used.append((self.config.learning_rate, self.config.batch_size))
    )
    monkeypatch.chdir(tmp_path)
    memling.evaluate_model(model, write_task("rte"), "whole/evaluate", **settings)
    assert set(used) == {(3e-5, 32)}
