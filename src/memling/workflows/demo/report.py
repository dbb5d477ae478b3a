"""The report of `demo`. The rest of its page consists of the reports of its `parts`."""

from memling.evaluate.report import REPORT as EVALUATE_REPORT
from memling.pretrain.report import REPORT as PRETRAIN_REPORT
from memling.recall.report import REPORT as RECALL_REPORT
from memling.reporting.page import Report, Section
from memling.reporting.templates import render_paragraphs, render_text
from memling.responses.report import REPORT as RESPONSES_REPORT
from memling.workflows.demo.manifest import DemoRun

TEMPLATE = "workflows/demo/report.jinja"
EXAMPLE_COMMANDS = """\
memling recall code study.csv --out runs/study
memling pretrain babylm/ --preset tiny --out runs/tiny
memling evaluate runs/tiny filter-data/blimp_filtered --out runs/tiny-scores
memling recall run childes/ --preset quick --out runs/recall"""


def format_findings(run: DemoRun) -> list[str]:
    return render_paragraphs(TEMPLATE, "findings")


def build_sections(run: DemoRun) -> list[Section]:
    return [Section("On real data", render_text(TEMPLATE, "commands_caption"), code=EXAMPLE_COMMANDS)]


def format_methods(run: DemoRun) -> str:
    return render_text(TEMPLATE, "methods", settings=run.manifest["settings"])


REPORT = Report(
    DemoRun,
    "memling demo",
    format_findings,
    build_sections,
    format_methods,
    part_reports=[RESPONSES_REPORT, PRETRAIN_REPORT, EVALUATE_REPORT, RECALL_REPORT],
)
