"""Writing the report of a run of any kind."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from memling.files.paths import PathArg
from memling.reporting.page import Report
from memling.runs.arguments import check_argument_types
from memling.runs.run import Run
lazy from memling.ablation.report import REPORT as ABLATE_REPORT
lazy from memling.babylm.report import REPORT as SUBMIT_REPORT
lazy from memling.evaluate.checkpoints.report import REPORT as CHECKPOINTS_REPORT
lazy from memling.evaluate.report import REPORT as EVALUATE_REPORT
lazy from memling.lexicon.evaluation.report import CHOICE_REPORT, PRODUCTION_REPORT, SEGMENTATION_REPORT
lazy from memling.lexicon.report import REPORT as LEXICON_REPORT
lazy from memling.pretrain.report import REPORT as PRETRAIN_REPORT
lazy from memling.recall.report import REPORT as RECALL_REPORT
lazy from memling.responses.report import REPORT as RESPONSES_REPORT
lazy from memling.workflows.compare.report import REPORT as COMPARE_REPORT
lazy from memling.workflows.demo.report import REPORT as DEMO_REPORT

# Each report is behind a function, so that only the domain of the run's kind is imported.
REPORTS: dict[str, Callable[[], Report[Any]]] = {
    "lexicon": lambda: LEXICON_REPORT,
    "segmentation": lambda: SEGMENTATION_REPORT,
    "choice": lambda: CHOICE_REPORT,
    "production": lambda: PRODUCTION_REPORT,
    "pretrain": lambda: PRETRAIN_REPORT,
    "ablate": lambda: ABLATE_REPORT,
    "evaluate": lambda: EVALUATE_REPORT,
    "checkpoints": lambda: CHECKPOINTS_REPORT,
    "submit": lambda: SUBMIT_REPORT,
    "compare": lambda: COMPARE_REPORT,
    "recall": lambda: RECALL_REPORT,
    "responses": lambda: RESPONSES_REPORT,
    "demo": lambda: DEMO_REPORT,
}


@check_argument_types
def write_report(folder: PathArg) -> Path:
    """Write a finished run's `report.html` and `figures/` from its directory alone, and return the page's path."""
    return REPORTS[Run.load(folder).kind]().write(folder)
