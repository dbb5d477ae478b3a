"""Checks of every page that run no job: links, source paths, options and settings."""

import re
import runpy
from pathlib import Path

import pytest
import typer

import memling
from memling.cli import app
from memling.runs.settings import parse_assignments
from tests.manual import test_language_model_pages, test_recall_pages
from tests.manual.markdown import MANUAL_PATHS, ROOT, matches_output, parse_command, read_blocks, split_commands

PAGES = [*test_recall_pages.PAGES, *test_language_model_pages.PAGES]
VALIDATED_ONLY = {"docs/methods/results.md": "Its commands take hours, on corpora that are not distributed."}
SETTINGS_SCRIPT = runpy.run_path(str(ROOT / "docs/make_settings.py"))
SHARED_SETTINGS = {"lexicon trace": "lexicon learn", "submit": "evaluate"}
"""Commands that take the settings of another. Any other command without its own takes those of `corpus`."""

each_path = pytest.mark.parametrize("path", MANUAL_PATHS, ids=lambda path: path.relative_to(ROOT).as_posix())


def find_links(path):
    """Return the path and the anchor of each relative link."""
    links = re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", path.read_text(encoding="utf-8"))
    return [((path.parent / (target or path.name)).resolve(), anchor) for target, anchor in links]


def validate_command(command):
    """Parse the options of `command` and resolve its settings, without running it."""
    arguments, _ = parse_command(command)
    cli_command, names = typer.main.get_command(app), []
    while hasattr(cli_command, "commands"):
        names.append(arguments.pop(0))
        cli_command = cli_command.commands[names[-1]]
    name = " ".join(names)
    values = cli_command.make_context(name, arguments).params
    options = {parameter.opts[0]: values.get(parameter.name) for parameter in cli_command.params}
    settings_by_command = SETTINGS_SCRIPT["COMMANDS"]
    settings_class = settings_by_command.get(SHARED_SETTINGS.get(name, name), settings_by_command["corpus"])[0]
    overrides = {key: value for key, value in values.items() if value and key in settings_class.model_fields}
    overrides |= parse_assignments(options.get("--set") or [])
    settings_class.resolve(options.get("--preset"), options.get("--config"), overrides)


def test_settings_page_is_current():
    assert SETTINGS_SCRIPT["render_page"]() == (ROOT / "docs/reference/settings.md").read_text(encoding="utf-8")


def test_every_public_name_is_documented():
    text = (ROOT / "docs/reference/python.md").read_text(encoding="utf-8")
    assert [name for name in memling.__all__ if name not in text] == []


def test_index_lists_every_page():
    index_path = ROOT / "docs/README.md"
    assert {target for target, _ in find_links(index_path)} == set(MANUAL_PATHS) - {index_path, ROOT / "README.md"}


@each_path
def test_links_resolve(path):
    for target, anchor in find_links(path):
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_path
def test_source_paths_exist(path):
    names = re.findall(r"[` (]((?:[\w.]+/)+\w+\.py)\b", path.read_text(encoding="utf-8"))
    assert [name for name in names if not any((base / name).exists() for base in (ROOT, ROOT / "src/memling"))] == []


@each_path
def test_commands_have_valid_options_and_settings(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = read_blocks(path)
    assert 2 * len(blocks) == path.read_text(encoding="utf-8").count("```")
    for block in blocks:
        assert block.language == "sh" or not re.search("^memling ", block.text, re.MULTILINE)
        if block.input_path:
            Path(block.input_path).write_text(block.text, encoding="utf-8")
    for block in blocks:
        if block.language == "sh":
            for command in split_commands(block):
                validate_command(command)


@pytest.mark.parametrize(
    ("options", "message"),
    [("--preset tinny", "tinny"), ("--set stepz=4", "stepz"), ("--set steps=-1", "steps"), ("--quick", "quick")],
)
def test_validation_rejects_a_wrong_command(options, message):
    with pytest.raises(Exception, match=message):
        validate_command(f"memling pretrain babylm/ {options}")


def test_every_page_with_code_is_run():
    paths = [path for path in MANUAL_PATHS if {"sh", "python"} & {block.language for block in read_blocks(path)}]
    assert set(paths) == {ROOT / name for name in [*(page.path for page in PAGES), *VALIDATED_ONLY]}


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_exceptions_of_a_page_refer_to_its_code(page):
    blocks = read_blocks(ROOT / page.path)
    code = "\n".join(block.output_path or block.text for block in blocks if block.language != "text")
    assert [key for key in (*page.shrink, *page.skip, *page.data_dependent) if key not in code] == []


@pytest.mark.parametrize(
    ("shown", "compare_numbers", "expected"),
    [
        ("mean 0.67 in\n  1,200 trials", True, True),
        ("mean ... trials", True, True),
        ("mean 0.66 in 1,200 trials", True, False),
        ("mean 0.66 in 12 trials", False, True),
        ("median 0.67 in 1,200 trials", False, False),
        ("mean 0.67", True, False),
    ],
)
def test_output_comparison(shown, compare_numbers, expected):
    assert matches_output(shown, "mean 0.6667 in 1,200 trials\n", compare_numbers=compare_numbers) == expected
