"""The recall paper's whole grid with preset `paper`, and its Table 1 against the variation between sets of stimuli.

`train` runs or resumes the grid on the paper's 13 pairs, designs 200 more pairs from the same corpus, and tests the
models of every 50th epoch on those. `analyse` reads only the two runs' tables.

The analysis takes the models of 40 and 50 cells, and pools their tests in two ways: at the paper's four epochs, and at
each model's four tests nearest the paper's 37% error. For each pool it computes Table 1 on random sets of 13 designed
pairs. A cell's range is the central 95% of the sets. The paper's table as a whole is within the range if at least 5%
of the sets are further than it from the table of all the designed pairs, by Bray-Curtis dissimilarity.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import typer
from scipy.spatial.distance import cdist

import memling
from memling.recall.analysis.distance import build_table_1, compute_distance_from_paper, select_matched_pool
from memling.recall.analysis.effect import build_effect_table
from memling.recall.analysis.matching import select_published_tests
from memling.responses import published
from memling.responses.scoring.coding import Coded
from memling.stats.intervals import compute_crossed_interval

PAIRS_PER_SET = 13
SET_COUNT = 10_000
PUBLISHED_TABLE = pd.DataFrame(published.TABLE_1, index=range(1, 5))

app = typer.Typer()


@app.command("train")
def train_grid(corpus: Path, output_directory: Path, pairs: int = 200, config: Path | None = None) -> None:
    """A --config file of recall settings shrinks the grid."""
    output_directory.mkdir(parents=True, exist_ok=True)
    stimuli_path = output_directory / "pairs.csv"
    if not stimuli_path.exists():
        memling.design_stimuli(corpus, stimuli_path, pairs=pairs)
    grid = memling.run_recall(corpus, output_directory / "grid", preset="paper", config=config, save_every=50)
    memling.recall_test(grid, output_directory / "designed", stimuli=stimuli_path, corpus=corpus)


def load_pooled_capacities(run_directory: Path) -> Coded:
    run = memling.Run.load(run_directory)
    tables = (run.table("trials"), run.table("words"))
    return Coded(*(table[table["hidden"].isin(published.POOL_HIDDEN)] for table in tables))


def build_pools(coded: Coded) -> dict[str, Coded]:
    tests = select_published_tests(coded.trials)
    return {
        "the paper's epochs": Coded(coded.trials.merge(tests), coded.words.merge(tests)),
        "matched error": select_matched_pool(coded),
    }


def sample_tables(pool: Coded) -> np.ndarray:
    """Table 1, flattened, for each of `SET_COUNT` random sets of items. Every item has equally many trials."""
    words_by_item = dict(list(pool.words.groupby("item")))
    item_tables = np.array(
        [
            build_table_1(Coded(trials, words_by_item[item])).to_numpy().ravel()
            for item, trials in pool.trials.groupby("item")
        ]
    )
    set_indices = np.random.default_rng(0).random((SET_COUNT, len(item_tables))).argsort(1)[:, :PAIRS_PER_SET]
    return item_tables[set_indices].mean(1)


def print_set_ranges(pool: Coded) -> None:
    tables, expected = sample_tables(pool), build_table_1(pool).to_numpy().ravel()
    cells = PUBLISHED_TABLE.stack().to_frame("paper")
    cells["low"], cells["high"] = np.percentile(tables, [2.5, 97.5], axis=0)
    cells["within"] = cells["paper"].between(cells["low"], cells["high"])
    print(cells.round().to_string())
    *set_distances, paper_distance = cdist([*tables, cells["paper"]], [expected], "braycurtis")[:, 0]
    print(
        f"Dissimilarity from all the pairs' table: the paper {paper_distance:.3f}, the sets' 95th percentile "
        f"{np.percentile(set_distances, 95):.3f}. Share of the sets further than the paper: "
        f"{np.mean(np.array(set_distances) >= paper_distance):.4f}"
    )


def print_frequency_effect(trials: pd.DataFrame) -> None:
    errors = 100 * trials.groupby(["condition", "run", "item"])["error"].mean()
    paired_errors = errors.unstack("condition").dropna()
    high, low = (paired_errors[condition].unstack().to_numpy() for condition in ("high", "low"))
    lower, upper = compute_crossed_interval(low - high)
    print(
        f"Mean epoch {trials['epoch'].mean():.0f}. Error: high {high.mean():.1f}, low {low.mean():.1f}, "
        f"difference {(low - high).mean():.1f} ({lower:.1f} to {upper:.1f})"
    )


@app.command("analyse")
def analyse_grid(output_directory: Path) -> None:
    for run_name in ("grid", "designed"):
        print(f"\n{run_name}: the effect over all capacities, at the tests with 20% to 60% error")
        print(build_effect_table(memling.Run.load(output_directory / run_name).table("trials")).round(2).to_string())
        coded = load_pooled_capacities(output_directory / run_name)
        if run_name == "grid":
            print(compute_distance_from_paper(coded).round(3).to_string())
        for pool_name, pool in build_pools(coded).items():
            print(f"\n{run_name}, pooled at {pool_name}")
            print_frequency_effect(pool.trials)
            print(build_table_1(pool).round().T.to_string())
            if run_name == "designed":
                print_set_ranges(pool)


if __name__ == "__main__":
    app()
