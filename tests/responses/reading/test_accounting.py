"""The invariants `conservation` and `order`, over generated studies in every layout."""

import tempfile
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import memling
from memling import InputError
from memling.responses.reading.responses import read_responses
from memling.responses.settings import ResponseSettings
from memling.stimuli.items import read_stimuli
from tests.responses.helpers import write_workbook

TARGETS = {"s1": "the cow ran to the farm", "s2": "a dog sat on a mat", "s3": "she has kicked his ball"}
STIMULI = pd.DataFrame({"item": list(TARGETS), "text": list(TARGETS.values())})
PARTICIPANTS = ("c1", "c2", "c3")
MISSING_CELLS = ("", "NA", "recording failed", "999")
OPTIONS = {"blank": "missing", "missing_marks": ["999"], "verbatim_marks": ["ok"], "exclude": ["participant=c3"]}
LAYOUTS = ("long", "sheets", "stimulus_columns", "target_columns", "participant_columns")
QUICK = settings(max_examples=6, deadline=None, derandomize=True, database=None)


@st.composite
def generate_studies(draw):
    """The cell of each participant and item. At least one is scored."""
    study = {}
    for participant in PARTICIPANTS:
        for item, target in TARGETS.items():
            cells = [target, target.partition(" ")[2], f"um {target} now", "NR", "ok", *MISSING_CELLS]
            study[participant, item] = draw(st.sampled_from(cells))
    return study | {("c1", "s1"): "the cow ran"}


def build_sheets(study, layout):
    """The rows of each sheet, with the header first, and the options that the layout needs."""
    if layout == "long":
        rows = [[participant, TARGETS[item], cell] for (participant, item), cell in study.items()]
        return {"all": [["participant", "target", "response"], *rows]}, {}
    if layout == "sheets":
        rows = {name: [[target, study[name, item]] for item, target in TARGETS.items()] for name in PARTICIPANTS}
        return {name: [["target", "response"], *rows[name]] for name in PARTICIPANTS}, {}
    if layout == "participant_columns":
        rows = [[target, *(study[name, item] for name in PARTICIPANTS)] for item, target in TARGETS.items()]
        return {"all": [["target", *PARTICIPANTS], ["Group", "DLD", "TD", "TD"], *rows]}, {"wide": "participants"}
    rows = [[name, *(study[name, item] for item in TARGETS)] for name in PARTICIPANTS]
    if layout == "stimulus_columns":
        return {"all": [["participant", *TARGETS], *rows]}, {"stimuli": STIMULI}
    return {"all": [["participant", *TARGETS.values()], *rows]}, {"wide": "items"}


def read_sheets(sheets, stimuli=None, **options):
    with tempfile.TemporaryDirectory() as directory:
        path = write_workbook(Path(directory) / "study.xlsx", sheets)
        return read_responses(
            path, ResponseSettings(**OPTIONS, **options), None if stimuli is None else read_stimuli(stimuli)
        )


def assert_cells_accounted_for(responses, study):
    included = {(name, TARGETS[item], cell) for (name, item), cell in study.items() if name != "c3"}
    scored = {cell for cell in included if cell[2] not in MISSING_CELLS}
    actual = responses.targeted.trials[["participant", "target", "response"]].to_numpy()
    assert Counter(map(tuple, actual)) == Counter(scored)
    assert responses.count_unscored("missing") == len(included - scored)
    assert responses.count_unscored("excluded") == len(TARGETS)


@pytest.mark.parametrize("layout", LAYOUTS)
@QUICK
@given(study=generate_studies())
def test_every_cell_is_scored_missing_or_excluded(layout, study):
    sheets, options = build_sheets(study, layout)
    responses = read_sheets(sheets, **options)
    assert_cells_accounted_for(responses, study)
    assert not responses.unscored.duplicated(["sheet", "row", "column"]).any()
    for sheet, row, column, cell in responses.unscored[["sheet", "row", "column", "cell"]].to_numpy():
        assert sheets[sheet][row - 1][sheets[sheet][0].index(column)] == cell


@pytest.mark.parametrize("layout", LAYOUTS)
@QUICK
@given(study=generate_studies(), data=st.data())
def test_order_of_rows_columns_and_sheets_changes_nothing_or_is_refused(layout, study, data):
    sheets, options = build_sheets(study, layout)
    permuted, has_moved_key = {}, False
    for title in data.draw(st.permutations(list(sheets))):
        header, *rows = sheets[title]
        columns = data.draw(st.permutations(range(len(header))))
        has_moved_key |= columns[0] != 0
        permuted[title] = [[row[index] for index in columns] for row in [header, *data.draw(st.permutations(rows))]]
    try:
        actual = read_sheets(permuted, **options)
    except InputError:
        # Only `wide` gives a meaning to the position of a column.
        assert "wide" in options
        assert has_moved_key
        return
    assert_cells_accounted_for(actual, study)


@pytest.mark.usefixtures("without_report")
def test_run_lists_the_unscored_cells(write, tmp_path):
    content = "child,target,response\na,a dog ran,dog ran\na,a cat sat,NA\n\nb,a dog ran,a dog\nb,Total,1\n"
    memling.code_responses(write("r.csv", content), tmp_path / "run", exclude=["participant=b"])
    run = memling.Run.load(tmp_path / "run")
    assert run.table("unscored")[["row", "status", "reason", "cell"]].to_numpy().tolist() == [
        [3, "missing", "marked as missing", "NA"],
        [5, "excluded", "--exclude participant=b", "a dog"],
        [6, "excluded", "--exclude participant=b", "1"],
    ]
    assert (len(run.table("trials")), run.manifest["missing"], run.manifest["excluded"]) == (1, 1, 2)
