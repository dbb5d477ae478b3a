"""The invariant "truthful report" for pre-training, evaluation and ablation."""

import json
import re

import numpy as np
import pandas as pd
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

import memling
from memling.ablation.differences import NEGATIVE_SLOPE, compute_paired_differences
from memling.ablation.report import select_settings
from tests.conftest import MICRO
from tests.evaluate.test_reading import TIMES, generate_reading_table
from tests.report_text import get_findings, get_methods

SMALL = MICRO | {"steps": 2, "vocabulary_size": 300, "layers": 1}
PAIRS = pd.DataFrame({"good": ["the dog plays.", "the cats sleep."], "bad": ["the dog play.", "the cats sleeps."]})
MODEL_NAMES = {"roberta": "RoBERTa", "modernbert": "ModernBERT", "llama": "Llama"}
RECIPES = st.builds(
    dict.__or__,
    st.sampled_from([{}, {"objective": "causal"}, {"architecture": "modernbert", "objective": "hybrid"}]),
    st.fixed_dictionaries({}, optional={"width": st.just(16), "optimiser": st.just("muon"), "steps": st.just(3)}),
)


def check_training_methods(text, models):
    """Check that `text` names the architecture, width and optimiser of each of `models`, and no others."""
    configs = [json.loads((model.path / "model/config.json").read_text()) for model in models]
    assert set(re.findall("|".join(MODEL_NAMES.values()), text)) == {
        MODEL_NAMES[each["model_type"]] for each in configs
    }
    assert set(map(int, re.findall(r"of width (\d+)", text))) == {config["hidden_size"] for config in configs}
    assert ("Muon" in text) == any(model.manifest["settings"]["optimiser"] == "muon" for model in models)


def check_evaluation_methods(text, evaluations):
    kinds = {evaluation.manifest["model_kind"] for evaluation in evaluations}
    assert ("pseudo-log-likelihood" in text) == bool(kinds - {"causal"})
    assert ("was its log-probability" in text) == ("causal" in kinds)


@settings(max_examples=3)
@example([{"objective": "causal"}, {"objective": "causal", "width": 16}])
@given(st.lists(RECIPES, min_size=2, max_size=2))
def test_methods_describe_what_ran(corpus, tmp_path_factory, recipes):
    conditions = dict(zip("ab", recipes, strict=True))
    run = memling.ablate(
        corpus / "level1.txt", PAIRS, tmp_path_factory.mktemp("run"), **SMALL, seeds=1, conditions=conditions
    )
    models, evaluations = (
        [memling.Run.load(run.path / part / f"{name}-0") for name in "ab"] for part in ("models", "evaluations")
    )
    text = get_methods(run)
    check_training_methods(text, models)
    reported = select_settings(run).keys()
    assert {"seeds", "width"} <= reported and not {"budget", "vowel_cost"} & reported
    check_evaluation_methods(text, evaluations)
    assert set(map(int, re.findall(r"took (\d+) steps", text))) == {len(model.table("training")) for model in models}
    for model, evaluation in zip(models, evaluations, strict=True):
        check_training_methods(get_methods(model), [model])
        check_evaluation_methods(get_methods(evaluation), [evaluation])
    for each in (run, *models, *evaluations):
        assert not re.search(r"\b(nan|inf)\b|Better|Worse", " ".join(get_findings(each)))


@given(st.lists(st.tuples(st.integers(45, 60), st.integers(45, 70)), min_size=1, max_size=6), st.booleans())
def test_verdict_requires_a_significant_paired_test(pairs, has_negative_slope):
    scores = pd.DataFrame(pairs, columns=["a", "b"], dtype=float).rename_axis("seed")
    table = scores.reset_index().melt("seed", var_name="condition", value_name="score")
    table = table.assign(suite="reading", chance=np.nan, unit="points")
    (row,) = compute_paired_differences(
        table, [("b", "a")], "a", {("reading", "b")} if has_negative_slope else ()
    ).itertuples()
    changes = scores["b"] - scores["a"]
    if has_negative_slope:
        assert row.verdict == NEGATIVE_SLOPE
    elif changes.nunique() > 1 and stats.ttest_1samp(changes, 0).pvalue < 0.05:
        assert row.verdict == ("better" if changes.mean() > 0 else "worse")
    else:
        assert row.verdict == "unclear"


def test_ablation_gives_no_verdict_on_a_negative_slope(corpus, write, tmp_path):
    table = generate_reading_table()
    # An untrained model finds "Zyxx." the most surprising word. It is given the shortest times, at any length.
    table = table.assign(
        length=1, context_length=1, **{name: table[name] - 50 * (table["word"] == "Zyxx.") for name in TIMES}
    )
    values = SMALL | {"objective": "causal", "seeds": 2, "conditions": {"a": {}, "b": {"width": 16}}, "max_tokens": 64}
    run = memling.ablate(corpus / "level3.txt", write("reading.csv", table.to_csv()), tmp_path / "run", **values)
    assert (run.table("reading_slopes")["slope"] < 0).any()
    assert run.table("differences").query("suite == 'reading'")["verdict"].tolist() == [NEGATIVE_SLOPE]
    assert "no verdict on b" in get_findings(run)[0]
    for text in (get_methods(run), get_methods(memling.Run.load(run.path / "evaluations/a-0"))):
        assert "A sentence's score" not in text and "Wilson" not in text
