"""Pre-training at full size: the choice of preset `strong`'s objective, and CogMemLM against plain at equal passes.

Each command trains and evaluates one model, and resumes if it is repeated.

`candidate` scores `strong` on Zorro alone, at seed 0. Within an objective, the learning rate with the lower validation
loss wins. The losses of two objectives are not comparable, so between them the higher Zorro score wins. `final` trains
the winner with seed 1, and only that model is scored on BLiMP.

`equal-passes` trains preset `small` with CogMemLM's mechanisms or without them, for the same number of epochs.
"""

import json
from pathlib import Path
from typing import Any

import typer

import memling

app = typer.Typer()


def train_and_evaluate(corpus: Path, tasks: list[Path], run_directory: Path, **settings: Any) -> None:
    run = memling.pretrain_model(corpus, run_directory / "pretrain", **settings)
    memling.evaluate_model(run, tasks, run_directory / "evaluate")
    summary = {name: run.manifest[name] for name in ("parameters", "words_seen", "validation", "device")}
    print(run_directory.name, json.dumps(summary), flush=True)


@app.command("candidate")
def train_candidate(
    corpus: Path, zorro: Path, output_directory: Path, objective: str, learning_rate: float, config: Path | None = None
) -> None:
    run_directory = output_directory / f"candidate-{objective}-{learning_rate}"
    settings = {"objective": objective, "learning_rate": learning_rate, "seed": 0}
    train_and_evaluate(corpus, [zorro], run_directory, preset="strong", config=config, **settings)


@app.command("final")
def train_final(
    corpus: Path,
    tasks: list[Path],
    output_directory: Path,
    objective: str,
    learning_rate: float,
    config: Path | None = None,
) -> None:
    settings = {"objective": objective, "learning_rate": learning_rate, "seed": 1}
    train_and_evaluate(corpus, tasks, output_directory / "final", preset="strong", config=config, **settings)


@app.command("equal-passes")
def train_equal_passes(
    corpus: Path,
    tasks: list[Path],
    output_directory: Path,
    plain: bool = False,
    seed: int = 0,
    config: Path | None = None,
) -> None:
    run_directory = output_directory / f"{'plain' if plain else 'cogmemlm'}-{seed}"
    settings = {"curriculum": False, "shaping": "off"} if plain else {}
    train_and_evaluate(corpus, tasks, run_directory, preset="small", config=config, seed=seed, **settings)


if __name__ == "__main__":
    app()
