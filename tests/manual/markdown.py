"""Parse the manual's fenced blocks, and compare a shown output with an actual one.

| info string | content |
| --- | --- |
| `sh`, `python` | code to run |
| `text` | the standard output of the command or Python block before it |
| `LANGUAGE file=PATH` | an input file |
| `csv output=PATH` | some columns of a file that a command wrote |
"""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
MANUAL_PATHS = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXTERNAL_PROGRAMS = ("pip ", "make ", "hf ", "for c in ")
NUMBER = r"[-+]?\d*\.?\d+(?:e-?\d+)?"
THOUSANDS_SEPARATOR = r"(?<=\d),(?=\d{3})"
ELLIPSIS = "..."


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    input_path: str | None
    output_path: str | None


def read_blocks(path):
    fence = r"^```(\w+)(?: file=(\S+))?(?: output=(\S+))?\n(.*?)^```"
    matches = re.finditer(fence, path.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [Block(match[1], match[4], match[2], match[3]) for match in matches]


def split_commands(block):
    """Return the command lines of an `sh` block, except those of `EXTERNAL_PROGRAMS`."""
    lines = re.sub(r"\s*\\\n\s*", " ", block.text).splitlines()
    return [re.sub(r"\s+#.*", "", line) for line in lines if not line.startswith(EXTERNAL_PROGRAMS)]


def parse_command(command):
    """Return the arguments after `memling`, and the path to which the output is redirected, or None."""
    command, _, redirect_path = command.partition(" > ")
    words = shlex.split(command)
    assert words[0] in ("memling", "torchrun"), f"Unknown program in {command!r}"
    return words[words.index("memling") + 1 :], redirect_path or None


def matches_output(shown, actual, *, compare_numbers=True):
    """Return whether `actual` equals `shown`, except for whitespace, the text that `...` stands for, and rounding."""
    is_csv = re.match(r"\w+,[a-z]", shown)
    if not is_csv:
        shown, actual = (re.sub(THOUSANDS_SEPARATOR, "", text) for text in (shown, actual))
    pattern, shown_numbers = "", []
    for index, part in enumerate(re.split(rf"(\.\.\.|{NUMBER})", shown.strip())):
        if index % 2 == 0:
            pattern += r"\s*".join(re.escape(word) for word in re.split(r"\s+", part))
        elif part == ELLIPSIS:
            pattern += ".*?"
        else:
            pattern += f"((?>{NUMBER}))"
            shown_numbers.append(part)
    match = re.fullmatch(pattern, actual.strip(), re.DOTALL)
    return match is not None and (
        not compare_numbers or all(map(_is_within_rounding, match.groups(), shown_numbers, strict=True))
    )


def _is_within_rounding(actual, shown):
    decimal_count = len(shown.partition(".")[2])
    return abs(float(actual) - float(shown)) <= 0.5 * 10**-decimal_count + 1e-9
