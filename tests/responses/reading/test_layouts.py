"""People's files: layouts, headers, ages and stimuli."""

from datetime import date, time

import openpyxl
import pandas as pd
import pytest

import memling
from memling import InputError
from memling.files.sheets import read_table
from tests.responses.helpers import write_workbook

STIMULI = pd.DataFrame(
    [
        ("s1", "active", "short", "The boy pushed the girl."),
        ("s1", "passive", "short", "The girl was pushed."),
        ("s1", "active", "long", "The boy pushed the girl at the park."),
        ("s1", "passive", "long", "The girl was pushed by the boy at the park."),
    ],
    columns=["item", "voice", "length", "text"],
)
FACTORS = ["voice", "length"]
CONDITIONS = ["active_short", "passive_short", "active_long", "passive_long"]
RESPONSES = {
    "ann": ["the boy push the girl", "the girl was pushed", "the boy", "NR"],
    "bo": ["the girl pushed the boy", "girl pushed", "NA", "-"],
}
LONG = pd.DataFrame(
    [
        (name, "s1", condition, target, response)
        for name, responses in RESPONSES.items()
        for condition, target, response in zip(CONDITIONS, STIMULI["text"], responses, strict=True)
    ],
    columns=["participant", "item", "condition", "target", "response"],
)
UNTRANSCRIBED = RESPONSES | {"cy": [""] * 4}


def select_scores(coded):
    return coded.trials.set_index(["participant", "target"]).sort_index().loc[:, "response":"inflections"]


WIDE = "target,{}\nthe dog ran,the dog,a dog ran,{}\na cat sat,NR,cat sat,\n"


@pytest.mark.parametrize(
    ("headers", "note", "refusal"),
    [
        ("Ann,Bo,Notes", "said the dog ran twice", None),
        ("P1,P2,P2 comment", "the dog", None),
        ("P1,P2,Observaciones", "the dog ran", "is unlike the others.*response=P1..P2"),
        ("Ann,Bo,Observaciones", "ruido en el pasillo", "may not hold responses.*response=Ann..Bo"),
        ("Ann,Bo,Minutes", "2.5", "may not hold responses"),
    ],
)
def test_a_last_column_of_notes_is_never_scored(write, headers, note, refusal):
    path, (first, last, notes) = write("r.csv", WIDE.format(headers, note)), headers.split(",")
    columns = {}
    if refusal:
        with pytest.raises(memling.InputError, match=refusal):
            memling.code_responses(path, wide="participants")
        columns = {"response": f"{first}..{last}"}
    trials, _ = memling.code_responses(path, wide="participants", columns=columns)
    assert trials["participant"].tolist() == [first, last] * 2
    assert trials[notes].tolist() == [note, note, "", ""]


def test_notes_after_columns_of_items_are_never_scored(write):
    content = "child,The dog ran.,She wrote notes.,{}\nann,the dog,she wrote,tired today\n"
    trials, _ = memling.code_responses(write("r.csv", content.format("Notes")), wide="items")
    assert trials["target"].tolist() == ["the dog ran", "she wrote notes"]
    for header in ("Observaciones", "How it went"):
        with pytest.raises(memling.InputError, match="first and last columns"):
            memling.code_responses(write("r.csv", content.format(header)), wide="items")


def test_workbook_with_participant_sheet_and_total_rows_is_read(tmp_path):
    header, trial = ["Sentence", "Said"], ["The dog ran.", "dog ran"]
    sheets = {
        "Children": [["ID", "Diagnosis"], ["c1", "DLD"], ["c2", "TD"], ["c3", "TD"]],
        "c1": [header, trial, [None, "Total"]],
        "c2": [header, trial, ["Total score:", None]],
        "c3": [header, trial, ["TOTAL", 12]],
    }
    book = write_workbook(tmp_path / "r.xlsx", sheets)
    columns = {"response": "Said", "participant": "ID", "group": "Diagnosis"}
    trials, _ = memling.code_responses(book, participants=book, columns=columns)
    assert trials[["participant", "group"]].to_numpy().tolist() == [["c1", "DLD"], ["c2", "TD"], ["c3", "TD"]]


def test_min_age_without_corpus_is_refused():
    with pytest.raises(memling.InputError, match="--min-age selects the utterances of a --corpus"):
        memling.code_responses(LONG, min_age=48)


def test_every_layout_gives_the_same_scores(tmp_path, caplog):
    by_item = pd.DataFrame(UNTRANSCRIBED, index=[f"S1 {condition}" for condition in CONDITIONS]).T
    by_participant = pd.DataFrame({"Sentence": STIMULI["text"]} | UNTRANSCRIBED)
    sheets = {
        name: [["Said", "Heard"], *zip(responses, STIMULI["text"], strict=True)]
        for name, responses in UNTRANSCRIBED.items()
    }
    book = write_workbook(tmp_path / "r.xlsx", {"Notes": [["Tested in May"]], **sheets})
    with_stimuli = {"stimuli": STIMULI, "factors": FACTORS}
    layouts = [
        (LONG.drop(columns="target"), with_stimuli),
        (by_item.rename_axis("ID").reset_index(), with_stimuli | {"columns": {"participant": "id"}}),
        (by_item.set_axis(STIMULI["text"], axis=1).rename_axis("child").reset_index(), {"wide": "items"}),
        (by_participant, {"wide": "participants"}),
        (by_participant.assign(remark="hard"), {"wide": "participants", "columns": {"response": "[abc]*"}}),
        (book, {"columns": {"target": "heard", "response": "said"}}),
    ]
    expected = select_scores(memling.code_responses(LONG))
    assert len(expected) == 7
    for source, options in layouts:
        pd.testing.assert_frame_equal(select_scores(memling.code_responses(source, **options)), expected)
    assert "lack the header: Notes" in caplog.text


def test_a_sheet_is_a_participant_even_if_the_others_are_empty(tmp_path):
    header = ["item", "target", "response"]
    book = write_workbook(tmp_path / "r.xlsx", {"ann": [header], "bo": [header, [1, "a dog", "a"], ["Total"]]})
    trials, _ = memling.code_responses(book)
    assert trials[["participant", "sheet", "edits"]].to_numpy().tolist() == [["bo", "bo", 1]]


def test_the_command_maps_columns_and_prints_trials(command, write):
    path = write("r.csv", "ID;No;Heard;Said;Mark\n07;1;A dog ran (3);a dog;2,5\n;Total;;;2,5\n")
    columns = ["participant=ID", "target=Heard", "response=Said", "rater=Mark"]
    printed = command("recall", "code", path, "--trials", *(f"--column={column}" for column in columns)).out
    trials = read_table(write("out.csv", printed), ["participant"])
    assert trials[["participant", "target", "edits", "rater", "No"]].to_numpy().tolist() == [
        ["07", "a dog ran", "1", "2.5", "1"]
    ]


@pytest.mark.parametrize(("language", "row_count"), [(None, 2), ("eng", 3), ("spa", 3)])
def test_a_trials_coding_never_depends_on_other_trials(language, row_count):
    rows = [
        ("a", "1", "high", "sit in your chair", "sit in your car"),
        ("b", "1", "low", "sit in your truck", "sit in your truck"),
        ("b", "2", "low", "el gato duerme aquí", "el gato [tos] duerme"),
    ]
    table = pd.DataFrame(rows[:row_count], columns=LONG.columns)

    def score_rows(rows):
        return memling.code_responses(rows, language=language).trials.drop(columns="trial")

    alone = [score_rows(table.iloc[[row]]) for row in range(row_count)]
    pd.testing.assert_frame_equal(pd.concat(alone, ignore_index=True), score_rows(table))
    assert score_rows(table)["error"].tolist() == [1, 0, 1][:row_count]


def test_only_the_shared_start_of_an_active_and_a_passive_is_an_error():
    trials, _ = memling.code_responses(LONG, stimuli=STIMULI, factors=FACTORS)
    assert trials.loc[2, ["response", "error", "voice", "length"]].tolist() == ["the boy", 1, "active", "long"]


@pytest.mark.usefixtures("without_report")
def test_condition_is_built_from_factor_columns(tmp_path):
    table = STIMULI.rename(columns={"text": "target"}).assign(response="the boy", structure=["a", "b", "a", "b"])
    trials, _ = memling.code_responses(table, tmp_path / "run", factors=["Voice", "length"], by=["Structure"])
    assert trials["condition"].tolist() == CONDITIONS
    assert memling.Run.load(tmp_path / "run").manifest["factors"] == FACTORS


def test_conditions_that_differ_only_in_case_stay_distinct():
    stimuli = pd.DataFrame({"item": "1", "condition": ["AB", "Ab"], "text": ["a big dog", "the cat"]})
    table = pd.DataFrame({"item": "1.0", "condition": ["Ab", "AB"], "response": "the cat"})
    assert memling.code_responses(table, stimuli=stimuli).trials["verbatim"].tolist() == [1, 0]
    trials, _ = memling.code_responses(table.assign(target=["the cat", "a big dog"]))
    assert trials["condition"].tolist() == ["Ab", "AB"]


def test_scored_cells_are_used_or_refused():
    stimuli = pd.DataFrame({"item": "1", "condition": ["high", "low"], "text": ["sit in a chair", "sit in a truck"]})
    table = pd.DataFrame({"item": "1", "condition": "high", "response": "sit in a car", "scored": ["", "all", "2"]})
    assert memling.code_responses(table, stimuli=stimuli).trials["error"].tolist() == [0, 1, 0]
    assert memling.code_responses(table.assign(target="sit in a chair")).trials["error"].tolist() == [1, 1, 0]
    with pytest.raises(InputError, match="line 3: `scored` is '2', which conflicts"):
        memling.code_responses(table, stimuli=stimuli.assign(scored="all"))


def test_user_columns_are_preserved():
    user_columns = {"target": "was", "flags": "x", "list": "02", "error": "y", "trial": "9", "said": "z", "rater": "JB"}
    table = pd.DataFrame([{"Heard": "a dog", "response": "a dog"} | user_columns])
    trial = memling.code_responses(table, columns={"target": "Heard"}).trials.iloc[0]
    assert {name: trial.get(f"user_{name}", trial.get(name)) for name in user_columns} == user_columns
    assert trial[["target", "error", "trial"]].tolist() == ["a dog", 0, 1]


def test_ages_are_read_in_months(tmp_path):
    ages = ["4;10", "4;1", "4;10.15", "4:10", time(4, 10), "04:10:00 AM", "4y 10m", "5;", None, "NA"]
    book = write_workbook(
        tmp_path / "r.xlsx", {"all": [["Age", "target", "response"], *([age, "a", "a"] for age in ages)]}
    )
    months = memling.code_responses(book).trials["age_months"]
    assert months.fillna(0).round(1).tolist() == [58, 49, 58.5, 58, 58, 58, 58, 60, 0, 0]


@pytest.mark.parametrize("age", [4.1, 58, date(2026, 4, 10), "4;13"])
def test_an_ages_unit_is_never_guessed(tmp_path, age):
    book = write_workbook(tmp_path / "r.xlsx", {"all": [["age", "target", "response"], [age, "a", "a"]]})
    with pytest.raises(InputError, match=r"line 2: the age.*age_months=HEADER"):
        memling.code_responses(book)


def test_participant_table_is_joined():
    people = pd.DataFrame({"Child": ["bo", "ann"], "Group": ["TD", "DLD"], "Years": [4.5, 5]})
    trials, _ = memling.code_responses(LONG, participants=people, columns={"age_years": "Years"})
    attributes = trials[["participant", "group", "age_months"]].drop_duplicates()
    assert attributes.to_numpy().tolist() == [["ann", "DLD", 60], ["bo", "TD", 54]]
    with pytest.raises(InputError, match="no row for 'ann'"):
        memling.code_responses(LONG, participants=people.head(1))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("target,ann,bo\na dog,a,dog", {}, "--wide participants"),
        ("child,s1,s2\nann,a,dog", {}, "--stimuli or --wide items"),
        ("child,item,said\nann,s1,a", {"stimuli": STIMULI, "factors": FACTORS}, "--column response=HEADER"),
        ("ann,bo,target\na,dog,a dog", {"wide": "participants"}, "no columns of responses"),
        ("sentence,stimulus,response\n1,a dog,a", {}, "--column target=HEADER"),
        ("heard,response\na dog,a", {"columns": {"target": "herd"}}, "Did you mean 'heard'"),
        ("target,response\na dog,a", {"columns": {"said": "response"}}, "memling's name first"),
        ("target,response\na dog,a", {"by": ["group"]}, "no column 'group'"),
        ("target,response\na dog,a", {"language": "klingon"}, "three-letter code"),
        ("child,target,response\nann,a dog,a\n,a cat,a", {}, "line 3: the 'participant' cell is empty"),
        ("target,response,mark\na dog,a,good", {"columns": {"rater": "mark"}}, "line 2: .* not a number"),
        ("target,response\na dog,NA", {}, "no responses"),
    ],
)
def test_ambiguous_file_error_names_the_required_option(write, tmp_path, content, options, message):
    with pytest.raises(InputError, match=message):
        memling.code_responses(write("r.csv", content), tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_a_workbook_is_read_by_its_cells_and_not_by_its_grid(tmp_path):
    """This also guards the one private attribute of openpyxl that is in use."""
    book = openpyxl.Workbook()
    for row in (["child", "target", "response"], ["ann", "a dog", "a"], [None, "a cat", "cat"]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.active["XFD1048576"].number_format = "0.00"
    book.save(tmp_path / "r.xlsx")
    assert memling.code_responses(tmp_path / "r.xlsx").trials["participant"].tolist() == ["ann", "ann"]


def test_missing_header_error_quotes_the_header_row_and_not_the_title(write):
    file = write("form.csv", "Record form,,,\nChild:,Ann,,\nItem,Type,Target,Said\n1,simple,the dog ran,dog ran\n")
    with pytest.raises(memling.InputError, match="seems to be 'Item, Type, Target, Said'"):
        memling.code_responses(file)
