"""`recall code --run`: the fit's tables and report, and the way from people's targets to a tested run."""

import math
import shutil

import numpy as np
import pandas as pd
import pytest

import memling
from memling.responses.fit.report import format_fit_findings
from memling.responses.fit.tables import build_fit_tables, compute_word_baselines
from memling.stimuli.items import read_stimuli
from tests.conftest import run_python

GRID = {
    "hidden": [8, 24],
    "runs": 2,
    "epochs": 3,
    "test_every": 1,
    "epoch_utterances": 2000,
    "learning_rate": 0.02,
    "teacher_forcing": True,
    "encoder_padding": False,
}


@pytest.fixture(scope="module")
def run(corpus, tmp_path_factory):
    lines = [line for line in (corpus / "level3.txt").read_text().splitlines() if len(line.split()) > 3][:30]
    texts = list(dict.fromkeys(" ".join(line.split()[: 3 + number % 4]) for number, line in enumerate(lines)))
    stimuli = pd.DataFrame({"item": [f"s{number}" for number in range(len(texts))], "text": texts, "scored": 2})
    return memling.run_recall(corpus, tmp_path_factory.mktemp("run"), stimuli=stimuli, device="cpu", **GRID)


@pytest.fixture(scope="module")
def people(run):
    """Two groups, each of which says just what the two runs of one candidate said."""
    trials = run.table("trials")
    groups = [
        trials.query("hidden == 24 and epoch == 3").assign(group="late"),
        trials.query("hidden == 8 and epoch == 2").assign(group="early"),
    ]
    return pd.concat(groups).rename(columns={"run": "participant"})[["participant", "group", "target", "response"]]


@pytest.fixture(scope="module")
def fitted(run, people, corpus, transformers_models, tmp_path_factory):
    out = tmp_path_factory.mktemp("fitted")
    memling.code_responses(people, out, run=run, corpus=corpus, model=transformers_models["causal"], device="cpu")
    return memling.Run.load(out)


def test_best_candidate_is_the_source_of_each_groups_responses(fitted):
    best = fitted.table("fit_grid").query("best")
    assert best[["group", "over", "hidden", "epoch"]].to_numpy().tolist() == [
        ["late", "items", 24, 3],
        ["late", "words", 24, 3],
        ["early", "items", 8, 2],
        ["early", "words", 8, 2],
    ]
    assert fitted.table("fit").query("predictor == 'models'")["r"].tolist() == pytest.approx([1] * 4)


def test_baselines_equal_independent_computations(fitted, corpus, transformers_models):
    points = fitted.table("fit_points").query("group == 'late'")
    words, sentences = points.query("over == 'words'"), points.query("over == 'items'")
    target = words["target"].iloc[0]
    scores = memling.score(transformers_models["causal"], [target], by="word", device="cpu")
    in_target = words[words["target"] == target]
    assert in_target["surprisal"].tolist() == pytest.approx(-scores["log_prob"], abs=1e-4)
    counts = memling.count_phrases(corpus, target.split())["count"]
    assert in_target["frequency"].tolist() == pytest.approx(np.log1p(counts))
    assert sentences["sentence_length"].tolist() == sentences["target"].str.split().str.len().tolist()

    fit = fitted.table("fit").query("group == 'late' and over == 'items'").set_index("predictor")
    for name in ("sentence_length", "word_length", "frequency", "surprisal"):
        assert fit.loc[name, "r"] == pytest.approx(sentences["people"].corr(sentences[name]))


def test_the_report_has_the_fit(fitted):
    page = (fitted.path / "report.html").read_text(encoding="utf-8")
    assert "Fit to late over items: a positive correlation with the models, r = 1.00" in page
    assert "The best of 6 candidates has 24 cells" in page
    best = fitted.table("fit_grid").query("best").iloc[0]
    assert f"accuracy is {best['models']:.1%} for these models and {best['people']:.1%} for the people" in page
    assert "surprisal under causal" in page
    assert (fitted.path / "figures" / "fit-of-the-models-to-the-people.pdf").exists()


def test_targets_that_the_run_lacks_are_scored_but_not_fitted(run, people, tmp_path):
    extra = pd.DataFrame({"participant": "p", "group": "few", "target": ["a wug sat down"], "response": "a wug sat"})
    trials, _ = memling.code_responses(pd.concat([people, extra]), tmp_path, run=run)
    assert trials[["item", "error"]].iloc[-1].tolist() == ["a wug sat down", 1]
    assert trials["item"].iloc[0] == "s0"

    study_run = memling.Run.load(tmp_path)
    tested = people["target"].nunique()
    assert set(study_run.table("fit").query("over == 'items'")["points"]) == {tested}
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"tested on {tested} of the {tested + 1} targets" in page
    assert "fit to few was not measured" in page


def test_item_comes_from_responses_and_scored_positions_from_run(run, people):
    target = people["target"].iloc[0]
    responses = pd.DataFrame({"item": ["mine"], "target": target, "response": " ".join(target.split()[:2])})
    trial = memling.code_responses(responses, run=run).trials.iloc[0]
    assert (trial["item"], trial["error"], trial["verbatim"]) == ("mine", 0, 0)


def test_one_participant_gives_no_ceiling_and_needs_no_torch(run, people, tmp_path):
    people.query("participant == 'h24r1'").drop(columns="group").to_csv(tmp_path / "one.csv", index=False)
    arguments = f"{str(tmp_path / 'one.csv')!r}, {str(tmp_path / 'out')!r}, run={str(run.path)!r}"
    script = f"import sys, memling; memling.code_responses({arguments}); print('torch' in sys.modules)"
    assert run_python("-c", script) == "False\n"
    assert all(map(math.isnan, memling.Run.load(tmp_path / "out").table("fit")["ceiling"]))
    assert "no ceiling can be given" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_an_untested_run_is_refused_with_the_command_that_tests_it(run, write, tmp_path):
    responses = write("r.csv", "item,target,response\n1,a wug sat,a wug\n")
    with pytest.raises(memling.InputError, match=r"memling recall test \S+ --stimuli \S+targets.csv"):
        memling.code_responses(responses, tmp_path / "out", run=run)
    with pytest.raises(memling.InputError, match=r"--stimuli \S+s\.csv"):
        memling.code_responses(responses, run=run, stimuli=write("s.csv", "item,text\n1,a wug sat\n"))
    with pytest.raises(memling.InputError, match="needs --run and --out"):
        memling.code_responses(responses, tmp_path / "out", model="gpt2")
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("without_report")
def test_a_run_is_tested_on_the_targets_and_then_fitted(run, people, tmp_path):
    unknown = pd.DataFrame({"participant": "p", "group": "late", "target": ["a wug sat"], "response": "a wug"})
    responses = pd.concat([unknown, people])
    memling.code_responses(responses, tmp_path / "people")
    tested = memling.recall_test(run, tmp_path / "tested", stimuli=tmp_path / "people" / "targets.csv")
    trials, _ = memling.code_responses(responses, tmp_path / "fit", run=tested)
    pd.testing.assert_frame_equal(trials.drop(columns="scored"), memling.Run.load(tmp_path / "people").table("trials"))
    fit = memling.Run.load(tmp_path / "fit").table("fit").query("predictor == 'models' and group == 'late'")
    assert fit["r"].tolist() == pytest.approx([1, 1])


@pytest.mark.usefixtures("without_report")
def test_no_candidate_is_named_without_a_clear_correlation(run, people, tmp_path):
    rng = np.random.default_rng(0)
    responses = [" ".join(word for word in target.split() if rng.random() > 0.3) or "NR" for target in people["target"]]
    memling.code_responses(people.assign(response=responses), tmp_path, run=run)
    fitted = memling.Run.load(tmp_path)
    findings = " ".join(format_fit_findings(fitted))
    assert findings.count("no clear correlation") == findings.count("No candidate can be named") == 4
    assert "cells" not in findings
    assert not fitted.table("fit_grid")["best"].any()


@pytest.mark.usefixtures("without_report")
def test_targets_with_a_factor_named_structure_are_accepted_as_stimuli(run, people, tmp_path):
    responses = people.assign(Structure=np.where(people["target"].str.len() % 2, "passive", "active"))
    memling.code_responses(responses, tmp_path / "people", factors=["Structure"])
    tested = memling.recall_test(run, tmp_path / "tested", stimuli=tmp_path / "people" / "targets.csv")
    trials, _ = memling.code_responses(responses, run=tested, factors=["Structure"])
    assert trials["condition"].tolist() == responses["Structure"].tolist()


def test_candidate_selection_includes_the_architecture():
    rng = np.random.default_rng(0)
    targets = [f"the dog has {number} big bones" for number in range(16)]
    responses = [" ".join(target.split()[: rng.integers(7)]) or "NR" for target in targets * 2]
    people = memling.code_responses(pd.DataFrame({"target": targets, "response": responses[16:]}))
    models = pd.DataFrame(
        {"architecture": np.repeat(["lstm", "gru"], 16), "target": targets * 2, "response": responses}
    )
    models = memling.code_responses(models.assign(hidden=8, epoch=1))
    grid = build_fit_tables(people, models, compute_word_baselines(targets, None, None), "word_accuracy")["fit_grid"]
    assert grid.query("best")["architecture"].tolist() == ["gru", "gru"]


@pytest.mark.usefixtures("without_report")
def test_architectures_are_never_pooled(run, people, tmp_path):
    both = memling.Run.load(shutil.copytree(run, tmp_path / "both"))
    for name in ("trials", "words"):
        table = run.table(name)
        silent = table.assign(architecture="gru", response="", error=1)
        both.write_table(name, pd.concat([silent, table.assign(architecture="lstm")], ignore_index=True))
    memling.code_responses(people, tmp_path / "out", run=both)
    study_run = memling.Run.load(tmp_path / "out")
    assert set(study_run.table("fit_grid").query("best")["architecture"]) == {"lstm"}
    matched = study_run.table("pools").query("pool == 'matched'")["tests"].iloc[0]
    assert len({model.split()[0] for model in matched.split("; ")}) == 1


@pytest.mark.usefixtures("without_report")
def test_the_targets_are_written_as_stimuli(write, tmp_path):
    content = (
        "item,target,response,scored,structure\n1,A dog ran.,a,dog ran,ran\n1,A cat ran.,a,,\n2,It is big,it,2,1 3\n"
    )
    memling.code_responses(write("r.csv", content), tmp_path / "out")
    stimuli = read_stimuli(tmp_path / "out" / "targets.csv")
    assert stimuli.table["item"].tolist() == ["1 (1)", "1 (2)", "2"]
    assert stimuli.table["text"].tolist() == ["a dog ran", "a cat ran", "it is big"]
    assert stimuli.scored == [range(1, 3), range(3), range(2)]
    assert stimuli.structure == [(2,), (), (0, 2)]
