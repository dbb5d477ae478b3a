"""A file in a run directory that the user has edited is never overwritten."""

import pandas as pd
import pytest
from openpyxl import load_workbook

import memling
from memling.files.outputs import CHECKSUMS, remove_output, write_output_text


@pytest.fixture
def run_directory(write):
    return write("run/manifest.json", "{}").parent


def read_visible_files(directory):
    return {path.relative_to(directory).as_posix(): path.read_text() for path in directory.rglob("[!.m]*.*")}


@pytest.mark.parametrize("has_checksums", [True, False])
def test_added_sheet_survives_repeating_the_command(has_checksums, command, write, tmp_path):
    arguments = (
        "recall",
        "code",
        write("responses.csv", "target,response\nthe dog,a dog\n"),
        "--out",
        tmp_path / "run",
    )
    command(*arguments)
    path = tmp_path / "run/study.xlsx"
    workbook = load_workbook(path)
    workbook.create_sheet("notes")["A1"] = "checked"
    workbook.save(path)
    if not has_checksums:
        (tmp_path / "run" / CHECKSUMS).unlink()
    assert "study.new.xlsx" in command(*arguments).err
    assert load_workbook(path)["notes"]["A1"].value == "checked"
    assert "about" in load_workbook(tmp_path / "run/study.new.xlsx")


def test_edited_report_and_figures_survive_a_new_report(corpus, tmp_path):
    run = memling.trace_lexicon(corpus, tmp_path / "run", "the")
    paths = [run.path / "report.html", run.path / "activations.csv", next(run.path.glob("figures/*.pdf"))]
    for path in paths:
        path.write_text("edited")
    memling.trace_lexicon(corpus, run.path, "dog")
    assert [path.read_text() for path in paths] == ["edited"] * 3
    assert set(pd.read_csv(run.path / "activations.new.csv")["percept"]) == {"the", "dog"}
    assert not list(run.path.glob("growth.new.*"))


def test_unedited_output_is_replaced_and_edited_sibling_is_preserved(run_directory):
    path = run_directory / "a.csv"
    for text in ("1", "2"):
        write_output_text(path, text)
    assert read_visible_files(run_directory) == {"a.csv": "2"}
    path.write_text("edit")
    for text in ("3", "4"):
        write_output_text(path, text)
    assert read_visible_files(run_directory) == {"a.csv": "edit", "a.new.csv": "4"}
    (run_directory / "a.new.csv").write_text("second edit")
    write_output_text(path, "5")
    assert read_visible_files(run_directory) == {"a.csv": "edit", "a.new.csv": "second edit", "a.new-2.csv": "5"}


def test_edited_parquet_and_unlogged_file_are_backed_up(run_directory):
    write_output_text(run_directory / "a.parquet", "1")
    for name in ("a.parquet", "b.csv"):
        (run_directory / name).write_text("edit")
        write_output_text(run_directory / name, "2")
    expected = {"a.parquet": "2", "b.csv": "2", "backup/a.parquet": "edit", "backup/b.csv": "edit"}
    assert read_visible_files(run_directory) == expected


def test_obsolete_output_is_deleted_only_if_unedited(run_directory):
    for name in ("a.csv", "b.csv"):
        write_output_text(run_directory / name, "1")
    (run_directory / "b.csv").write_text("edit")
    for name in ("a.csv", "b.csv", "absent.csv"):
        remove_output(run_directory, name)
    assert read_visible_files(run_directory) == {"backup/b.csv": "edit"}


def test_edited_lexicon_is_not_overwritten(corpus, tmp_path):
    path = tmp_path / "lexicon.json"
    lexicon = memling.learn_lexicon(corpus, path)
    memling.Lexicon(lexicon.activations | {"wug": 9.0}, lexicon.origin).save(path)
    with pytest.raises(memling.InputError, match="percepts differ"):
        memling.learn_lexicon(corpus, path)
    assert memling.Lexicon.load(path).activations["wug"] == 9


def test_generate_language_writes_nothing_if_any_path_exists(write):
    directory = write("language/items.csv", "edit").parent
    with pytest.raises(memling.InputError, match=r"items\.csv exists"):
        memling.generate_language(["pa bi", "ti bu", "go la"], directory)
    assert read_visible_files(directory) == {"items.csv": "edit"}
