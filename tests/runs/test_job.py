"""The runner, with a job that logs the calls of its methods, and the `Run` that it returns."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pandas as pd
import pytest

import memling
from memling import InputError, Run
from memling.compute.distributed import SINGLE_PROCESS, DistributedContext
from memling.runs.job import Job, run_job
from memling.runs.results import attach_run
from memling.runs.run import lock_directory
from memling.runs.settings import Settings
from memling.stats.estimate import Estimate

INPUTS = [{"role": "corpus", "name": "a.txt", "sha256": "1"}]
ALL_CALLS = ["prepare", "execute", "finalize", "write_report"]


class ExampleSettings(Settings):
    steps: int = 10
    seed: int = 3


class ExampleRun(Run):
    KIND = "example"


class OtherRun(Run):
    KIND = "other"


class ExampleJob(Job[ExampleRun]):
    def __init__(self, *, steps=10, inputs=INPUTS, run_class=ExampleRun, fail_in=None, distributed=SINGLE_PROCESS):
        self.settings, self.inputs, self.run_class = ExampleSettings(steps=steps), inputs, run_class
        self.fail_in, self.distributed = fail_in, distributed
        self.calls = []

    def log_call(self, name):
        self.calls.append(name)
        if name == self.fail_in:
            raise KeyboardInterrupt

    def prepare(self, run):
        self.log_call("prepare")
        run.work.mkdir(exist_ok=True)
        run.update_manifest({"words_seen": run.manifest["words_seen"] + 1})

    def execute(self, run):
        assert run.work.is_dir() and run.manifest["words_seen"] > 0
        self.log_call("execute")

    def finalize(self, run):
        self.log_call("finalize")
        super().finalize(run)

    def write_report(self, run):
        self.log_call("write_report")


class ExtendingJob(ExampleJob):
    def extend(self, run):
        if self.settings.steps > run.manifest["settings"]["steps"]:
            run.update_manifest({"settings": self.settings.model_dump(), "finished": None})


def interrupt_job(directory, method_name):
    with pytest.raises(KeyboardInterrupt):
        run_job(ExampleJob(fail_in=method_name), directory)


def test_new_job_calls_every_method_and_records_its_manifest(tmp_path):
    run = run_job(job := ExampleJob(), tmp_path / "a" / "b")
    assert job.calls == ALL_CALLS and run.finished and not run.work.exists()
    assert run == ExampleRun.load(tmp_path / "a" / "b")
    assert (run.kind, run.manifest["seed"], run.manifest["inputs"]) == ("example", 3, INPUTS)


@pytest.mark.parametrize(("with_report", "expected"), [(True, ["write_report"]), (False, [])])
def test_finished_job_only_writes_its_report(tmp_path, with_report, expected):
    first = run_job(ExampleJob(), tmp_path)
    assert run_job(job := ExampleJob(), tmp_path, with_report=with_report) == first
    assert job.calls == expected


def test_interrupted_job_releases_lock_and_resumes(tmp_path):
    interrupt_job(tmp_path, "execute")
    assert not Run.load(tmp_path).finished
    run = run_job(job := ExampleJob(), tmp_path)
    assert job.calls == ALL_CALLS and run.finished and run.manifest["words_seen"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps": 2}, "steps was 10, now 2"),
        ({"inputs": [INPUTS[0] | {"sha256": "2"}]}, r"other inputs \(a.txt"),
        ({"run_class": OtherRun, "steps": 20}, "another kind"),
    ],
)
def test_different_job_is_rejected_and_changes_nothing(tmp_path, arguments, message):
    interrupt_job(tmp_path, "execute")
    expected = Run.load(tmp_path)
    with pytest.raises(InputError, match=message):
        run_job(job := ExtendingJob(**arguments), tmp_path)
    assert job.calls == [] and Run.load(tmp_path) == expected


def test_run_without_outputs_is_replaced_by_a_corrected_job(tmp_path):
    interrupt_job(tmp_path, "prepare")
    assert run_job(ExampleJob(steps=2), tmp_path).manifest["settings"]["steps"] == 2


def test_extended_run_is_executed_again(tmp_path):
    run_job(ExtendingJob(), tmp_path)
    run_job(job := ExtendingJob(steps=20), tmp_path)
    stored = Run.load(tmp_path)
    assert job.calls == ALL_CALLS and stored.finished and stored.manifest["settings"]["steps"] == 20


def test_locked_directory_is_rejected(tmp_path):
    with lock_directory(tmp_path), pytest.raises(InputError, match="Another process"):
        run_job(ExampleJob(), tmp_path)


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json"])
def test_unrelated_file_or_directory_is_rejected(write, name):
    file = write(name, "{}")
    for path in (file, file.parent):
        with pytest.raises(InputError, match="not a run directory"):
            run_job(ExampleJob(), path)
    assert file.read_text() == "{}"


def test_newer_format_is_rejected(tmp_path):
    run_job(ExampleJob(), tmp_path).update_manifest({"format_version": 99})
    with pytest.raises(InputError, match="newer memling"):
        Run.load(tmp_path)


def test_worker_rank_executes_only_unfinished_work_and_returns_the_finished_run(tmp_path):
    barrier, numbers = Barrier(2, timeout=30), [0, 0]

    class ThreadContext(DistributedContext):
        def all_reduce_max(self, number):
            numbers[self.rank] = number
            barrier.wait()
            maximum = max(numbers)
            barrier.wait()
            return maximum

    for expected in ([ALL_CALLS, ["execute"]], [["write_report"], []]):
        jobs = [ExampleJob(distributed=ThreadContext(rank, 2)) for rank in range(2)]
        with ThreadPoolExecutor(2) as executor:
            runs = list(executor.map(run_job, jobs, [tmp_path] * 2))
        assert [job.calls for job in jobs] == expected
        assert runs[0] == runs[1] and runs[1].finished


def test_run_inside_its_corpus_directory_resumes(write, tmp_path):
    write("text.txt", "the dog plays\nthe cat sleeps\n" * 20)
    memling.trace_lexicon(tmp_path, tmp_path / "run").update_manifest({"finished": None})
    resumed = memling.trace_lexicon(tmp_path, tmp_path / "run")
    assert resumed.finished and [file["name"] for file in resumed.manifest["inputs"]] == ["text.txt"]


def test_notebook_html_shows_escaped_findings(write, tmp_path):
    html = memling.code_responses(write("r.csv", "target,response\na b,a b\n"), tmp_path / "<b>").run._repr_html_()
    assert "1 response" in html and "trials" in html and "<b>" not in html


def test_named_tuple_with_run_unpacks_copies_and_pickles(tmp_path):
    run = run_job(ExampleJob(), tmp_path)
    result = attach_run(Estimate(1, 0, 2), run)
    for duplicate in (result, copy.copy(result), copy.deepcopy(result), pickle.loads(pickle.dumps(result))):
        assert isinstance(duplicate, Estimate) and tuple(duplicate) == (1, 0, 2) and duplicate.run == run


def test_dataframe_with_run_keeps_its_columns_and_can_be_saved(tmp_path):
    run, expected = run_job(ExampleJob(), tmp_path), pd.DataFrame({"run": ["a", "b"]})
    result = attach_run(expected.copy(), run)
    assert result.run is run
    result.to_parquet(tmp_path / "table.parquet")
    for table in (result, result.copy(), pd.read_parquet(tmp_path / "table.parquet")):
        pd.testing.assert_frame_equal(expected, table)
