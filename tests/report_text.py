"""The prose of a run's report."""

from memling.workflows.report import REPORTS


def get_findings(run):
    reports = [(REPORTS[part.kind](), part) for part in (run, *run.parts)]
    return [text for report, part in reports for text in report.format_findings(report.run_class.load(part.path))]


def get_methods(run):
    report = REPORTS[run.kind]()
    return report.format_methods(report.run_class.load(run.path))
