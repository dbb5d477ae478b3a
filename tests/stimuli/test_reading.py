import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from memling import InputError
from memling.stimuli.items import BANNARD_MATTHEWS, read_stimuli
from memling.stimuli.positions import parse_structure_positions

STIMULI_CSV = "item,condition,text,list\n1,high,Sit in your chair,A\n1,low,sit in your truck,A\n"


def write_workbook(path, *sheets):
    book = Workbook()
    book.active.append(["Notes"])
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    sheet.merge_cells("B4:B5")
    book.save(path)
    return path


def test_bundled_pairs_have_status_and_three_scored_words():
    stimuli = read_stimuli(BANNARD_MATTHEWS)
    assert stimuli.table["status"].value_counts().to_dict() == {"unverified": 16, "verified": 10}
    assert stimuli.scored == [range(3)] * 26


def test_workbook_matches_csv(write, tmp_path):
    rows = [
        ["Experiment 1"],
        [],
        [None, "Item", "Condition ", "TEXT", "list"],
        [None, 1, "High", "Sit in your chair", "A"],
        [None, None, "LOW", "sit in your truck", "A"],
    ]
    expected = read_stimuli(write("a.csv", STIMULI_CSV)).table.to_dict("list")
    assert read_stimuli(write_workbook(tmp_path / "a.xlsx", rows)).table.to_dict("list") == expected
    with pytest.raises(InputError, match="several sheets"):
        read_stimuli(write_workbook(tmp_path / "b.xlsx", rows, rows))
    with pytest.raises(InputError, match=r"c\.xlsx"):
        read_stimuli(write("c.xlsx", STIMULI_CSV))


@pytest.mark.parametrize(("cell", "expected"), [("", range(4)), ("4", range(4)), ("Your chair", range(2, 4))])
def test_scored_column_sets_scored_words(write, cell, expected):
    path = write("a.csv", f"item,condition,text,Scored\n1,a,sit in your chair,{cell}\n1,b,sit in it,\n2,a,go on,\n")
    assert read_stimuli(path).scored == [expected, range(3), range(2)]


@pytest.mark.parametrize("cell", ["0", "4", "no", "table"])
def test_invalid_scored_words_are_rejected(write, cell):
    with pytest.raises(InputError, match="line 2"):
        read_stimuli(write("a.csv", f"item,condition,text,scored\n1,a,no no go,{cell}\n"))


def build_table(*rows, columns="item condition text"):
    return pd.DataFrame(rows, columns=columns.split())


def test_dataframe_and_other_encoding_match_csv(write):
    content = "item,condition,text\n1,a,el niño come\n1,b,el niño bebe\n"
    path = write("a.csv", content)
    expected = read_stimuli(path).table.to_dict("list")
    from_frame = read_stimuli(pd.read_csv(path))
    assert from_frame.table.to_dict("list") == expected
    assert (from_frame.name, from_frame.fingerprint["role"]) == ("the DataFrame", "stimuli")
    assert read_stimuli(write("b.csv", content.encode("mac-roman")), "mac-roman").table.to_dict("list") == expected


def test_common_prefix_is_scored_only_if_last_word_alone_differs():
    table = build_table(
        (1, "active", "The boy pushed the girl at the park"),
        (1, "passive", "The boy was pushed by the girl at the park"),
        (2, "active", "sit in your chair"),
        (2, "passive", "sit in your truck"),
        (3, "active", "go on"),
        (3, "passive", "go on up"),
    )
    assert [len(scored) for scored in read_stimuli(table).scored] == [8, 10, 3, 3, 2, 3]
    assert [len(scored) for scored in read_stimuli(table, any_shared_start=True).scored] == [2, 2, 3, 3, 2, 2]
    assert [len(scored) for scored in read_stimuli(table.assign(scored="All")).scored] == [8, 10, 4, 4, 2, 3]


def test_factors_are_joined_into_condition():
    rows = [(1, clause, order, "go on") for clause in ("main", "relative") for order in ("SVO", "OSV")]
    table = build_table(*rows, (2, "Main", "svo", "come on"), columns="item clause order text")
    stimuli = read_stimuli(table, factors=["Clause", "order"])
    assert stimuli.factors == ["clause", "order"]
    assert stimuli.table["condition"].tolist() == ["main_SVO", "main_OSV", "relative_SVO", "relative_OSV", "main_SVO"]
    with pytest.raises(InputError, match=r"--factor \(among clause, order\)"):
        read_stimuli(table)
    with pytest.raises(InputError, match="no column 'voice'"):
        read_stimuli(table, factors=["voice"])
    with pytest.raises(InputError, match="line 5: the 'order' cell is empty"):
        read_stimuli(table.replace("svo", ""), factors=["clause", "order"])


def test_table_without_conditions_gets_default_condition():
    stimuli = read_stimuli(build_table((1, "go on"), (2, "go in"), columns="item text"))
    assert stimuli.table["condition"].tolist() == ["all", "all"]
    assert stimuli.scored == [range(2), range(2)]


def test_letter_case_distinguishes_conditions_only_within_an_item():
    def read_conditions(*names):
        rows = [(number // 2, name, "go on") for number, name in enumerate(names)]
        return read_stimuli(build_table(*rows)).table["condition"].tolist()

    assert read_conditions("AB", "Ab", "Ab", "AB") == ["AB", "Ab", "Ab", "AB"]
    assert read_conditions("High", "Rare", "high", "rare") == ["high", "Rare", "high", "Rare"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("has", (2,)),
        ("has kicked", (2, 4)),
        ("has ... the", (2, 5)),
        ("the cow … Kicked", (0, 1, 4)),
        ("3, 5-6", (2, 4, 5)),
        ("", ()),
    ],
)
def test_structure_may_be_discontinuous(cell, expected):
    table = build_table((1, "a", "The cow has not kicked the horse."))
    assert read_stimuli(table.assign(Structure=cell)).structure == [expected]
    assert read_stimuli(table.assign(structure="perfect", structure_words=cell)).structure == [expected]
    assert read_stimuli(table).structure is None


@pytest.mark.parametrize(("cell", "message"), [("the", "more than one way"), ("passive", "not in"), ("9", "1 to 5")])
def test_ambiguous_structure_is_rejected_on_access(cell, message):
    table = build_table((1, "a", "the cow kicked the horse")).assign(structure=cell)
    stimuli = read_stimuli(table)
    with pytest.raises(InputError, match=f"line 1.*{message}"):
        _ = stimuli.structure
    assert read_stimuli(table, factors=["structure"]).structure is None


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=30), st.data())
def test_structure_words_round_trip_or_are_ambiguous(words, data):
    positions = tuple(sorted(data.draw(st.sets(st.integers(0, len(words) - 1), min_size=1))))
    assert parse_structure_positions("", " ".join(str(position + 1) for position in positions), words) == positions
    try:
        actual = parse_structure_positions("", " ... ".join(words[position] for position in positions), words)
    except InputError as error:
        actual = positions if "more than one way" in str(error) else None
    assert actual == positions
