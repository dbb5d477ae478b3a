"""The report, the review page and the workbook of a study."""

import json
import re

import openpyxl
import pytest

import memling
from memling.responses.study.report.findings import _describe_interaction, format_study_findings, format_study_methods
from memling.responses.study.report.view import Study
from tests.report_text import get_findings
from tests.responses.study.test_study import generate_responses

NOTES = ["=1+1", "#N/A", "007", "a\x07b"]
GROUP = "</script><b>$DLD$"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    table = generate_responses().replace({"group": {"DLD": GROUP}}).assign(note=NOTES * 36)
    out = tmp_path_factory.mktemp("study") / "run"
    memling.code_responses(table, out, columns={"rater": "mark"})
    return memling.Run.load(out)


def test_findings_report_the_mean_of_each_group(run):
    text = " ".join(get_findings(run))
    for mean in run.table("trials").groupby("group")["word_accuracy"].mean():
        assert f"{mean:.1%} (95% CI" in text
    page = (run.path / "report.html").read_text(encoding="utf-8")
    assert len(re.findall("<img", page)) == 6
    assert "Agreement with the rater" in page
    assert GROUP not in page


def test_review_data_reconstructs_every_response(run):
    page = (run.path / "review.html").read_text(encoding="utf-8")
    assert GROUP not in page
    data = json.loads(re.search('type="application/json">(.*?)</script>', page, re.DOTALL)[1])
    words = (data["words"][code] for code in data["wordCodes"])
    for length, trial in zip(data["lengths"], run.table("trials").itertuples(), strict=True):
        rows = [next(words) for _ in range(length)]
        assert " ".join(row[0] for row in rows) == trial.target
        assert (
            " ".join(f"{before} {said} {after}" for _, said, _, before, after in rows).split() == trial.response.split()
        )


def test_workbook_stores_strings_as_text(run):
    book = openpyxl.load_workbook(run.path / "study.xlsx")
    columns = {header.value: cells for header, *cells in book["trials"].columns}
    assert [cell.value for cell in columns["note"][:3]] == NOTES[:3]
    assert {cell.data_type for cell in columns["note"]} == {"s"}
    assert [cell.value for cell in columns["word_accuracy"]] == pytest.approx(
        run.table("trials")["word_accuracy"].tolist()
    )
    assert {"about", "participants", "means", "item_scores"} <= set(book.sheetnames)


def test_noun_replaces_participant_in_all_prose(run):
    study = Study(Study.from_run(run).tables, "word_accuracy", noun="run")
    assert "participant" not in " ".join([*format_study_findings(study), format_study_methods(study)])


@pytest.mark.parametrize(
    ("p", "p_log_odds", "significant", "expected"),
    [
        (0.01, 0.02, True, "was significant, F(1, 9.0) = 5.00, p = .010, and likewise in log odds"),
        (0.3, 0.4, False, "was not significant"),
        (0.01, 0.4, False, "is not established"),
        (0.01, 0.02, False, "but in the other direction"),
        (0.01, float("nan"), False, "a mean at an end of the scale"),
    ],
)
def test_an_interaction_is_claimed_only_as_far_as_both_scales_support_it(p, p_log_odds, significant, expected):
    test = {"f": 5, "df1": 1, "df2": 9}
    row = test | {f"{name}_log_odds": value for name, value in test.items()}
    assert expected in _describe_interaction(
        row | {"term": "a", "p": p, "p_log_odds": p_log_odds, "significant": significant}
    )
