import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForMaskedLM

import memling
from memling.corpus import synthetic
from memling.corpus.lines import as_lines
from memling.evaluate.settings import EvaluateSettings
from memling.evaluate.tasks.acquisition import compute_occurrence_surprisals, find_contexts, predict_leave_one_out
from memling.evaluate.tasks.base import Scorer
from memling.lm.loading import load_pretrained


def test_leave_one_out_equals_refitting():
    rng = np.random.default_rng(0)
    design, values = rng.normal(size=(12, 3)), rng.normal(size=12)
    refitted = [design[i] @ np.linalg.lstsq(np.delete(design, i, 0), np.delete(values, i))[0] for i in range(12)]
    assert predict_leave_one_out(design, values) == pytest.approx(refitted)


def test_target_word_is_masked(trained):
    pretrained = load_pretrained(trained.path)
    lines = as_lines(["the big dog plays.", "big dog, big dog.", "big dogs play.", "big dog " + "no " * 40])
    contexts = find_contexts(["big dog", "wug"], lines, pretrained, EvaluateSettings())
    assert contexts == [("big dog", "the big dog plays.", 4, 11)]
    model, ids = (
        AutoModelForMaskedLM.from_pretrained(trained.path / "model"),
        pretrained.tokenizer.encode(contexts[0][1]).ids,
    )
    expected = 0
    for position in (2, 3):
        hidden = torch.tensor([[*ids[:position], *[pretrained.mask_id] * (4 - position), *ids[4:]]])
        expected -= model(hidden).logits[0, position].log_softmax(0)[ids[position]].item()
    scorer = Scorer(None, pretrained, EvaluateSettings(), torch.device("cpu"))
    assert compute_occurrence_surprisals(contexts, scorer)["surprisal"].tolist() == pytest.approx([expected], abs=1e-4)


def test_ages_linear_in_the_controls_have_zero_error(trained, corpus, write, tmp_path):
    rng = np.random.default_rng(0)
    words = pd.DataFrame({"word_clean": [*synthetic.WORDS["thing"], "wug"], "lexical_category": "nouns"})
    words = words.assign(concreteness=rng.random(len(words)), frequency=rng.integers(1, 999, len(words)))
    path = write(
        "any_name.csv", words.assign(aoa=30 - np.log(words["frequency"]) + words["concreteness"]).to_csv(index=False)
    )
    run = memling.evaluate_model(trained.path, path, tmp_path / "run", corpus=corpus, contexts=3)
    assert run.table("scores")["score"][0] < 1e-6
    assert "wug" not in set(run.table("aoa")["word"]) and run.table("aoa")["contexts"].max() == 3
    with pytest.raises(memling.InputError, match="--corpus"):
        memling.evaluate_model(trained.path, path, tmp_path / "other")
