"""The review page, which shows every response under its target.

The page holds the trials as data, with each distinct value once, and draws only one screenful at a time.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader

from memling.files.outputs import write_output_text
from memling.responses.study.items import get_trial_indices
from memling.responses.study.report.view import Study

WORD_COLUMNS = ["target_word", "said", "edit", "added_before", "added_after"]


def write_review(study: Study, words: pd.DataFrame, path: Path) -> None:
    environment = Environment(loader=PackageLoader("memling.responses.study.report", "."), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    write_output_text(path, environment.get_template("review.html").render(data=build_review_data(study, words)))


def build_review_data(study: Study, words: pd.DataFrame) -> dict[str, Any]:
    trials = study.tables["trials"]
    labels = [name for name in dict.fromkeys(["participant", *study.factors, "item"]) if name in trials]
    scores = [name for name in dict.fromkeys([study.score, "edits", "score_0_3", "rater"]) if name in trials]
    reasons = {row["trial"]: row["reason"] for row in study.get_rows("disagreements")}
    distinct_words = words.groupby(WORD_COLUMNS, sort=False, observed=True, dropna=False)
    return {
        "labels": [{"name": name} | _encode_column(trials[name]) for name in labels],
        "scores": [
            {"name": name} | _encode_column(trials[name].astype(float).map("{:.3g}".format, "ignore"))
            for name in scores
        ],
        "transcripts": _encode_column(trials["transcript"] if "transcript" in trials else trials["response"]),
        "reasons": _encode_column(pd.Series(trials.index + 1).map(reasons)),
        "edits": trials["edits"].tolist(),
        "words": distinct_words.size().index.tolist(),
        "wordCodes": distinct_words.ngroup().tolist(),
        "lengths": np.bincount(get_trial_indices(words)).tolist(),
    }


def _encode_column(column: pd.Series) -> dict[str, list[Any]]:
    """Return a column's distinct values, and which of them each trial has."""
    codes, values = pd.factorize(column.astype("string").fillna(""))
    return {"values": values.tolist(), "codes": codes.tolist()}
