import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification

import memling
from memling.evaluate.finetuning.classifiers import PackedClassifier, create_classifier
from memling.lm.loading import load_pretrained
from memling.pretrain import babylm_rules
from tests.conftest import MICRO, STRONG
from tests.pretrain.samples import assert_same_results


def test_training_lowers_the_loss(trained):
    loss = trained.table("training")["loss"]
    assert len(loss) == 200
    assert loss.tail(10).mean() < 0.75 * loss.head(3).mean()


@pytest.mark.parametrize("recipe", [{}, {"architecture": "modernbert", "optimiser": "muon", "validation": 0.25}])
def test_resumed_run_equals_uninterrupted_run(write, tmp_path, interrupt, recipe):
    # Each line fills a row, so a stage is two epochs of two steps: the stops fall in and between both.
    path = write("a.txt", "".join(f"{letter} b c d e\n" for letter in "abcdefghijklmnop"))
    settings = {"row_tokens": 8, "batch_tokens": 16, "steps": None, "epochs": 2, "dropout": 0.2, "shaping": "off"}

    def run_pretraining(name):
        return memling.pretrain_model(path, tmp_path / name, **MICRO | settings | {"mask_rate": 0.5} | recipe)

    uninterrupted = run_pretraining("uninterrupted")
    assert uninterrupted.table("training")["stage"].tolist() == np.repeat([1, 2, 3, 4], 3 if recipe else 4).tolist()
    for saves in (1, 1, 2, 3, 5 if recipe else 9):
        interrupt(lambda: run_pretraining("resumed"), saves)
    resumed = run_pretraining("resumed")
    assert_same_results(resumed, uninterrupted)
    assert not resumed.work.exists()


@pytest.mark.parametrize(("epochs", "within"), [(1.9, True), (3.4, False)])
def test_dry_run_counts_match_the_run(corpus, tmp_path, command, epochs, within):
    settings = MICRO | {"steps": None, "epochs": epochs, "batch_tokens": 8192, "validation": 0.0, "layers": 1}
    cost = memling.estimate_pretraining(corpus, **settings)
    run = memling.pretrain_model(corpus, tmp_path, **settings)
    last = run.table("training").iloc[-1]
    assert (cost.steps, cost.parameters) == (last["step"], run.manifest["parameters"])
    assert [cost.words_seen, cost.tokens] == pytest.approx([last["words_seen"], last["tokens_seen"]], rel=0.01)
    assert cost.within_ten_epochs == run.manifest["within_ten_epochs"] == within


def test_preset_strong_learns_and_fine_tunes_as_transformers_would(strong):
    loss = strong.table("training")["loss"]
    assert (
        loss.tail(10).mean() < 0.75 * loss.head(3).mean() and strong.manifest["settings"]["layers"] == STRONG["layers"]
    )
    pretrained = load_pretrained(strong.path)
    native = create_classifier(pretrained, 3).eval()
    reference = AutoModelForSequenceClassification.from_pretrained(strong.path / "model", num_labels=3)
    reference.classifier.load_state_dict(native.output.state_dict())
    examples = pretrained.tokenizer.encode_batch(["the dog plays in the park.", "a cat", "no"])
    assert isinstance(native, PackedClassifier)
    torch.testing.assert_close(
        native(examples, len(examples[0])), torch.cat([reference(torch.tensor([e.ids])).logits for e in examples])
    )


def test_checkpoints_are_saved_as_their_marks_are_passed(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(babylm_rules, "WORDS_PER_MARK", 100)
    run = memling.pretrain_model(corpus, tmp_path, **MICRO, checkpoints=True)
    passed = {f"chck_{mark}M" for mark in babylm_rules.CHECKPOINT_MARKS if 100 * mark <= run.manifest["words_seen"]}
    assert {directory.name for directory in (tmp_path / "checkpoints").iterdir()} == passed > {"chck_1M"}
    scores = {memling.score(tmp_path / name, ["the dog"])["log_prob"][0] for name in ("model", "checkpoints/chck_1M")}
    assert len(scores) == 2


def test_damaged_checkpoint_is_named(corpus, tmp_path, interrupt):
    interrupt(lambda: memling.pretrain_model(corpus, tmp_path, **MICRO), 2)
    file = tmp_path / "work" / "checkpoint.safetensors"
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(memling.InputError, match=r"checkpoint\.safetensors is damaged"):
        memling.pretrain_model(corpus, tmp_path, **MICRO)


def test_model_that_diverges_is_not_saved(corpus, tmp_path):
    with pytest.raises(memling.InputError, match="diverged"):
        memling.pretrain_model(corpus, tmp_path, **MICRO, learning_rate=1e30)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(("epochs", "marks"), [(10, ["chck_1M"]), (9.9, [])])
def test_ten_epochs_of_100_000_words_reach_the_first_mark(tmp_path, epochs, marks):
    settings = {"steps": None, "epochs": epochs, "curriculum": False, "shaping": "off", "mask_rate": 0.01}
    settings |= {"layers": 1, "width": 2, "heads": 1, "batch_tokens": 32_000}
    run = memling.pretrain_model([" ".join("ab" * 5)] * 10_000, tmp_path, **MICRO | settings, checkpoints=True)
    assert run.manifest["corpus_words"] == 100_000 and run.manifest["words_seen"] < 1_000_000
    assert [directory.name for directory in tmp_path.glob("checkpoints/*")] == marks


def test_babylm_file_is_trained_on_whole(write, tmp_path):
    path = write("childes.train", "*MOT:\tlook at the dog.\n*CHI:\tbig dog.\n" * 20)
    run = memling.pretrain_model(path, tmp_path / "run", **MICRO, curriculum=False, shaping="off")
    assert run.manifest["corpus_words"] == len(path.read_text().split())
