import sys

import pandas as pd
import pytest

import memling
from memling.evaluate.tasks import TaskFormat
from tests.conftest import MICRO

SOURCE = """
from memling.evaluate.tasks import TaskFormat


class ThreeChoices(TaskFormat):
    title = "Three choices"
    description = "The right sentence must beat both foils."
    columns = ("right", "foil_1", "foil_2")
    chance = 100 / 3
    table = "choices"

    def score(self, items, scorer):
        scores = scorer.score(items, self.columns)
        return items.assign(correct=scores.credit(right=0), unknown_tokens=scores.unknown_tokens.sum(axis=1))
"""
ROWS = "right,foil_1,foil_2\nthe dog plays.,dog dog the qq,plays zz the the\nzzz qqq xx,the cat plays.,no\nno,no,no\n"
NAME = "my_formats:ThreeChoices"


@pytest.fixture
def tasks(write, tmp_path, monkeypatch):
    write("my_formats.py", SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    write("mine/pairs.csv", "good,bad\nthe dog plays.,the dog play.\n")
    yield write("choice/three.csv", ROWS).parent
    sys.modules.pop("my_formats", None)


def test_custom_format_works_in_scores_report_and_compare(trained, strong, tasks, tmp_path, command):
    both = [tasks, tmp_path / "mine"]
    printed = command("evaluate", trained.path, *both, "--set", f"task_formats={NAME}", "--out", tmp_path / "a").out
    assert "Three choices, choice: 44.4% right" in printed and "3 items, 1 tie). Chance is 33.3%." in printed
    second = memling.evaluate_model(strong, both, tmp_path / "b", task_formats=[sys.modules["my_formats"].ThreeChoices])
    assert second.manifest["tasks"]["choice/three"]["format"] == NAME
    assert second.table("choices")["correct"].tolist() == pytest.approx([1, 0, 1 / 3])

    (tmp_path / "my_formats.py").unlink()
    del sys.modules["my_formats"]
    assert "must beat both foils" in memling.write_report(tmp_path / "a").read_text(encoding="utf-8")
    assert memling.compare([tmp_path / "a", second], tmp_path / "c").suites["suite"].tolist() == [
        "choice",
        "mine",
        "all",
    ]


def test_a_format_gives_an_ablation_its_chance_level(corpus, tasks, tmp_path):
    settings = MICRO | {"conditions": ["plain", "curriculum"], "seeds": 1, "steps": 4, "task_formats": NAME}
    run = memling.ablate(corpus, tasks, tmp_path / "run", **settings)
    assert run.table("means").query("suite == 'choice'")["chance"].tolist() == pytest.approx([100 / 3] * 2)


def test_a_run_does_not_resume_with_other_code(trained, tasks, write, tmp_path):
    memling.evaluate_model(trained, tasks, tmp_path / "run", task_formats=NAME)
    write("my_formats.py", SOURCE.replace("right=0", "right=1 + 0"))
    del sys.modules["my_formats"]
    with pytest.raises(memling.InputError, match="other inputs"):
        memling.evaluate_model(trained, tasks, tmp_path / "run", task_formats=NAME)


class NoOutcomeFormat(TaskFormat):
    columns = ("text",)

    def score(self, items, scorer):
        return items


class UnknownMetricFormat(NoOutcomeFormat):
    metric = "acuracy"


@pytest.mark.parametrize(
    ("task_format", "message"),
    [
        (dict, "subclass of TaskFormat"),
        (NoOutcomeFormat, "column 'correct'"),
        (UnknownMetricFormat, "Did you mean 'accuracy'"),
    ],
)
def test_invalid_format_is_rejected_with_its_cause(trained, tmp_path, task_format, message):
    with pytest.raises(memling.InputError, match=message):
        memling.evaluate_model(trained, pd.DataFrame({"text": ["a"]}), tmp_path / "run", task_formats=task_format)
