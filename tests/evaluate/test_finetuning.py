import json
import signal
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForSequenceClassification, AutoTokenizer, get_linear_schedule_with_warmup

import memling
from memling.corpus import synthetic
from memling.evaluate.finetuning import training
from memling.evaluate.finetuning.classifiers import Classifier, create_classifier
from memling.evaluate.finetuning.protocols import CONFIG_2023
from memling.evaluate.finetuning.training import ClassifierTrainer, encode_examples
from memling.evaluate.metrics import compute_metric
from memling.evaluate.task_files import TaskFile
from memling.evaluate.tasks.classification import read_examples
from memling.lm.loading import load_pretrained
from tests.conftest import gpu

LINES = synthetic.generate_level(2, 400, 5)


@pytest.fixture
def write_task(write):
    """Write a task whose label says whether a sentence is a question."""

    def write_task(name, **fields):
        rows = [json.dumps({"sentence": s, "label": int(s.endswith("?")), **fields}) + "\n" for s in LINES]
        write(f"tasks/{name}.train.json", "".join(rows[:300]))
        return write(f"tasks/{name}.validation.json", "".join(rows[300:])).parent

    return write_task


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])
@pytest.mark.parametrize("kind", ["memling", "masked"])
def test_steps_equal_those_of_transformers_on_padded_batches(trained, transformers_models, monkeypatch, kind, device):
    monkeypatch.setattr(training, "GPU_MICRO_BATCH_TOKENS", 70)
    monkeypatch.setattr(Classifier, "cpu_micro_batch_tokens", 70)
    config = replace(CONFIG_2023, learning_rate=1e-3, max_tokens=20)
    directory = transformers_models.get(kind, trained.path / "model")
    pretrained, labels = load_pretrained(directory), np.arange(12) % 3
    classifier = create_classifier(pretrained, 3)
    reference = AutoModelForSequenceClassification.from_pretrained(directory, num_labels=3)
    if kind == "memling":
        reference.classifier.dense.load_state_dict(classifier.dense.state_dict())
        reference.classifier.out_proj.load_state_dict(classifier.output.state_dict())
    else:
        reference.load_state_dict(classifier.model.state_dict())
    monkeypatch.setattr(classifier, "train", lambda *_: classifier)
    inputs = encode_examples(
        pretrained, pd.DataFrame({"segments": list(zip(LINES[:12], LINES[12:24], strict=True))}), config
    )
    tokenizer = AutoTokenizer.from_pretrained(directory)
    padded = tokenizer(
        LINES[:12], LINES[12:24], padding="max_length", truncation=True, max_length=20, return_tensors="pt"
    )

    trainer, optimiser = (
        ClassifierTrainer(classifier, config, 6, torch.device(device)),
        torch.optim.AdamW(reference.parameters(), 1e-3, weight_decay=0),
    )
    schedule = get_linear_schedule_with_warmup(optimiser, 0, 6)
    for _ in range(5):
        trainer.step(inputs, labels)
        reference(**padded, labels=torch.from_numpy(labels)).loss.backward()
        torch.nn.utils.clip_grad_norm_(reference.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    torch.testing.assert_close(
        torch.cat([classifier([one], 20) for one in inputs]).cpu(), reference(**padded).logits, atol=2e-4, rtol=0
    )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])
@pytest.mark.parametrize("kind", ["memling", "masked", "causal"])
def test_fine_tuning_learns_an_easy_task(trained, transformers_models, write_task, tmp_path, kind, device):
    settings = {"learning_rate": 3e-3, "batch_size": 16, "epochs": 6, "device": device}
    run = memling.evaluate_model(
        transformers_models.get(kind, trained.path), write_task("cola"), tmp_path / "run", **settings
    )
    ((metric, score),) = run.table("scores")[["metric", "score"]].to_numpy()
    assert metric == "mcc" and score > 70


def test_early_stopping_returns_the_best_validation(trained, write_task, tmp_path, monkeypatch):
    values = iter([50, 60, 60.05, 55, 99])
    monkeypatch.setattr(training, "compute_metric", lambda metric, items: {"f1": next(values)}[metric])
    run = memling.evaluate_model(trained.path, write_task("sst2"), tmp_path / "run", validate_every=2, patience=2)
    assert set(run.table("predictions")["step"]) == {6}
    assert list(values) == [99]


def test_inputs_follow_the_protocol(write):
    row = {"text": "T", "span1_text": "a", "span2_text": "b", "label": 1, "sentence": "S", "condition": "training"}
    file = TaskFile.from_path(write("a.json", json.dumps(row) + "\n" + json.dumps(row | {"condition": "test"})))
    assert read_examples(file, "wsc")["segments"][1] == ('Does "b" refer to "a" in this passage?', "T")
    assert read_examples(file, "main_verb_control")["scored"].tolist() == [False, True]
    with pytest.raises(memling.InputError, match="line 1: the field 'question'"):
        read_examples(file, "boolq")
    with pytest.raises(memling.InputError, match="label -1"):
        read_examples(TaskFile.from_path(write("b.json", json.dumps(row | {"label": -1}))), "cola")


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1))
def test_metrics_equal_their_definitions(outcomes):
    label, predicted = np.array(outcomes).T
    items = pd.DataFrame({"label": label, "correct": label == predicted})
    assert compute_metric("f1", items) == pytest.approx(
        200 * (label & predicted).sum() / max(1, label.sum() + predicted.sum())
    )
    varied = label.std() > 0 and predicted.std() > 0
    assert compute_metric("mcc", items) == pytest.approx(
        100 * np.corrcoef(label, predicted)[0, 1] if varied else 0, abs=1e-9
    )


def test_dataframes_are_fine_tuned_on_as_files_are(trained, write_task, tmp_path):
    directory = write_task("sst2")
    frames = {file.stem: pd.read_json(file, lines=True) for file in directory.iterdir()}
    from_files = memling.evaluate_model(trained, directory, tmp_path / "a", epochs=1, limit=40)
    from_frames = memling.evaluate_model(trained, frames, tmp_path / "b", epochs=1, limit=40)
    pd.testing.assert_frame_equal(from_files.table("predictions"), from_frames.table("predictions"))


@pytest.mark.parametrize(
    ("model", "owner", "method", "call_count"),
    [
        ("memling", torch.optim.AdamW, "step", 9),
        ("memling", ClassifierTrainer, "predict_labels", 2),
        ("masked", torch.Tensor, "backward", 7),
    ],
)
def test_ctrl_c_resumes_within_the_task_to_the_same_weights(
    trained, transformers_models, write_task, tmp_path, monkeypatch, model, owner, method, call_count
):
    tasks, real_step, real_method, trainers, calls = (
        write_task("sst2"),
        ClassifierTrainer.step,
        getattr(owner, method),
        [],
        [],
    )

    def run_evaluation(name):
        settings = {"limit": 20, "batch_size": 4, "epochs": 2, "validate_every": 3, "learning_rate": 1e-3}
        return memling.evaluate_model(transformers_models.get(model, trained), tasks, tmp_path / name, **settings)

    def record_step(self, *arguments):
        loss = real_step(self, *arguments)
        trainers.append(self)
        return loss

    def send_interrupt(*arguments, **keywords):
        calls.append(method)
        if len(calls) == call_count:
            signal.raise_signal(signal.SIGINT)
        return real_method(*arguments, **keywords)

    monkeypatch.setattr(ClassifierTrainer, "step", record_step)
    expected = run_evaluation("whole").table("predictions")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, method, send_interrupt)
        run_evaluation("resumed")
    completed_step_count = trainers[-1].progress.step_count
    del trainers[10:]
    run = run_evaluation("resumed")
    assert completed_step_count >= 3 and len(trainers[10:]) == 10 - completed_step_count
    pd.testing.assert_frame_equal(run.table("predictions"), expected)
    torch.testing.assert_close(trainers[-1].state_dict(), trainers[0].state_dict(), rtol=0, atol=0)
    assert not run.work.exists()
