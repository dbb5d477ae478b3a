"""The job that compares runs. Each type of comparison is one function from the runs to a named tuple of tables."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from memling.errors import InputError
from memling.evaluate.intervals import INTERVAL_METHOD
from memling.evaluate.manifest import EvaluationRun
from memling.evaluate.results import get_task_records
from memling.files.inputs import compute_fingerprint
from memling.files.paths import MANIFEST, PathArg, PathArgs, as_paths, count_shared_parts
from memling.runs.arguments import check_argument_types
from memling.runs.job import Job, run_job
from memling.runs.results import attach_run
from memling.runs.run import Run
from memling.runs.settings import Settings
from memling.workflows.compare.evaluations import EvaluationComparison, compare_evaluations
from memling.workflows.compare.learners import (
    LearnerComparison,
    SegmentationComparison,
    compare_learners,
    compare_segmentations,
    get_prediction_manifest,
)
from memling.workflows.compare.manifest import ComparisonManifest, ComparisonRun, ComparisonType
from memling.workflows.compare.trainings import PretrainingComparison, build_training_curves, compare_trainings
lazy from memling.workflows.compare.report import REPORT

AnyComparison = EvaluationComparison | PretrainingComparison | SegmentationComparison | LearnerComparison
COMPARISON_FUNCTIONS: dict[ComparisonType, Callable[[Mapping[str, Run]], AnyComparison]] = {
    "evaluate": compare_evaluations,
    "pretrain": compare_trainings,
    "segmentation": compare_segmentations,
    "learners": compare_learners,
}


@check_argument_types
def compare(runs: PathArgs, out: PathArg | None = None) -> AnyComparison:
    """Compare runs with the first, with paired intervals.

    Args:
        runs: Runs or their directories. They are all evaluations, or all pre-training runs, or all tests of learners:
            segmentation, choice, production, and runs to which `predict_errors` has added predictors.
        out: A run directory for the tables and a report.

    Returns:
        For evaluations, the tables `tasks`, `suites` and `published`. For pre-training, or for segmentation alone,
        the table `runs`. For other tests of learners, the tables `learners` and `scores`. The attribute `run` is the
        `Run` in `out`, or None.
    """
    paths = as_paths(runs)
    names = list(map(str, paths)) if out is None else _get_shareable_names(paths)
    job = ComparisonJob({name: _load_run(path) for name, path in zip(names, paths, strict=True)})
    return attach_run(job.comparison, None if out is None else run_job(job, out))


class ComparisonJob(Job[ComparisonRun]):
    """The constructor computes `comparison`, which also validates `runs`. `execute` stores its tables."""

    run_class = ComparisonRun
    settings = Settings()

    def __init__(self, runs: Mapping[str, Run]) -> None:
        self.runs = runs
        self.comparison_type = _get_comparison_type(runs)
        self.comparison = COMPARISON_FUNCTIONS[self.comparison_type](runs)
        self.inputs = [compute_fingerprint(name, run.path / MANIFEST) for name, run in runs.items()]

    def execute(self, run: ComparisonRun) -> None:
        run.write_tables(self.comparison._asdict())
        if self.comparison_type == "pretrain":
            run.write_table("curves", build_training_curves(self.runs))
        run.update_manifest(
            ComparisonManifest(
                runs=list(self.runs), compared=self.comparison_type, item_intervals=INTERVAL_METHOD, device="CPU"
            )
        )

    def write_report(self, run: ComparisonRun) -> None:
        REPORT.write(run)


def _get_shareable_names(paths: Sequence[Path]) -> list[str]:
    """Return each path as a name, without the common ancestor of the absolute paths, since a report may be shared."""
    shared_count = count_shared_parts(path.parent for path in paths if path.is_absolute())
    names = [str(Path(*path.parts[shared_count:]) if path.is_absolute() else path) for path in paths]
    return names if len(set(names)) == len(set(paths)) else list(map(str, paths))


def _load_run(path: PathArg) -> Run:
    """Load the run in `path` or, if that is a submission, the evaluation of its final model."""
    run = Run.load(path)
    return Run.load(run.path / "final") if run.kind == "submit" else run


def _get_comparison_type(runs: Mapping[str, Run]) -> ComparisonType:
    comparison_types = {_classify_run(name, run) for name, run in runs.items()}
    # One run may have the predictors of several learners.
    if len(runs) < 2 and not any(len(get_prediction_manifest(run).get("predictors", ())) > 1 for run in runs.values()):
        raise InputError("Give at least two different runs: a baseline, and those to compare with it.")
    if len(comparison_types) > 1:
        raise InputError("Evaluations, pre-training runs and tests of learners cannot be compared with each other.")
    return "segmentation" if {run.kind for run in runs.values()} == {"segmentation"} else comparison_types.pop()


def _classify_run(name: str, run: Run) -> ComparisonType:
    if run.kind == "evaluate" and get_task_records(EvaluationRun.load(run)):
        return "evaluate"
    if run.kind == "checkpoints":
        raise InputError(f"{name} has an evaluation for each checkpoint. Name those, which are in its checkpoints/.")
    if run.kind == "pretrain" and run.finished:
        return "pretrain"
    if (run.kind in ("segmentation", "choice", "production") and run.finished) or "predictors" in run.manifest:
        return "learners"
    raise InputError(
        f"{name} holds no results of `memling evaluate`, `pretrain`, `lexicon test`, `lexicon choose`, "
        "`lexicon produce` or `recall predict`."
    )
