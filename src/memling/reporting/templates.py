"""Rendering a report's prose from the Jinja template beside its `report.py`."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from memling.reporting.formatting import format_count, format_input_names, format_interval, format_list, format_mean


def render_paragraphs(template_path: str, macro_name: str, /, **arguments: Any) -> list[str]:
    """Call a macro of a template, such as "recall/report.jinja", and return the paragraphs of its output.

    A blank line ends a paragraph, and any other line break with its indentation is one space. The result is plain
    text, which the page escapes.
    """
    macro = getattr(_create_environment().get_template(template_path).module, macro_name)
    lines = [line.strip() for line in macro(**arguments).split("\n")]
    paragraphs = "\n".join(lines).split("\n\n")
    return [paragraph.strip().replace("\n", " ") for paragraph in paragraphs if paragraph.strip()]


def render_text(template_path: str, macro_name: str, /, **arguments: Any) -> str:
    """Like `render_paragraphs`, joined into one paragraph."""
    return " ".join(render_paragraphs(template_path, macro_name, **arguments))


@cache
def _create_environment() -> Environment:
    loader = PackageLoader("memling", ".")
    environment = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    # `{{ share | spec(".1%") }}` applies a Python format specification.
    environment.filters["spec"] = format
    for function in (format_count, format_input_names, format_interval, format_list, format_mean):
        environment.globals[function.__name__] = function
    return environment
