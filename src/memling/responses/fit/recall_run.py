"""Converting between a recall run and a study: the run's stimuli and responses, and the study's targets."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import cast

import pandas as pd

from memling.errors import InputError
from memling.files.columns import rename_conflicting_columns
from memling.files.inputs import TableArg
from memling.files.paths import PathArg, format_path
from memling.responses.reading.targets import TargetedTrials
from memling.responses.scoring.coding import Coded, code_trials
from memling.responses.scoring.pools import select_nearest_tests
from memling.responses.scoring.variants import Variants
from memling.responses.settings import ResponseSettings
from memling.responses.text.language import Language
from memling.responses.text.tokenizer import tokenize_model_response
from memling.runs.run import Run
from memling.stimuli.items import COLUMNS, STRUCTURE_COLUMNS, Stimuli, read_stimuli

GRID_COLUMNS = ["architecture", "hidden", "epoch"]
"""The columns of a run's trials that identify a candidate. A candidate is the mean of its runs."""


def get_grid_columns(trials: pd.DataFrame) -> list[str]:
    return [column for column in GRID_COLUMNS if column in trials]


def load_recall_trials(run_directory: PathArg) -> Coded:
    run = Run.load(run_directory)
    if run.kind != "recall" or not run.finished:
        raise InputError(f"{run_directory} is not a finished run of `memling recall run` or `memling recall test`.")
    return Coded(run.table("trials"), run.table("words"))


def select_matched_tests(model_trials: pd.DataFrame, human_trials: pd.DataFrame) -> pd.DataFrame:
    """Return the tests nearest to the participants' error rate on the same targets.

    Architectures make different kinds of error, so only the tests of the nearest architecture are returned.
    """
    error_rate = human_trials["error"][human_trials["target"].isin(model_trials["target"].unique())].mean()
    tests = select_nearest_tests(model_trials, error_rate)
    if "architecture" not in tests:
        return tests
    distances = (model_trials.merge(tests).groupby("architecture")["error"].mean() - error_rate).abs()
    return tests[tests["architecture"] == distances.idxmin()]


def select_study_targets(model_trials: Coded, targets: Sequence[str]) -> Coded:
    """Return the rows of a recall run for a study's `targets`, with `target` spelt as the study tokenizes it."""
    targets_by_letters = {_get_letters(target): target for target in targets}
    exact_targets = set(targets)
    study_targets = {
        target: target if target in exact_targets else targets_by_letters.get(_get_letters(target))
        for target in model_trials.trials["target"].unique()
    }
    tables = (table.assign(target=table["target"].map(study_targets)) for table in model_trials)
    return Coded(*(table[table["target"].notna()] for table in tables))


def _get_letters(target: str) -> str:
    """Return a key that ignores clitic and character boundaries and the dotless i, which a recall run lacks."""
    return "".join(filter(str.isalnum, target)).replace("\u0131", "i")


def score_models(trials: pd.DataFrame, targeted: TargetedTrials, language: Language, variants: Variants) -> Coded:
    """Score the models' responses with the study's scored words, structures, language and variants.

    `trials` are the run's rows for the study's targets.
    """
    row_of_target = {target: row for row, target in enumerate(targeted.trials["target"].tolist())}
    targets = trials["target"].tolist()
    rows = [row_of_target[target] for target in targets]

    @cache
    def normalize_response(response: str, target: str) -> str:
        return variants.respell_response(tokenize_model_response(response, target, language), target)

    responses = list(map(normalize_response, trials["response"].tolist(), targets, strict=True))
    scored = [targeted.scored[row] for row in rows]
    structures = None if targeted.structures is None else [targeted.structures[row] for row in rows]
    return code_trials(
        trials[[*get_grid_columns(trials), "target"]].assign(response=responses), scored, None, language, structures
    )


def read_run_stimuli(run: PathArg, words: pd.DataFrame, settings: ResponseSettings) -> Stimuli:
    """Read a recall run's stimuli without its added counts, with the scored positions of its table `words`."""
    stimuli = read_stimuli(Path(run) / "items.csv", factors=settings.factors)
    columns = stimuli.table.columns.intersection(
        [*COLUMNS, "scored", *STRUCTURE_COLUMNS, *stimuli.factors, *settings.by]
    )
    positions = words[words["is_scored"] == 1].groupby(["item", "condition"])["position"]
    first_positions, last_positions = positions.min().to_dict(), positions.max().to_dict()
    keys = zip(stimuli.table["item"], stimuli.table["condition"], strict=True)
    # A stimulus that the run set aside has no rows in `words`.
    scored = [
        range(first_positions[key] - 1, last_positions[key]) if key in first_positions else default
        for key, default in zip(keys, stimuli.scored, strict=True)
    ]
    return replace(stimuli, table=stimuli.table[columns], scored=scored)


def build_stimuli_table(targeted: TargetedTrials, factors: list[str]) -> pd.DataFrame:
    """Return the study's targets as stimuli. Targets that share an item and a condition become numbered items."""
    trials = targeted.trials.reset_index(drop=True).drop_duplicates(["item", "condition", "target"])
    table = trials[list(dict.fromkeys(["item", "condition", *factors]))]
    table = rename_conflicting_columns(table, ["text", "scored", "structure_words"]).assign(text=trials["target"])
    cells = table.groupby(["item", "condition"])["text"]
    numbered = table["item"] + " (" + (cells.cumcount() + 1).astype(str) + ")"
    table["item"] = table["item"].where(cells.transform("size") == 1, numbered)
    texts = zip(table.index, table["text"], strict=True)
    table["scored"] = [_format_scored_cell(text.split(), targeted.scored[row]) for row, text in texts]
    if targeted.structures is not None:
        structures = [targeted.structures[row] for row in table.index]
        table["structure_words"] = [" ".join(str(position + 1) for position in positions) for positions in structures]
    elif "structure" in table:
        # `structure_words` takes precedence, so the factor's labels are not read back as the structure's words.
        table["structure_words"] = ""
    return table.reset_index(drop=True)


def _format_scored_cell(words: list[str], scored: range) -> str:
    if len(scored) == len(words):
        return "all"
    return str(len(scored)) if scored.start == 0 else " ".join(words[scored.start : scored.stop])


def format_retest_advice(run: PathArg, stimuli: TableArg | None, output_directory: PathArg | None) -> str:
    """Return the commands that test the models of `run` on the study's targets."""
    # A run of `recall test` has no models, and its manifest names the run that has them.
    trained_run = _quote_path(cast(PathArg, Run.load(run).manifest.get("trained_in", run)))
    introduction = "To test them,"
    if stimuli is None or isinstance(stimuli, pd.DataFrame):
        study_directory = Path("runs/people" if output_directory is None else output_directory)
        stimuli = study_directory / "targets.csv"
        introduction = (
            f"Score the responses without --run and with --out {_quote_path(study_directory)}, which writes their "
            "targets. Then"
        )
    return (
        f"{introduction} give `memling recall test {trained_run} --stimuli {_quote_path(stimuli)} --out runs/tested`, "
        "and then this command with --run runs/tested and a new --out."
    )


def _quote_path(path: PathArg) -> str:
    return shlex.quote(format_path(path))
