"""The sections of a study's report. Each appears if the study has its table."""

import pandas as pd

from memling.reporting.formatting import format_count
from memling.reporting.page import Section
from memling.reporting.templates import render_text
from memling.responses.study.report import figures
from memling.responses.study.report.view import TEMPLATE, Study, format_p_value
from memling.stats.crossed import MIN_DF

MAX_ROW_COUNT = 60
"""The rest of a longer table is in its file."""

SHARE_HEADINGS = {
    "verbatim": "verbatim",
    "word_accuracy": "words",
    "content_accuracy": "content words",
    "function_accuracy": "function words",
    "structure_kept": "structure kept",
    "error": "error by position",
}
MEASURES = {
    "agreement": "share of trials on which verbatim and the top mark agree",
    "kappa": "Cohen's kappa for verbatim and the top mark",
    "trials": "Spearman's correlation over trials",
    "participants": "Pearson's correlation over {noun}s' means",
}


def build_study_sections(study: Study) -> list[Section]:
    by_table = {
        "design": _build_effects_section,
        "scores": _build_scores_section,
        "participants": _build_participants_section,
        "age": _build_age_section,
        "auc": _build_separation_section,
        "positions": _build_positions_section,
        "item_scores": _build_items_section,
        "agreement": _build_agreement_section,
        "unscored": _build_unscored_section,
    }
    return [section(study) for table, section in by_table.items() if table in study.tables]


def _format_table(study: Study, name: str, scores: list[str]) -> pd.DataFrame:
    """Return a table as the page shows it, with the columns `scores` on the scale of the figures."""
    table = study.tables[name].copy()
    table[scores] = (study.multiplier * table[scores]).astype(float)
    for column in table.columns.intersection(["p", "p_holm", "p_log_odds"]).difference(study.factors):
        table[column] = table[column].map(format_p_value).str.replace(" ", "\N{NO-BREAK SPACE}")
    return table.rename(columns={"p_holm": "p (Holm)", "p_log_odds": "p (log odds)", "adjusted_for": "adjusted for"})


def _truncate_table(caption: str, table: pd.DataFrame, name: str) -> dict[str, pd.DataFrame]:
    if len(table) > MAX_ROW_COUNT:
        caption += f". These are the first {MAX_ROW_COUNT} rows of {len(table):,}; all are in {name}.csv."
    return {caption: table.head(MAX_ROW_COUNT)}


def _build_effects_section(study: Study) -> Section:
    text = render_text(TEMPLATE, "describe_effects", study=study)
    cells = (
        _format_table(study, "means", ["mean", "low", "high"])
        .loc[study.select_means(study.factors).index]
        .drop(columns="term")
    )
    tables = _truncate_table(f"Mean {study.axis_label}", cells, "means")
    if "tests" in study.tables:
        tables["Quasi-F tests"] = _format_table(study, "tests", []).drop(
            columns=["f_log_odds", "df1_log_odds", "df2_log_odds"], errors="ignore"
        )
    if "differences" in study.tables:
        pairs = _format_table(study, "differences", ["difference", "low", "high"]).drop(
            columns=["term", "factor", "df"]
        )
        if not pairs["within"].any():
            pairs = pairs.drop(columns="within")
        tables |= _truncate_table("Differences, as level minus reference", pairs, "differences")
    if "group_ages" in study.tables:
        tables |= _truncate_table("Age in months", study.tables["group_ages"], "group_ages")
    return Section("Groups and conditions", text, figures.plot_means(study), tables, digits=2)


def _build_scores_section(study: Study) -> Section:
    table = study.tables["scores"]
    scores = table[study.factors].copy()
    for score, heading in SHARE_HEADINGS.items():
        if score in table:
            scores[f"{heading} (%)"] = 100 * table[score]
    scores["score (0 to 3)"] = table["score_0_3"]
    kinds = table[[*study.factors, "omissions", "substitutions", "additions", "transpositions", "inflections"]]
    tables = _truncate_table("Mean scores", scores, "scores") | _truncate_table(
        "Errors in each response", kinds, "scores"
    )
    text = render_text(TEMPLATE, "describe_scores", study=study)
    return Section("All the scores", text, tables=tables, digits=2)


def _build_participants_section(study: Study) -> Section:
    table = _format_table(study, "participants", ["mean"])
    columns = list(table.columns[: list(table.columns).index("mean") + 1])
    if study.score != "verbatim":
        table["verbatim (%)"] = 100 * table["verbatim"]
        columns.append("verbatim (%)")
    text = render_text(TEMPLATE, "describe_participants", study=study)
    table = table[columns].rename(columns={"participant": study.noun, "mean": study.axis_label})
    tables = _truncate_table(format_count(len(table), study.noun), table, "participants")
    return Section(f"Totals for each {study.noun}", text, figures.plot_participants(study), tables, digits=study.digits)


def _build_age_section(study: Study) -> Section:
    text = render_text(TEMPLATE, "describe_age", study=study)
    table = _format_table(study, "age", ["slope", "low", "high"])
    table = table.rename(columns={"youngest": "youngest (months)", "oldest": "oldest (months)"})
    table.loc[table["df"] < MIN_DF, ["low", "high"]] = float("nan")  # Format 3 stored such unbounded intervals.
    if "determined_by" in table:
        table["decided by"] = table.pop("determined_by").fillna("")
    return Section(
        "Score and age", text, figures.plot_ages(study), _truncate_table("Slopes", table, "age"), digits=study.digits
    )


def _build_separation_section(study: Study) -> Section:
    text = render_text(TEMPLATE, "describe_separation", study=study)
    return Section(
        "How far the groups separate", text, figures.plot_roc_curves(study), {"": study.tables["auc"]}, digits=2
    )


def _build_positions_section(study: Study) -> Section:
    text = render_text(TEMPLATE, "describe_positions", study=study)
    return Section("Accuracy by word position", text, figures.plot_positions(study))


def _build_items_section(study: Study) -> Section:
    text = render_text(TEMPLATE, "describe_items", study=study)
    means = [column for column in study.tables["item_scores"] if str(column).startswith("mean")]
    items = _format_table(study, "item_scores", list(map(str, means)))
    items = items.sort_values("mean", ascending=study.scale.higher_is_better, kind="stable")
    if items["condition"].nunique() == 1:
        items = items.drop(columns="condition")
    if items["item"].equals(items["target"]):
        items = items.drop(columns="item")
    tables = {}
    if "reliability" in study.tables:
        caption = "Reliability (Cronbach's alpha). A difference between groups raises it when they are pooled"
        tables = _truncate_table(
            caption if study.groups else "Reliability (Cronbach's alpha)", study.tables["reliability"], "reliability"
        )
    tables |= _truncate_table(f"Mean {study.axis_label} of each sentence, hardest first", items, "item_scores")
    return Section("Items and reliability", text, figures.plot_items(study), tables, digits=2)


def _build_agreement_section(study: Study) -> Section:
    text = render_text(TEMPLATE, "describe_agreement", study=study)
    agreement = study.tables["agreement"].drop(columns="top_mark", errors="ignore")
    measures = [MEASURES[measure].format(noun=study.noun) for measure in agreement["measure"]]
    marks = study.tables["marks"].rename(columns={"mean": study.scale.label})
    tables = {"": agreement.assign(measure=measures)}
    tables |= _truncate_table(
        "Trials by the rater's mark", marks.assign(rater=marks["rater"].map("{:g}".format)), "marks"
    )
    if "disagreements" in study.tables:
        trials = study.tables["disagreements"]
        trials = trials.drop(columns=["item", "response"] if "transcript" in trials else "item")
        caption = f"The mark and the score disagree on {format_count(len(trials), 'trial')}, the widest gap first"
        tables |= _truncate_table(caption, trials.assign(rater=trials["rater"].map("{:g}".format)), "disagreements")
    return Section("Agreement with the rater", text, tables=tables, digits=3)


def _build_unscored_section(study: Study) -> Section:
    cells = study.tables["unscored"].astype("string").fillna("")
    cells = cells.loc[:, cells.ne("").any()]
    text = render_text(TEMPLATE, "describe_unscored", study=study)
    return Section(
        "Cells that were not scored", text, tables=_truncate_table(format_count(len(cells), "cell"), cells, "unscored")
    )
