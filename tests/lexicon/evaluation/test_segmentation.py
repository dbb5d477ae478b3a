import json
from itertools import accumulate, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import memling
from memling.corpus.lines import as_lines
from memling.lexicon.evaluation.notation import Notation
from memling.lexicon.evaluation.segmentation import GoldCorpus


@given(st.lists(st.lists(st.text("abé", min_size=1, max_size=3), min_size=2, max_size=5), min_size=1, max_size=6))
def test_scores_equal_those_of_sets_of_spans(gold):
    gold_corpus = GoldCorpus(as_lines(map(" ".join, gold)), Notation())
    starts = gold_corpus.draw_random_starts(np.random.default_rng(0))
    predicted = [line.split() for line in gold_corpus.format_lines(starts)]
    assert list(map("".join, predicted)) == list(map("".join, gold))

    def collect_sets(lines):
        tokens = {(n, *span) for n, line in enumerate(lines) for span in pairwise([0, *accumulate(map(len, line))])}
        return tokens, {(n, start) for n, start, _ in tokens if start}, {word for line in lines for word in line}

    scores = gold_corpus.compute_scores(starts)
    for level, predicted_set, gold_set in zip(
        ("token", "boundary", "lexicon"), collect_sets(predicted), collect_sets(gold), strict=True
    ):
        correct = 100 * len(predicted_set & gold_set)
        expected = [
            correct / max(len(predicted_set), 1),
            correct / len(gold_set),
            2 * correct / (len(predicted_set) + len(gold_set)),
        ]
        assert [scores[f"{level}_{name}"] for name in ("precision", "recall", "f")] == pytest.approx(expected)


def test_corpus_without_boundaries_is_rejected(write):
    with pytest.raises(memling.InputError, match="two words"):
        memling.score_segmentation(write("a.txt", "pa\nbi\n"))


def test_theories_are_tested_and_compared(command, corpus, tmp_path):
    gold, runs = corpus / "level1.txt", [tmp_path / "fast", tmp_path / "slow"]
    printed = [
        json.loads(command("lexicon", "test", gold, "--json", "--set", f"forgetting={rate}", "--out", run).out)
        for run, rate in zip(runs, (0.5, 0.001), strict=True)
    ]
    assert {"boundary_f", "lexicon_recall", "token_precision"} < printed[0]["random"].keys() < printed[0].keys()
    assert "95% interval" in command("compare", *runs, "--out", tmp_path / "both").out
    row = memling.compare(runs).runs.iloc[1]
    assert row["settings"] == "forgetting=0.001"
    assert row["change_low"] < row["change"] == printed[1]["token_f"] - printed[0]["token_f"] < row["change_high"]
    memling.score_segmentation(corpus / "level2.txt", tmp_path / "other")
    assert "different gold" in command("compare", runs[0], tmp_path / "other", code=2).err
