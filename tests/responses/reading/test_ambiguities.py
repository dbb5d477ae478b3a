"""Files of responses that have several readings are refused, and each reading can be chosen."""

import re
import shlex
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import memling
from memling import InputError
from memling.runs.settings import parse_assignments
from tests.responses.helpers import write_workbook

CASES = Path(__file__).parents[2] / "cases" / "studies"
COW, DOG = "the cow ran to the farm", "a dog sat on a mat"


def score_trials(source, **options):
    return memling.code_responses(source, **options).trials


def get_error(source, **options):
    with pytest.raises(InputError) as caught:
        memling.code_responses(source, **options)
    return str(caught.value)


def build_table(*rows, columns="participant target response"):
    return pd.DataFrame(rows, columns=columns.split())


def test_age_code_is_refused_until_declared():
    assert "'-99' may be a code" in get_error(CASES / "age_code.csv")
    trials = score_trials(CASES / "age_code.csv", missing_marks=-99)
    assert trials["participant"][trials["age_months"].isna()].unique().tolist() == ["c11"]


@pytest.mark.parametrize(
    ("column", "age", "other_age"),
    [
        ("age_months", "999", "60"),
        ("age_months", "0", "60"),
        ("age_months", "4.5", "60"),
        ("age_years", "99", "5"),
        ("age_years", "130", "5"),
        ("Age (months)", "-1", "60"),
        ("age", "0;0", "5;0"),
    ],
)
def test_implausible_age_is_refused(column, age, other_age):
    table = build_table(("a", COW, COW), ("b", COW, COW)).assign(**{column: [other_age, age]})
    assert re.search(f"line 2: the age.*'{age}'.*missing_marks", get_error(table))
    assert score_trials(table, missing_marks=[age])["age_months"].fillna(0).tolist() == [60, 0]


def test_ordinary_ages_that_resemble_codes_are_read():
    table = build_table(("a", COW, COW), ("b", COW, COW))
    assert score_trials(table.assign(age_months=[48, 99]))["age_months"].tolist() == [48, 99]
    assert score_trials(table.assign(age_months=[900, 999]))["age_months"].tolist() == [900, 999]


@pytest.mark.parametrize(("reading", "participant_count"), [("different", 16), ("same", 8)])
def test_ids_in_two_groups_are_refused_until_declared(reading, participant_count):
    assert "reused_ids=different" in get_error(CASES / "reused_ids.csv")
    assert score_trials(CASES / "reused_ids.csv", reused_ids=reading)["participant"].nunique() == participant_count


def test_ids_on_two_sheets_are_refused_until_declared(tmp_path):
    rows = [["participant", "target", "response"], [1, COW, COW], [2, COW, COW]]
    book = write_workbook(tmp_path / "r.xlsx", {"DLD": rows, "TD": rows})
    assert "more than one sheet (DLD, TD)" in get_error(book)
    trials = score_trials(book, reused_ids="different", exclude=["participant=TD/2", "row=DLD!2"])
    assert trials["participant"].tolist() == ["DLD/2", "TD/1"]


def test_conflicting_ages_are_refused_unless_sessions_explain_them():
    table = build_table(("a", COW, COW), ("a", DOG, DOG)).assign(age_months=[48, 49])
    assert "line 1; line 2: the ids 'a' have more than one age" in get_error(table)
    assert len(score_trials(table.assign(Session=[1, 2]))) == len(score_trials(table, reused_ids="same")) == 2


def test_group_and_age_on_one_row_apply_to_all_rows_of_the_participant():
    table = build_table(("a", COW, "NA"), ("a", DOG, DOG), ("b", COW, COW), ("c", COW, COW))
    trials = score_trials(table.assign(group=["dld", "", "DLD", "DLD"], age=["4;0", "", "5;0", ""]))
    assert trials[["group", "age_months"]].fillna(0).to_numpy().tolist() == [["DLD", 48], ["DLD", 60], ["DLD", 0]]


@pytest.mark.parametrize("ids", [("A1", "a1"), ("07", "7"), ("P 01", "p1"), ("P-01", "P_1")])
def test_similar_ids_are_refused_until_declared(ids):
    table = build_table((ids[0], COW, COW), (ids[1], DOG, DOG))
    assert "similar_ids=same" in get_error(table)
    assert score_trials(table, similar_ids="same")["participant"].nunique() == 1
    assert score_trials(table, similar_ids="different")["participant"].nunique() == 2
    assert score_trials(table, participants=pd.DataFrame({"participant": ids}))["participant"].nunique() == 2


def test_participants_table_must_agree_with_the_responses():
    table = build_table(("7", COW, COW), ("8", COW, COW), ("9", COW, COW)).assign(group="TD")
    people = pd.DataFrame({"participant": ["007", "8"], "group": ["TD", "DLD"], "school": "north"})
    message = get_error(table, participants=people)
    assert all(part in message for part in ("'007' and '7' differ", "'TD', but 'DLD'", "no row for '9'"))
    trials = score_trials(table, participants=people, similar_ids="same", exclude=["participant!=007"])
    assert trials[["participant", "school"]].to_numpy().tolist() == [["007", "north"]]


def test_blank_cells_are_refused_until_declared():
    assert re.search(r"line 2; line 4.*blank=missing.*blank=no_response", get_error(CASES / "blank_cells.csv"))
    assert score_trials(CASES / "blank_cells.csv", blank="missing")["word_accuracy"].mean() == 1
    assert score_trials(CASES / "blank_cells.csv", blank="no_response")["word_accuracy"].mean() == 0.5


def test_known_marks_have_their_meaning_and_the_others_are_refused():
    message = get_error(CASES / "testers_marks.csv")
    assert re.findall(r": '(.+?)' ", message) == ["-99", ".", "1", "999", "ok", "same"]
    marks = {"verbatim_marks": ["ok", "same", "1"], "missing_marks": ["-99", "999", "."]}
    trials = score_trials(CASES / "testers_marks.csv", **marks)
    marked = trials[trials["transcript"] != trials["target"]].groupby("transcript")[["verbatim", "no_response"]].mean()
    assert marked.index[marked["verbatim"] == 1].tolist() == ["1", "ok", "same"]
    assert marked.index[marked["no_response"] == 1].tolist() == ["cevap yok", "don't know", "refused"]
    assert len(marked) == 6
    assert trials["ticked"].sum() == 6


@pytest.mark.parametrize("text", ["fire alarm", "ei vastausta", "the microphone stopped", "x", "没有录音"])
def test_text_for_several_targets_is_refused_but_a_single_one_is_speech(text):
    table = build_table(("a", COW, text), ("b", DOG, text.upper()))
    assert "stands for 2 targets" in get_error(table, language="eng")
    assert score_trials(table.head(1))["no_response"].tolist() == [0]
    assert score_trials(table, speech=[text])["no_response"].tolist() == [0, 0]
    assert score_trials(table, no_response_marks=[text])["no_response"].tolist() == [1, 1]


@pytest.mark.parametrize("text", ["xxx", "um", "[laughs]", "the", "-", "0", "NR", "&-uh xxx"])
def test_notation_for_several_targets_needs_no_option(text):
    assert score_trials(build_table(("a", COW, text), ("a", DOG, text)))["verbatim"].tolist() == [0, 0]


@pytest.mark.parametrize(
    "mark",
    [
        *(
            "3",
            "2.5",
            "5/7",
            "80%",
            "2026-05-07",
            "?",
            "✗",
            "None",
            "(microphone off)",
            "correct!",
            "same as target",
            "v",
        ),
        *("NT", "ceiling", "see notes", "(child absent)", "audio cut off", "s1_p01.wav", "=B2", "ok (slow)"),
        *("NA - fire alarm in the building", "Correct (after one repetition)"),
    ],
)
def test_single_undeclared_mark_is_refused(mark):
    assert f"line 1: {mark!r}" in get_error(build_table(("a", COW, mark)))


@pytest.mark.parametrize("mark", ["NR (shrugs)", "no resp.", "child refused", "I don't know!", "keine Ahnung"])
def test_no_response_mark_may_have_a_comment_or_punctuation(mark):
    assert score_trials(build_table(("a", COW, mark)))["no_response"].tolist() == [1]


@pytest.mark.parametrize("response", [f"ok - {COW}", "cow (audio quiet)", "cow ran (correct)", "the (um) cow"])
def test_speech_beside_a_mark_needs_no_option(response):
    assert score_trials(build_table(("a", COW, response)))["no_response"].tolist() == [0]


@pytest.mark.parametrize("codes", [("1", "2"), ("S1", "S2"), ("item 1a", "item 1b")])
def test_item_codes_are_refused_as_targets(codes):
    assert "is an item's code" in get_error(build_table(("a", codes[0], COW), ("a", codes[1], DOG)))


@pytest.mark.parametrize(
    ("age", "months"), [("58 months", 58), ("58m", 58), ("4 ans et 10 mois", 58), ("5 J. 3 M.", 63), ("4 años", 48)]
)
def test_age_with_units_is_read(age, months):
    assert score_trials(build_table(("a", COW, COW)).assign(age=age))["age_months"].tolist() == [months]


def test_years_and_months_are_refused_as_decimal_years():
    table = build_table(("a", COW, COW), ("b", COW, COW))
    assert "'4.11' may be years and months" in get_error(table.assign(age_years=["4.11", "5.2"]))
    for ages in (["4.11", "5.25"], ["4.110", "5.2"], ["4.1", "5.5"]):
        assert len(score_trials(table.assign(age_years=ages))) == 2


def test_ditto_and_question_marks_are_refused_as_ids_and_groups():
    assert "the participant '\"' is a ditto mark" in get_error(build_table(("a", COW, COW), ('"', DOG, DOG)))
    table = build_table(*((name, COW, COW) for name in "abcd")).assign(group=["TD", "T.D.", "TD", "?"])
    assert "the group '?'" in get_error(table)
    assert score_trials(table, missing_marks=["?"])["group"].tolist() == ["TD", "TD", "TD", ""]


def test_common_headers_need_no_mapping():
    table = pd.DataFrame({"Participant ID": ["a"], "Age (mo)": [58], "Target Sentence": [COW], "Response": [COW]})
    assert score_trials(table)[["participant", "age_months", "verbatim"]].to_numpy().tolist() == [["a", 58, 1]]


def test_labelled_values_above_the_header_describe_the_participant(tmp_path):
    rows = [["Target", "Response"], [COW, COW]]
    sheets = {"Ann": [["Age:", "4;10", "Group:", "DLD"], *rows], "Ben": [["Age:", "Group:", "TD"], *rows]}
    trials = score_trials(write_workbook(tmp_path / "r.xlsx", sheets))
    assert trials[["group", "age_months"]].fillna(0).to_numpy().tolist() == [["DLD", 58], ["TD", 0]]


def test_binary_ratings_are_read_as_numbers():
    table = build_table(("a", COW, COW), ("b", COW, "cow"), ("c", COW, COW)).assign(Exact=["Yes", "no", ""])
    assert score_trials(table, columns={"rater": "Exact"})["rater"].fillna(-1).tolist() == [1, 0, -1]


def test_id_column_crossed_with_targets_is_the_participant(tmp_path):
    rows = [[name, target, target] for name in "ab" for target in (COW, DOG)]
    assert score_trials(build_table(*rows, columns="ID target response"))["participant"].tolist() == list("aabb")
    header = ["ID", "target", "response"]
    sheets = {"DLD": [header, *rows], "TD": [header, *([f"t{name}", *cells] for name, *cells in rows)]}
    assert set(score_trials(write_workbook(tmp_path / "r.xlsx", sheets))["participant"]) == {"a", "b", "ta", "tb"}


@pytest.mark.parametrize(
    "columns", [{"ID": list("abcd")}, {"ID": list("aabb"), "Name": list("xxyy")}, {"Code": list("aabb")}]
)
def test_ambiguous_id_column_is_refused_until_mapped(columns):
    table = pd.DataFrame(columns | {"target": [COW, DOG] * 2, "response": COW})
    assert all(f"--column participant={header}" in get_error(table) for header in columns)
    for header, ids in columns.items():
        assert score_trials(table, columns={"participant": header})["participant"].tolist() == ids


def test_id_column_of_sentences_is_not_the_participant():
    table = build_table(("1", COW, COW), ("2", DOG, DOG), columns="ID target response")
    assert "--column item=ID" in get_error(table)
    assert "participant" not in score_trials(table, columns={"item": "ID"})
    assert "participant" not in score_trials(pd.concat([table, table], ignore_index=True))


def test_shifted_rows_are_reported(caplog):
    targets = [COW, DOG, "she has eaten it"]
    table = pd.DataFrame({"ID": "a", "target": targets, "response": [*targets[1:], COW]})
    score_trials(table)
    assert "responses of 'a' repeat another trial's target" in caplog.text


def test_zero_is_refused_where_one_means_correct():
    assert "'0' is a bare number" in get_error(build_table(("a", COW, "1"), ("a", DOG, "0")), verbatim_marks=["1"])


@pytest.mark.parametrize(
    ("target", "response"), [("he refused to go", "refused"), ("my dog is missing", "missing"), ("we saw 3 cats", "3")]
)
def test_mark_that_is_a_word_of_the_target_is_speech(target, response):
    assert score_trials(build_table(("a", target, response)))["response"].tolist() == [response]


def test_duplicate_rows_are_refused_until_declared():
    assert "line 2; line 4" in get_error(CASES / "duplicate_rows.csv")
    assert len(score_trials(CASES / "duplicate_rows.csv", duplicates="keep")) == 6
    assert len(score_trials(CASES / "duplicate_rows.csv", duplicates="drop")) == 4


def test_only_a_filled_column_of_the_design_distinguishes_trials():
    table = build_table(("a", COW, COW), ("a", f"{COW.title()}.", "cow ran"))
    assert len(score_trials(table.assign(trial=[1, 2]))) == 2
    for columns in ({}, {"Notes": ["shy", "tired"]}, {"Rater": ["JB", "MK"]}, {"flag": ["", "again"]}, {"": [0, 1]}):
        assert "no column distinguishes" in get_error(table.assign(**columns), duplicates="drop")
    assert score_trials(table, exclude=["row=1"])["response"].tolist() == ["cow ran"]


def test_group_and_age_rows_describe_the_participants():
    trials = score_trials(CASES / "wide_with_group_rows.csv", wide="participants")
    assert trials["word_accuracy"].mean() == pytest.approx(0.810, abs=5e-4)
    people = trials[["participant", "group", "age_months"]].drop_duplicates()
    assert people.to_numpy().tolist() == [["c01", "DLD", 58], ["c02", "TD", 61], ["c03", "TD", 63]]


def test_other_label_rows_are_refused_until_declared():
    rows = [("Dx:", "DLD", "TD"), ("School", "North", "South"), (COW, COW, COW), ("Mean", "0.5", "1")]
    table, options = build_table(*rows, columns="target c1 c2"), {"wide": "participants", "columns": {"group": "Dx"}}
    assert "participant_rows" in get_error(table, **options)
    trials = score_trials(table, participant_rows=["School"], **options)
    assert trials[["group", "School"]].to_numpy().tolist() == [["DLD", "North"], ["TD", "South"]]


def test_column_of_responses_is_never_taken_for_notes():
    assert "column c1: it resembles" in get_error(
        build_table((COW, COW, COW), columns="c1 target c2"), wide="participants"
    )
    stimuli = pd.DataFrame({"item": ["s1", "s2"], "text": [COW, DOG]})
    assert "column s02: it resembles" in get_error(
        build_table(("a", COW, DOG), columns="participant s1 s02"), stimuli=stimuli
    )


def test_qualtrics_header_rows_are_not_participants(write):
    options = {"stimuli": CASES / "qualtrics_stimuli.csv", "columns": {"participant": "ResponseId"}}
    header, labels, imports, *rows = (CASES / "qualtrics.csv").read_text(encoding="utf-8").splitlines()
    legacy = write("legacy.csv", "\n".join([header, labels, *rows]))
    translated = write("translated.csv", "\n".join([header, "ID de respuesta,Escriba.,Escriba.", imports, *rows]))
    for path in (CASES / "qualtrics.csv", legacy, translated):
        trials = score_trials(path, **options)
        assert (trials["participant"].nunique(), trials["word_accuracy"].mean()) == (3, 1)


def test_qualtrics_preview_is_refused():
    table = build_table(("a", COW, COW), ("b", COW, "asdf")).assign(Status=["IP Address", "Survey Preview"])
    assert "--exclude 'Status=Survey Preview'" in get_error(table)
    assert len(score_trials(table, exclude=["Status=Survey Preview"])) == 1


def test_jspsych_json_is_decoded():
    assert score_trials(CASES / "jspsych.csv")["verbatim"].tolist() == [1] * 4
    rows = [
        ("html-keyboard-response", "<p>Press a key.</p>", " "),
        ("survey-text", f"<p>{COW}</p>", f'{{"said":"{COW}","sure":"yes"}}'),
    ]
    table = build_table(*rows, columns="trial_type stimulus response")
    assert "response_key" in get_error(table)
    assert score_trials(table, response_key="said")["verbatim"].tolist() == [1]


def test_gorilla_events_are_selected_with_an_exclusion():
    rows = [
        ("1", "content_web_audio", COW, "AUDIO PLAY REQUESTED"),
        ("2", "response_text_entry", COW, COW),
        ("3", "content_web_audio", DOG, "AUDIO PLAY REQUESTED"),
        ("4", "response_text_entry", DOG, DOG),
        ("END OF FILE", "", "", ""),
    ]
    table = pd.DataFrame(rows, columns=["Event Index", "Zone Type", "sentence", "Response"])
    assert "'AUDIO PLAY REQUESTED' is a note about the recording" in get_error(table)
    assert score_trials(table, exclude=["zone type!=response_text_entry"])["verbatim"].tolist() == [1, 1]


def test_file_name_is_not_a_target():
    assert "is a file name" in get_error(build_table(("a", "audio/s1.wav", COW)))


def test_hidden_sheet_is_refused_by_name():
    assert "sheet c02: the sheet is hidden" in get_error(CASES / "hidden_sheet.xlsx")
    assert score_trials(CASES / "hidden_sheet.xlsx", hidden_sheets="read")["participant"].nunique() == 3
    for options in ({"hidden_sheets": "exclude"}, {"exclude": ["sheet=c02"]}):
        assert set(score_trials(CASES / "hidden_sheet.xlsx", **options)["participant"]) == {"c01", "c03"}


def test_hidden_rows_and_columns_are_read(tmp_path):
    book = openpyxl.Workbook()
    for row in (["participant", "target", "response"], ["a", COW, COW], ["b", COW, COW]):
        book.active.append(row)
    book.active.row_dimensions[2].hidden = book.active.column_dimensions["A"].hidden = True
    book.save(tmp_path / "r.xlsx")
    assert score_trials(tmp_path / "r.xlsx")["participant"].tolist() == ["a", "b"]


def test_sheet_of_responses_without_the_header_is_refused(tmp_path):
    sheets = {
        "Stimuli": [["No", "Sentence"], [1, COW]],
        "c1": [["target", "response"], [COW, COW]],
        "c2": [["target", "reponse"], [COW, COW]],
    }
    book = write_workbook(tmp_path / "r.xlsx", sheets)
    assert "--exclude sheet=c2" in get_error(book)
    assert "Stimuli" not in get_error(book)
    assert len(score_trials(book, exclude=["sheet=c2"])) == 1


def test_exclusion_may_name_a_column_of_the_stimuli_or_participants():
    stimuli = pd.DataFrame({"item": ["s1", "s2"], "text": [COW, DOG], "block": ["practice", "test"]})
    rows = [(name, item, text) for name in "ab" for item, text in (("s1", ""), ("s2", DOG))]
    table = build_table(*rows, columns="participant item response")
    options = {"stimuli": stimuli, "participants": pd.DataFrame({"child": ["a", "b"], "consent": ["yes", "no"]})}
    trials = score_trials(table, exclude=["Block=Practice", "consent=no"], **options)
    assert trials[["participant", "item"]].to_numpy().tolist() == [["a", "s2"]]
    message = get_error(table, exclude=["block=practise", "consnet=no"], **options)
    assert "Did you mean 'practice'" in message
    assert "Did you mean 'consent'" in message


def test_one_error_lists_every_problem_and_its_options_settle_them():
    rows = [
        ("1", "DLD", "-99", COW, "fire alarm"),
        ("1", "DLD", "-99", DOG, "fire alarm"),
        ("1", "TD", "60", COW, ""),
        ("p2", "TD", "61", COW, COW),
        ("p2", "TD", "61", COW, COW),
        ("P2", "TD", "61", DOG, DOG),
    ]
    table = build_table(*rows, columns="participant group age_months target response")
    title, *problems = get_error(table).split("\n")
    assert title == "the DataFrame has 6 problems:"
    options = {}
    for problem in problems:
        assignment = shlex.split(re.search(r"--set ('[^']*'|\w+=\w+)", problem)[1])
        for key, value in parse_assignments(assignment).items():
            options[key] = options.get(key, []) + value if isinstance(value, list) else value
    assert score_trials(table, **options)["verbatim"].tolist() == [1, 1, 1]


def test_every_unknown_stimulus_is_listed_with_the_other_problems():
    stimuli = pd.DataFrame({"item": ["s1", "s2"], "text": [COW, DOG]})
    rows = [("a", "s1", "999"), ("a", "s8", COW), ("a", "s2", DOG), ("a", "s9", DOG), ("b", "s9", DOG)]
    message = get_error(build_table(*rows, columns="participant item response"), stimuli=stimuli)
    assert re.findall(r"line (\d): '(\w+)'", message) == [("2", "s8"), ("4", "s9"), ("1", "999")]


def test_error_is_bounded_for_a_column_of_numbers():
    table = pd.DataFrame({"target": COW, "response": range(1000, 3000)})
    assert len(get_error(table)) < 5000


def test_data_above_the_header_is_refused_and_a_title_is_skipped(write):
    rows = f"participant,target,response\nb,{COW},{COW}\n"
    assert "line 1: the row seems to have data" in get_error(write("r.csv", f"a,{COW},cow ran\n{rows}"))
    assert len(score_trials(write("r.csv", f"The farm study,,\nTester:,JB,\n{rows}"))) == 1
    path = write("r.csv", f"Group,DLD,TD\ntarget,c1,c2\n{COW},{COW},{COW}\n")
    assert "line 1: the row seems to have data" in get_error(path, wide="participants")


def test_gap_in_the_group_row_is_refused():
    table = build_table(("Group", "DLD", "", "TD"), (COW, COW, COW, COW), columns="target c1 c2 c3")
    assert "column c2: the row 'group' is empty or merged" in get_error(table, wide="participants")


def test_two_columns_of_ages_must_agree():
    table = build_table(("a", COW, COW)).assign(age="4;0", age_months=70)
    assert "differs from age_months" in get_error(table)
    assert score_trials(table, columns={"age": "age"})["age_months"].tolist() == [48]


def test_range_in_the_error_names_the_headers_as_written():
    headers = ["participant", "How old are you?", "The cow ran.", "A dog sat!"]
    table = pd.DataFrame([["a", "twenty", "cow ran", "dog sat"]], columns=headers)
    declared = re.search(r'"response=(.*)"', get_error(table, wide="items"))[1]
    assert len(score_trials(table, wide="items", columns={"response": declared})) == 2


def test_long_label_row_and_unbalanced_bracket_are_in_one_error():
    rows = [("Home language of child", "Urdu", "Welsh"), (COW, COW, "the [cow"), (DOG, DOG, DOG)]
    message = get_error(build_table(*rows, columns="target c1 c2"), wide="participants")
    assert "participant_rows" in message
    assert "line 2, column c2: a square bracket" in message


def test_missing_group_is_not_a_level():
    table = build_table(("a", COW, COW), ("b", COW, COW), ("c", COW, COW)).assign(group=["NA", "-99", "TD"])
    assert score_trials(table, missing_marks=["-99"])["group"].tolist() == ["", "", "TD"]


def test_covariate_may_be_a_row_or_column_of_a_wide_table():
    by_row = build_table(("NVIQ", "90", "100"), (COW, COW, COW), columns="target c1 c2")
    by_column = pd.DataFrame({"participant": ["c1", "c2"], "NVIQ": ["90", "100"], COW: COW})
    for table, wide in ((by_row, "participants"), (by_column, "items")):
        assert score_trials(table, wide=wide, covariates=["NVIQ"])["NVIQ"].tolist() == ["90", "100"]


def test_trials_of_a_run_are_accepted_as_responses():
    trials = score_trials(build_table(("a", COW, "NR"), ("a", DOG, DOG)))
    assert score_trials(trials)["word_accuracy"].tolist() == [0, 1]


@pytest.mark.parametrize("mark", ["✓", "✔\ufe0f", "+", "Correct", "(verbatim)"])
def test_verbatim_mark_is_refused_until_declared(mark):
    table = pd.DataFrame({"child": ["Ann", "Bo"], "Dad washed the car.": [mark, "dad car"]})
    with pytest.raises(memling.InputError, match="verbatim_marks"):
        memling.code_responses(table, wide="items")
    trials = memling.code_responses(table, wide="items", verbatim_marks=[mark.lower()]).trials
    assert trials[["transcript", "edits"]].to_numpy().tolist() == [[mark, 0], ["dad car", 2]]


def test_a_testers_notes_are_not_words():
    cells = ["Not administered.", "(not tested)", "Discontinued", "DK", "correct"]
    trials = memling.code_responses(pd.DataFrame({"target": "that is correct", "response": cells})).trials
    assert trials["response"].tolist() == ["", "", "correct"]
