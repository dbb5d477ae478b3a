"""Writing a run's `report.html`. Every value that comes from a run is escaped."""

import json
import math
import re
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from matplotlib.figure import Figure

from memling.errors import InputError
from memling.files.outputs import write_output_atomically, write_output_text
from memling.files.paths import PathArg
from memling.files.writing import write_json
from memling.reporting.figures import render_figure
from memling.reporting.formatting import format_heading
from memling.reporting.references import find_cited_references
from memling.runs.run import SUMMARY_FILE, Run, Summary


@dataclass
class Section:
    title: str
    text: str
    figure: Figure | None = None
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """The keys are captions, which may be empty."""
    percepts: dict[str, list[str]] = field(default_factory=dict)
    code: str = ""
    """Commands to show as they are typed."""
    digits: int = 1
    """Decimal places in the tables."""
    pdf: str = ""
    """The figure's path within the run directory, which `Report.write` sets."""

    @property
    def image(self) -> str:
        """The figure as a data URL."""
        if self.figure is None:
            return ""
        return "data:image/svg+xml;base64," + b64encode(render_figure(self.figure, "svg")).decode()


class PagePart(NamedTuple):
    """What the page shows of one run: the main run, or one of its `parts`."""

    run: Run
    title: str
    sections: list[Section]
    methods: str
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class Report[AnyRun: Run]:
    """The report of one kind of run. Its functions read nothing but the run directory."""

    run_class: type[AnyRun]
    title: str
    format_findings: Callable[[AnyRun], list[str]]
    """Returns the sentences that open the page, which the command also prints."""
    build_sections: Callable[[AnyRun], list[Section]]
    format_methods: Callable[[AnyRun], str]
    """Returns a paragraph for a paper. The works that it may cite are in references.py."""
    write_extras: Callable[[AnyRun], None] | None = None
    """Writes further files beside the page."""
    select_settings: Callable[[AnyRun], Mapping[str, Any]] = lambda run: run.manifest["settings"]
    """Returns the settings that had an effect on the run."""
    part_reports: Sequence[Report[Any]] = ()
    """The reports for the kinds of run that the manifest's `parts` can name."""

    def write(self, run_directory: PathArg) -> Path:
        """Write `report.html`, `figures/` and the summary of a finished run, and return the page's path."""
        run = self.run_class.load(run_directory)
        if not run.finished:
            raise InputError(f"{run.path} is not finished. Repeat the command that started it, to resume it.")
        runs = self._load_with_parts(run)
        parts = [report.build_part(part) for report, part in runs]
        findings = [sentence for report, part in runs for sentence in report.format_findings(part)]

        _save_figures(run.path, [section for part in parts for section in part.sections])
        if self.write_extras:
            self.write_extras(run)
        references = find_cited_references(" ".join(part.methods for part in parts))
        path = run.path / "report.html"
        write_output_text(path, _load_template().render(findings=findings, parts=parts, references=references))
        write_json(run.path / SUMMARY_FILE, Summary(title=self.title, findings=findings))
        return path

    def build_part(self, run: AnyRun) -> PagePart:
        methods = f"{self.format_methods(run)} The software was memling {run.manifest['versions']['memling']}."
        return PagePart(run, self.title, self.build_sections(run), methods, self.select_settings(run))

    def _load_with_parts(self, run: AnyRun) -> list[tuple[Report[Any], Run]]:
        reports = {report.run_class.KIND: report for report in self.part_reports}
        parts = [(reports[part.kind], reports[part.kind].run_class.load(part.path)) for part in run.parts]
        return [(self, run), *parts]


def _save_figures(run_directory: Path, sections: list[Section]) -> None:
    """Save each section's figure as a PDF, under a name made from its title, and set `section.pdf`."""
    name_counts: Counter[str] = Counter()
    for section in sections:
        if section.figure is None:
            continue
        name = "-".join(re.findall("[a-z0-9]+", section.title.lower()))[-60:] or "figure"
        name_counts[name] += 1
        section.pdf = f"figures/{name}.pdf" if name_counts[name] == 1 else f"figures/{name}_{name_counts[name]}.pdf"
        with write_output_atomically(run_directory / section.pdf) as temporary_path:
            temporary_path.write_bytes(render_figure(section.figure, "pdf"))


def _load_template() -> Template:
    environment = Environment(
        loader=PackageLoader("memling.reporting", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["cell"] = _format_cell
    environment.filters["heading"] = format_heading
    environment.filters["setting"] = lambda value: json.dumps(value, ensure_ascii=False)
    environment.tests["numeric"] = pd.api.types.is_numeric_dtype
    return environment.get_template("page.html")


def _format_cell(value: Any, digits: int = 1) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return "" if math.isnan(value) else f"{value:.{digits}f}"
    return str(value)
