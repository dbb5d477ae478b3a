"""Run a page of the manual from top to bottom, and compare its outputs."""

import re
from collections.abc import Callable
from contextlib import chdir, nullcontext, redirect_stdout
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path

import pandas as pd
import pytest

from memling.cli import main
from tests.manual.markdown import ELLIPSIS, ROOT, matches_output, parse_command, read_blocks, split_commands

AFTER_FIRST_LINE = r"\n[\s\S]*"


@dataclass(frozen=True, eq=False)
class Page:
    """A page, and every way in which its test departs from it. Each key is a substring of the page's code."""

    path: str
    requires: tuple[Page, ...] = ()
    """Pages whose files and runs this page reads."""
    shrink: dict[str, str] = field(default_factory=dict)
    """Replacements that make code fast enough for CI."""
    skip: dict[str, str] = field(default_factory=dict)
    """Commands that are only validated, by test_structure.py, each with the reason."""
    data_dependent: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Code or output paths whose shown output came from a real corpus. Any number matches, and so does any text in
    place of these regular expressions. All other outputs must match exactly."""
    context: Callable = nullcontext

    def __str__(self):
        return Path(self.path).stem


class PageRunner:
    """Runs pages in one directory, as a reader would. A repeated command is run once."""

    def __init__(self, directory):
        self.directory = directory
        self.mismatches = {}
        self.outputs = {}

    def run_page(self, page):
        """Run `page` after the pages that it requires, and return a description of its mismatches, or ''."""
        if page not in self.mismatches:
            for required_page in page.requires:
                self.run_page(required_page)
            with chdir(self.directory), page.context():
                self.mismatches[page] = "\n\n".join(self._run_blocks(page))
        return self.mismatches[page]

    def _run_blocks(self, page):
        """Yield a message for each output that differs from the page."""
        code = output = ""
        for block in read_blocks(ROOT / page.path):
            if block.input_path:
                Path(block.input_path).write_text(block.text, encoding="utf-8")
            elif block.language == "sh":
                for code in split_commands(block):
                    is_skipped = any(key in code for key in page.skip)
                    output = "" if is_skipped else self._run_command(_shrink_code(code, page))
            elif block.language == "python":
                code = block.text
                output = _run_python(_shrink_code(code, page))
            elif block.output_path:
                columns = block.text.splitlines()[0].split(",")
                table = pd.read_csv(block.output_path, dtype=str, keep_default_na=False)
                yield from _compare_output(page, block.output_path, block.text, table[columns].to_csv(index=False))
            elif block.language == "text":
                yield from _compare_output(page, code, block.text, output)

    def _run_command(self, command):
        if command not in self.outputs:
            arguments, redirect_path = parse_command(command)
            with redirect_stdout(StringIO()) as stream, pytest.raises(SystemExit) as exit_info:
                main(arguments)
            assert exit_info.value.code == 0 and stream.getvalue(), command
            if redirect_path:
                Path(redirect_path).write_text(stream.getvalue(), encoding="utf-8")
            self.outputs[command] = stream.getvalue()
        return self.outputs[command]


def _run_python(code):
    with redirect_stdout(StringIO()) as stream:
        exec(code, {})
    return stream.getvalue()


def _shrink_code(code, page):
    for original, replacement in page.shrink.items():
        code = code.replace(original, replacement)
    return code


def _compare_output(page, source, shown, actual):
    keys = [key for key in page.data_dependent if key in source]
    expected = shown
    for key in keys:
        for pattern in page.data_dependent[key]:
            expected = re.sub(pattern, ELLIPSIS, expected)
    if not matches_output(expected, actual, compare_numbers=not keys):
        yield f"{page.path}: {source}\n--- expected\n{expected}\n--- actual\n{actual[:3000]}"
