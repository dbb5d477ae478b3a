"""The demo job, which trains and tests both models and scores a study, on synthetic inputs."""

from memling.compute.devices import choose_device, describe_device
from memling.corpus import synthetic
from memling.evaluate.job import evaluate_model
from memling.files.paths import PathArg
from memling.pretrain.job import pretrain_model
from memling.recall.job import run_recall
from memling.responses.job import code_responses
from memling.runs.arguments import check_argument_types
from memling.runs.job import Job, resolve_settings, run_job
from memling.workflows.demo.inputs import write_inputs
from memling.workflows.demo.manifest import DemoManifest, DemoRun
from memling.workflows.demo.settings import DemoSettings
lazy from memling.workflows.demo.report import REPORT


@check_argument_types
def demo(out: PathArg = "memling-demo", *, device: str = "auto", **overrides: int) -> DemoRun:
    """Train and test both learners on a generated corpus, score a simulated study, and write one report, offline.

    Args:
        out: The run directory. It gets the generated `inputs/`, and the runs `responses/`, `pretrain/`, `evaluate/`
            and `recall/`.
        device: "auto", "cpu", "cuda" or "cuda:N".
        overrides: Single settings, such as `seed=1`.
    """
    settings = resolve_settings(DemoSettings, None, None, overrides, out)
    return run_job(DemoJob(settings, device), out)


class DemoJob(Job[DemoRun]):
    """Runs four jobs in subdirectories, each of which resumes by itself."""

    run_class = DemoRun
    settings: DemoSettings
    inputs = ()

    def __init__(self, settings: DemoSettings, device: str) -> None:
        self.settings = settings
        self.device = device
        self.device_description = describe_device(choose_device(device))

    def prepare(self, run: DemoRun) -> None:
        write_inputs(run.path / "inputs", self.settings)

    def execute(self, run: DemoRun) -> None:
        input_directory = run.path / "inputs"
        code_responses(input_directory / "responses.csv", run.path / "responses")
        pretraining_run = pretrain_model(
            input_directory / "corpus",
            run.path / "pretrain",
            preset="tiny",
            device=self.device,
            seed=self.settings.seed,
            stages={f"level-{level}": [level] for level in range(1, synthetic.LEVELS + 1)},
            steps=self.settings.pretrain_steps,
            row_tokens=64,
        )
        evaluate_model(pretraining_run.path, input_directory / "synthetic", run.path / "evaluate", device=self.device)
        run_recall(
            input_directory / "corpus",
            run.path / "recall",
            stimuli=input_directory / "stimuli.csv",
            device=self.device,
            seed=self.settings.seed,
            hidden=[30, 60],
            runs=4,
            epochs=self.settings.recall_epochs,
            preset="quick",
            test_every=1,
            save_every=2,
        )
        fields = DemoManifest(
            words_seen=pretraining_run.manifest["words_seen"],
            parts=["responses", "pretrain", "evaluate", "recall"],
            device=self.device_description,
        )
        run.update_manifest(fields)

    def write_report(self, run: DemoRun) -> None:
        REPORT.write(run)
