"""Targets and responses with known scores, in each language and notation. The expected values are model-labelled."""

import csv
from pathlib import Path

import pandas as pd
import pytest

import memling
from memling.responses.fit.recall_run import score_models, select_study_targets
from memling.responses.reading.targets import find_targets, join_clitics
from memling.responses.report import REPORT
from memling.responses.scoring.coding import Coded
from memling.responses.scoring.variants import Variants
from memling.responses.text.language import Language
from memling.responses.text.rules import DATA_DIRECTORY, load_rules
from tests.responses.helpers import score_pair

CASE_DIRECTORY = Path(__file__).parents[2] / "cases" / "transcriptions"


def read_cases():
    cases = []
    for name in ("scores.csv", "related_scores.csv"):
        with (CASE_DIRECTORY / name).open(encoding="utf-8", newline="") as file:
            cases += csv.DictReader(file)
    return pd.DataFrame(cases).groupby(["language", "notation"])


@pytest.mark.parametrize("cases", [pytest.param(cases, id="-".join(key)) for key, cases in read_cases()])
def test_cases_have_their_expected_scores(cases):
    options = cases[["language", "notation"]].iloc[0].to_dict()
    table = cases[["target", "response"]].assign(participant=range(len(cases)))
    trials = memling.code_responses(table, **options).trials
    failures = []
    for case, trial in zip(cases.itertuples(), trials.to_dict("records"), strict=True):
        columns = [pair.partition("=")[0] for pair in case.expected.split()]
        actual = " ".join(f"{column}={trial[column]}" for column in columns)
        if actual != case.expected:
            failures.append((case.response, trial["response"], case.expected, actual))
    assert not failures, "\n".join(map(str, failures))


def test_every_data_file_is_valid():
    assert all(load_rules(path.stem).fillers for path in DATA_DIRECTORY.glob("*.toml"))


def test_inflections_are_distinguished_from_other_words_in_treebanks(data):
    pairs = pd.read_csv(data / "morphology" / "pairs.csv", keep_default_na=False)
    accuracies = []
    for code, rows in pairs.groupby("language"):
        is_inflection = list(map(Language(code).is_inflection, rows["target"], rows["response"], strict=True))
        accuracies.append(((rows["expected"] == "inflection") == is_inflection).mean())
    assert min(accuracies) >= 0.96
    assert sum(accuracies) / len(accuracies) >= 0.97


@pytest.mark.parametrize(
    ("language", "target", "response", "fillers"),
    [
        ("tur", "Çocuk geldi.", "şey çocuk geldi", ["Şey"]),
        ("eng", "The dog ran.", "the like dog you know ran", ["like", "you know"]),
        ("zho", "小狗跑了。", "那个小狗跑了", ["那个"]),
    ],
)
def test_user_fillers_are_removed_even_if_function_words(language, target, response, fillers):
    assert score_pair(target, response, language=language, fillers=fillers)[0]["verbatim"] == 1
    assert score_pair(target, response, language=language)[0]["verbatim"] == 0


def test_ignoring_accents_joins_dotted_and_dotless_i():
    target, response = "K\u0131z k\u0131r", "kiz kir"
    assert score_pair(target, response, language="tur", accents="ignore")[0]["verbatim"] == 1
    assert score_pair(target, response, language="tur", accents="count")[0]["edits"] == 2


@pytest.mark.parametrize("separator", [", ", ";", " / ", "|", "\n"])
def test_variants_cell_lists_several_variants(separator):
    variants = pd.DataFrame({"form": ["bolder", "a thousand"], "variant": [f"boulder{separator}boldher", "1,000"]})
    for response in ("a thousand boulder men", "1,000 boldher men"):
        assert score_pair("a thousand bolder men", response, variants=variants)[0]["verbatim"] == 1


@pytest.mark.parametrize(
    ("notation", "cell"), [("chat", "*INV: the dog ran . *CHI: dog ran ."), ("salt", "E The dog ran.\nC Dog ran.")]
)
def test_cell_with_several_speakers_is_refused(notation, cell):
    with pytest.raises(memling.InputError, match="several speakers"):
        score_pair("the dog ran", cell, notation=notation)


@pytest.mark.parametrize(
    ("language", "target", "structure", "preserving", "violating"),
    [
        ("fra", "Il l'a vu hier.", "l'", "il l'a vu", "il a vu hier"),
        ("fra", "Il l'a vu hier.", "l'a vu", "elle l'a vu", "il a vu hier"),
        ("fra", "Il l'a vu hier.", "3", "il a vu", "il l'a pris hier"),
        ("zho", "小狗在追小猫。", "在追", "狗在追猫", "小狗追小猫"),
    ],
)
def test_structure_cells_match_clitics_and_characters(language, target, structure, preserving, violating):
    table = pd.DataFrame({"participant": ["a", "b"], "item": "1", "response": [preserving, violating]})
    stimuli = pd.DataFrame({"item": ["1"], "text": [target], "structure": [structure]})
    for trials, _ in (
        memling.code_responses(table, stimuli=stimuli, language=language),
        memling.code_responses(table.assign(target=target, structure=structure), language=language),
    ):
        assert trials["structure_kept"].tolist() == [1, 0]


@pytest.mark.parametrize("scored", ["2", "il l'a"])
def test_scored_cells_count_clitics_with_their_hosts(scored):
    table = pd.DataFrame({"item": ["1"], "response": ["il l'a pris"]})
    stimuli = pd.DataFrame({"item": ["1"], "text": ["1. Il l'a vu."], "scored": [scored]})
    for _, words in (
        memling.code_responses(table, stimuli=stimuli, language="fra"),
        memling.code_responses(table.assign(target="Il l'a vu.", scored=scored), language="fra"),
    ):
        assert words["is_scored"].tolist() == [1, 1, 1, 0]


def test_wide_headers_match_stimuli_with_clitics():
    stimuli = pd.DataFrame({"item": ["a", "b"], "text": ["1. Il l'a vu.", "2. Donne-le."]})
    table = pd.DataFrame({"participant": ["p"], "Il l'a vu.": ["il a vu"], "Donne-le.": ["donne"]})
    assert memling.code_responses(table, stimuli=stimuli, language="fra").trials["omissions"].tolist() == [1, 1]


def test_targets_round_trip_through_a_recall_run():
    table = pd.DataFrame({"target": ["Il l'a vu."], "response": "il", "scored": "l'a", "structure": "vu"})
    people = find_targets("table", table, None, [], [], "fra")
    joined = join_clitics(people)
    assert (joined.trials["target"][0], joined.scored, joined.structures) == ("il l'a vu", [range(1, 2)], [(2,)])

    run_trials = pd.DataFrame({"target": ["il l'a vu", "il dort"], "response": ["il a vu", "il"], "hidden": 8})
    selected = select_study_targets(Coded(run_trials, run_trials), people.trials["target"].tolist())
    language = Language("fra")
    models = score_models(selected.trials, people, language, Variants(language, "distinctive"))
    assert models.trials[["target", "omissions", "edits"]].to_numpy().tolist() == [["il l' a vu", 1, 1]]


@pytest.mark.usefixtures("without_report")
def test_methods_describe_the_scoring_that_ran(tmp_path):
    table = pd.DataFrame({"target": ["Il l'a vu."], "response": ["il a vu"]})
    memling.code_responses(table, tmp_path / "run", language="fra")
    run = REPORT.run_class.load(tmp_path / "run")
    assert run.table("targets")["text"].tolist() == ["il l'a vu"]
    methods = REPORT.format_methods(run)
    assert all(text in methods for text in ("Clitics", "another word or form", "possible lemma"))
    assert "Snowball" not in methods

    run.manifest["language"] = {"code": "fra", "declared": True, "function_words": "library", "lemmas": True}
    run.manifest["settings"]["accents"] = "count"
    old_methods = REPORT.format_methods(run)
    assert all(text in old_methods for text in ("accents were errors", "Snowball"))
    assert not any(text in old_methods for text in ("Clitics", "Equivalent spellings"))
