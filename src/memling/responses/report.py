"""The report of `recall code`."""

from functools import cached_property
from typing import Any

from memling.corpus.settings import CorpusSettings
from memling.reporting.formatting import format_count, format_mean
from memling.reporting.page import Report, Section
from memling.reporting.templates import render_text
from memling.responses.error_report import build_error_sections
from memling.responses.fit.report import build_fit_sections, format_fit_findings, format_fit_methods
from memling.responses.manifest import StudyRun
from memling.responses.prediction_report import (
    build_prediction_sections,
    format_prediction_findings,
    format_prediction_methods,
)
from memling.responses.study.report.findings import format_study_findings, format_study_methods
from memling.responses.study.report.review import write_review
from memling.responses.study.report.sections import build_study_sections
from memling.responses.study.report.view import Study
from memling.responses.study.report.workbook import write_workbook
from memling.responses.text.language import LANGUAGE_NAMES

TEMPLATE = "responses/report.jinja"
CORPUS_ONLY_SETTINGS = CorpusSettings.model_fields.keys() - {"encoding", "language"}


class ReportedStudyRun(StudyRun):
    """A run that reads the tables of its study once for all the parts of its report."""

    @cached_property
    def study(self) -> Study | None:
        """None for a run of format 1, which has only the coding by position and by alignment."""
        return Study.from_run(self) if "means" in self.tables else None


def format_findings(run: ReportedStudyRun) -> list[str]:
    paragraphs = format_study_findings(run.study) if run.study else [_describe_error_rates(run)]
    if run.manifest["missing"]:
        paragraphs[0] += f" Missing responses ({run.manifest['missing']:,}) were left out."
    if run.manifest.get("excluded"):
        paragraphs[0] += f" Excluded cells ({run.manifest['excluded']:,}) are listed in unscored.csv."
    paragraphs += format_fit_findings(run)
    pools = run.table("pools")
    models = pools[pools["pool"] == "matched"]
    if len(models):
        error = (models["error"] * models["trials"]).sum() / models["trials"].sum()
        paragraphs.append(
            f"The nearest tests of the models ({models['tests'].iloc[0]}) have {error:.1f}% error on the scored "
            f"words, against {run.table('trials')['error'].mean():.1%} in all the responses together."
        )
    return paragraphs + format_prediction_findings(run)


def build_sections(run: ReportedStudyRun) -> list[Section]:
    sections = [_build_scoring_section(run, run.study), *build_study_sections(run.study)] if run.study else []
    matching = "Any models are matched to the responses' error rate on the same targets"
    return [
        *sections,
        *build_fit_sections(run),
        *build_prediction_sections(run),
        *build_error_sections(run, False, matching),
    ]


def format_methods(run: ReportedStudyRun) -> str:
    text = render_text(TEMPLATE, "describe_coding", manifest=run.manifest)
    if run.study:
        scoring = render_text(TEMPLATE, "describe_scoring_rules", manifest=run.manifest)
        text += f" {scoring} {format_study_methods(run.study)}{format_fit_methods(run)}"
    return text + format_prediction_methods(run)


def write_extras(run: ReportedStudyRun) -> None:
    if run.study:
        write_review(run.study, run.table("words"), run.path / "review.html")
        write_workbook(run.study, [*format_findings(run), format_methods(run)], run.path / "study.xlsx")


def select_settings(run: StudyRun) -> dict[str, Any]:
    has_corpus = any(file["role"] == "corpus" for file in run.manifest["inputs"])
    return {
        key: value for key, value in run.manifest["settings"].items() if has_corpus or key not in CORPUS_ONLY_SETTINGS
    }


def _describe_error_rates(run: StudyRun) -> str:
    trials = run.table("trials")
    return (
        f"Of {format_count(len(trials), 'response')}, {trials['error'].mean():.1%} have an error on the scored words "
        f"by position, and {trials['aligned_error'].mean():.1%} by alignment. The mean over targets by position is "
        f"{format_mean(trials.groupby('target')['error'].mean(), '.1%')}."
    )


def _build_scoring_section(run: StudyRun, study: Study) -> Section:
    removals = [
        format_count(count, column.replace("_", " ").removesuffix("s"))
        for column, count in run.manifest["set_aside"].items()
        if count and column != "unintelligible"
    ]
    text = render_text(
        TEMPLATE,
        "describe_scoring",
        removals=removals,
        trials=study.tables["trials"],
        language=run.manifest["language"],
        language_names=LANGUAGE_NAMES,
    )
    return Section("The scoring", text)


REPORT = Report(
    ReportedStudyRun, "Coded responses", format_findings, build_sections, format_methods, write_extras, select_settings
)
