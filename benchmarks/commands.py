"""Every command and its Python call, on a small input and on one with ten times the lines, items and steps.

DATA has `cds/`, `eval/`, `babylm2026/` and `segmentation/`. The Python call is timed in a process that has its imports
and compiled code, so the command's excess is its start-up. The baseline is the time that Python takes to import what
any such command needs. `demo` has only one size, and `fetch` only lists.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import typer

import memling
from benchmarks.timing import measure_seconds
from benchmarks.zero_shot import CHALLENGE_ITEMS, write_sample
from memling.pretrain import babylm_rules

LINE_COUNT = 50_000
PAIRS_PATH = "eval/babylm2023/filter-data/blimp_filtered"


def build_jobs(size: int) -> dict[str, tuple[str, Callable[[], object]]]:
    """Each command's arguments and its call. Later ones use what earlier ones wrote."""
    model = {"steps": 20 * size}
    ablation = {"steps": 4 * size, "seeds": 1, "conditions": ["plain", "all"], "limit": size}
    grid = {"hidden": [40], "runs": 2, "epochs": size, "test_every": 1, "epoch_utterances": 2000}

    def format_options(settings: dict[str, object]) -> str:
        return " ".join(f"--set={key}={value!r}".replace(" ", "") for key, value in settings.items())

    return {
        "corpus stats": ("speech.txt", lambda: memling.corpus_stats("speech.txt")),
        "corpus export": ("speech.txt", lambda: list(memling.export_corpus("speech.txt"))),
        "corpus count": (
            "speech.txt --length 4 --top 99",
            lambda: memling.count_phrases("speech.txt", length=4, top=99),
        ),
        "stimuli design": ("speech.txt --out pairs.csv", lambda: memling.design_stimuli("speech.txt", "pairs.csv")),
        "lexicon learn": (
            "speech.txt --preset words --out words.json",
            lambda: memling.learn_lexicon("speech.txt", "words.json", preset="words"),
        ),
        "lexicon shape": ("words.json speech.txt", lambda: list(memling.shape_corpus("words.json", "speech.txt"))),
        "lexicon trace": ("speech.txt --out trace", lambda: memling.trace_lexicon("speech.txt", "trace")),
        "lexicon test": ("gold.txt --preset best", lambda: memling.score_segmentation("gold.txt", preset="best")),
        "lexicon generate": (
            f"syllables.txt --set repetitions={450 * size} --out language",
            lambda: memling.generate_language("syllables.txt", "language", repetitions=450 * size),
        ),
        "lexicon choose": (
            "language/streams --choices language/choices.csv --preset parser",
            lambda: memling.choose_words("language/streams", "language/choices.csv", preset="parser"),
        ),
        "lexicon produce": ("child.csv --preset cbl", lambda: memling.score_production("child.csv", preset="cbl")),
        "stimuli audit": (
            "pairs.csv --corpus speech.txt --lexicon words.json",
            lambda: memling.audit_stimuli("pairs.csv", "speech.txt", lexicon="words.json"),
        ),
        "pretrain": (
            f"speech.txt --preset tiny {format_options(model)} --out model",
            lambda: memling.pretrain_model("speech.txt", "model", preset="tiny", **model),
        ),
        "score": ("model sentences.txt", lambda: memling.score("model", "sentences.txt")),
        "surprisal": ("model words.csv", lambda: memling.word_surprisals("model", "words.csv")),
        "evaluate": (
            f"model pairs --limit {20 * size} --out scores",
            lambda: memling.evaluate_model("model", "pairs", "scores", limit=20 * size),
        ),
        "evaluate --checkpoints": (
            "entry tasks/fast_eval --out curves",
            lambda: memling.evaluate_model("entry", "tasks/fast_eval", "curves", checkpoints=True),
        ),
        "submit": (
            "entry tasks --track strict-small --incomplete --out submission",
            lambda: memling.submit("entry", "tasks", "submission", track="strict-small", incomplete=True),
        ),
        "compare": ("scores scores/../scores", lambda: memling.compare(["scores", "scores/../scores"])),
        "ablate": (
            f"speech.txt --tasks pairs --preset tiny {format_options(ablation)} --out ablation",
            lambda: memling.ablate("speech.txt", "pairs", "ablation", preset="tiny", **ablation),
        ),
        "recall run": (
            f"speech.txt --stimuli pairs.csv {format_options(grid)} --out recall",
            lambda: memling.run_recall("speech.txt", "recall", stimuli="pairs.csv", **grid),
        ),
        "recall test": (
            "recall --stimuli pairs.csv --out tested",
            lambda: memling.recall_test("recall", "tested", stimuli="pairs.csv"),
        ),
        "recall say": ("recall look", lambda: memling.recall_say("recall", "look")),
        "recall errors": ("recall", lambda: memling.pool_errors("recall")),
        "recall code": ("responses.csv --out coded", lambda: memling.code_responses("responses.csv", "coded")),
        "recall predict": (
            "coded --corpus speech.txt --lexicon words.json",
            lambda: memling.predict_errors("coded", "speech.txt", lexicon="words.json"),
        ),
        "report": ("recall", lambda: memling.write_report("recall")),
        "fetch": ("", lambda: dict(memling.DATASETS)),
    }


def write_inputs(data: Path, directory: Path, size: int) -> None:
    speech = list(memling.export_corpus(data / "cds"))[::3][: LINE_COUNT * size]
    gold = (data / "segmentation/brent/br-phono.txt").read_text(encoding="utf-8").splitlines()
    for name, lines in {"speech": speech, "sentences": speech[: 300 * size], "gold": gold[: 979 * size]}.items():
        (directory / f"{name}.txt").write_text("\n".join(lines), encoding="utf-8")
    targets = [line for line in speech if line.count(" ") == 3][: 50 * size]
    responses = [(line, line.split(maxsplit=len(line) % 2)[-1]) for line in targets] * 20
    pd.DataFrame(responses, columns=["target", "response"]).to_csv(directory / "responses.csv", index=False)
    (directory / "pairs").symlink_to(data / PAIRS_PATH)
    (directory / "syllables.txt").write_text("pa bi ku\nti bu do\ngo la tu\nda ro pi\n", encoding="utf-8")
    transcript = pd.DataFrame({"text": speech[: 10_000 * size], "child": "A", "age_months": 24, "speaker": "MOT"})
    transcript.loc[::3, "speaker"] = "CHI"
    transcript.to_csv(directory / "child.csv", index=False)
    words = [(number, word) for number, line in enumerate(speech[: 300 * size]) for word in line.split()]
    pd.DataFrame(words, columns=["text", "word"]).to_csv(directory / "words.csv", index=False)
    write_entry(data / "babylm2026/full_eval", directory, speech[:5000], size)


def write_entry(full_eval: Path, directory: Path, speech: list[str], size: int) -> None:
    """A tiny causal model with 19 checkpoints, at every 200 words in place of every million, and some tasks for it."""
    with patch.object(babylm_rules, "WORDS_PER_MARK", 200):
        recipe = {"objective": "causal", "curriculum": False, "shaping": "off", "batch_tokens": 128}
        memling.pretrain_model(speech, directory / "entry", preset="tiny", words=20_000, checkpoints=True, **recipe)
    for suite in CHALLENGE_ITEMS:
        write_sample(full_eval, directory / "tasks/full_eval", suite, 256 * size)
    sample = write_sample(full_eval, directory / "tasks/fast_eval", "blimp", 128 * size)
    sample.parent.rename(directory / "tasks/fast_eval/blimp_fast")
    (directory / "tasks/full_eval/glue_filtered").mkdir()
    for name in ("glue_filtered/rte.train.jsonl", "glue_filtered/rte.valid.jsonl"):
        lines = (full_eval / name).read_text(encoding="utf-8").splitlines(keepends=True)
        (directory / "tasks/full_eval" / name).write_text("".join(lines[: 13 * size]), encoding="utf-8")


def run_python(*arguments: str) -> None:
    process = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def main(data: Path, demo: bool = False) -> None:
    logging.getLogger("memling").setLevel(logging.ERROR)
    data, initial_directory, times = data.resolve(), Path.cwd(), {}
    for interface, size in (("warm-up", 1), ("Python", 1), ("command", 1), ("Python", 10), ("command", 10)):
        with tempfile.TemporaryDirectory() as directory:
            write_inputs(data, Path(directory), size)
            os.chdir(directory)
            os.environ["MEMLING_CACHE"] = str(Path(directory) / "cache")
            jobs = build_jobs(size) | ({"demo": ("", memling.demo)} if demo and size > 1 else {})
            for name, (arguments, call) in jobs.items():
                start = time.perf_counter()
                run_python("-m", "memling", *f"{name} {arguments}".split()) if interface == "command" else call()
                times.setdefault(f"{interface}, {'small' if size == 1 else 'large'}", {})[name] = (
                    time.perf_counter() - start
                )
            os.chdir(initial_directory)
            del os.environ["MEMLING_CACHE"]
    print(pd.DataFrame(times).drop(columns="warm-up, small").to_string(float_format="{:.2f}".format, na_rep=""))
    print(f"memling --help: {measure_seconds(partial(run_python, '-m', 'memling', '--help')):.2f} s")
    for modules in ("pandas, numba", "pandas, numba, matplotlib.figure, torch"):
        print(f"import {modules}: {measure_seconds(partial(run_python, '-c', f'import {modules}')):.2f} s")


if __name__ == "__main__":
    typer.run(main)
