"""A study's findings and Methods paragraph, in sentences that can be copied into a paper."""

import math

import pandas as pd

from memling.reporting.formatting import format_count, format_list
from memling.reporting.templates import render_text
from memling.responses.study.covariates import AGE
from memling.responses.study.design import AGE_COLUMNS, OVERALL, is_group_column
from memling.responses.study.effects import ALPHA, CROSS
from memling.responses.study.report.view import TEMPLATE, Row, Study, format_confidence_interval, format_p_statement
from memling.stats.ancova import MAX_KNOT_COUNT
from memling.stats.crossed import MIN_DF

MAX_LISTED_LEVEL_COUNT = 8


def format_study_findings(study: Study) -> list[str]:
    paragraphs = [
        _describe_sample(study),
        _describe_group_ages(study),
        *(_describe_main_effect(study, factor) for factor in study.factors),
        _describe_interactions(study),
        _describe_age_slopes(study),
        _describe_separation(study),
        _describe_reliability(study),
        _describe_agreement(study),
    ]
    return [paragraph for paragraph in paragraphs if paragraph]


def format_study_methods(study: Study) -> str:
    tests = [test for test in study.get_rows("tests") if not math.isnan(test["p"])]
    adjusted_tests = [test for test in tests if test.get("adjusted_for")]
    return render_text(
        TEMPLATE,
        "describe_methods",
        study=study,
        factors=[_format_factor(study, row) for row in study.get_rows("design")],
        adjusted_tests=adjusted_tests,
        unadjusted_terms=[test["term"] for test in tests if _format_adjustment_note(study, test).startswith(", not")],
        covariates=_format_names(adjusted_tests[0]["adjusted_for"]) if adjusted_tests else "",
        max_knot_count=MAX_KNOT_COUNT,
    )


def _format_factor(study: Study, row: Row) -> str:
    details = [f"{row['levels']} levels"]
    if study.participant_count > 1:
        details.append(f"{row['participants']} {study.noun}s")
    return f"{row['factor']} ({', '.join(details)}, {row['items']} items)"


def _describe_sample(study: Study) -> str:
    overall, trials = study.get_rows("means")[0], study.tables["trials"]
    source = f" from {format_count(study.participant_count, study.noun)}" if study.participant_count else ""
    items = format_count(overall["items"], "item")
    targets = study.tables["item_scores"]["target"].nunique()
    if targets > overall["items"]:
        items += f" ({targets:,} sentences)"
    sentences = [f"The analysis covers {format_count(overall['trials'], 'response')} to {items}{source}."]
    if overall["trials"] < len(trials):
        required_columns = format_list([study.scale.label, *study.factors], "or")
        sentences.append(f"It leaves out {len(trials) - overall['trials']:,} more that have no {required_columns}.")
    if not study.factors:
        sentences.append(f"Mean {study.scale.label} was {study.format_mean(overall)}.")
        sentences.append(
            f"Of the responses, {trials['verbatim'].mean():.1%} are verbatim, and {trials['error'].mean():.1%} have an "
            "error by position on the scored words."
        )
    if "no_response" in study.tables.get("participants", ()):
        no_response_count = (study.tables["participants"]["no_response"] == 1).sum()
        if no_response_count:
            sentences.append(
                f"The scores include {format_count(no_response_count, study.noun)} with no response on any trial."
            )
    if not study.participant_count:
        sentences.append(
            f"No column names the {study.noun}s, so intervals and tests are over items alone, and do not generalise "
            f"to other {study.noun}s."
        )
    for row in study.get_rows("design"):
        if row["factor"] in study.groups and row["participants"] == "within" and study.participant_count > 1:
            sentences.append(
                f"Some {study.noun}s' names occur in more than one group, so the tests treat the groups as paired."
            )
    return " ".join(sentences)


def _describe_main_effect(study: Study, factor: str) -> str:
    means: list[Row] = list(study.select_means([factor]).to_dict("records"))
    opening = f"By {factor}, mean {study.scale.label}"
    if len(means) > MAX_LISTED_LEVEL_COUNT:
        lowest, *_, highest = sorted(means, key=lambda row: row["mean"])
        low, high = (_format_level_mean(study, factor, row) for row in (lowest, highest))
        text = f"{opening} ranged from {low} to {high}."
    else:
        text = f"{opening} was {format_list([_format_level_mean(study, factor, row) for row in means])}."
    tests = [row for row in study.get_rows("tests") if row["term"] == factor]
    if not tests or math.isnan(tests[0]["p"]):
        units = study.sampling_units
        return f"{text} No test is possible: it needs scores that vary, and at least two {units} at each level."
    note = _format_adjustment_note(study, tests[0])
    if len(means) > 2:
        result = f"The effect of {factor}{note} was {_format_verdict(tests[0])}."
    else:
        (pair,) = (row for row in study.get_rows("differences") if row["term"] == factor)
        subject = f"The difference, {pair['level']} minus {pair['reference']}{note or ','}"
        result = f"{subject} was {study.format_change(pair, 'difference')}, {_format_f_test(tests[0])}."
    return " ".join([text, result, *_describe_adjustment(study, tests[0])])


def _format_level_mean(study: Study, factor: str, row: Row) -> str:
    size = f" (n = {row['participants']:,})" if factor in study.groups else ""
    return f"{study.format_mean(row)} for {row[factor]}{size}"


def _format_f_test(test: Row) -> str:
    return f"F({round(test['df1'], 1):g}, {test['df2']:.1f}) = {test['f']:.2f}, {format_p_statement(test['p'])}"


def _format_verdict(test: Row) -> str:
    return f"{'significant' if test['p'] < ALPHA else 'not significant'}, {_format_f_test(test)}"


def _describe_interactions(study: Study) -> str:
    tests = [row for row in study.get_rows("tests") if row["term"] not in study.factors and not math.isnan(row["p"])]
    sentences = [_describe_interaction(test, _format_adjustment_note(study, test)) for test in tests]
    if len(study.factors) > 1 and CROSS.join(study.factors) not in [test["term"] for test in tests]:
        sentences.append("Some interactions could not be tested, for want of responses or of variation in the scores.")
    return " ".join(sentences)


def _describe_interaction(test: Row, adjustment_note: str = "") -> str:
    subject = f"The {test['term']} interaction{adjustment_note}"
    if "p_log_odds" not in test:
        return f"{subject} was {_format_verdict(test)}."
    odds = {name: test[f"{name}_log_odds"] for name in ("f", "df1", "df2", "p")}
    in_odds = "untestable, with a mean at an end of the scale" if math.isnan(odds["p"]) else _format_verdict(odds)
    if not test["significant"] and (test["p"] < ALPHA or odds["p"] < ALPHA):
        reversal = ", but in the other direction" if test["p"] < ALPHA and odds["p"] < ALPHA else ""
        return (
            f"{subject} is not established, since it may come from the ends of the scale alone. In the score it was "
            f"{_format_verdict(test)}. In log odds it was {in_odds}{reversal}."
        )
    if math.isnan(odds["p"]):
        return f"{subject} was {_format_verdict(test)}."
    return f"{subject} was {_format_verdict(test)}, and likewise in log odds, {_format_f_test(odds)}."


def _format_group_phrase(row: Row) -> str:
    return "" if row["group"] == OVERALL else f" in {row['group']}"


def _describe_age_slopes(study: Study) -> str:
    rows = study.get_rows("age")
    if not 0 < len(rows) <= MAX_LISTED_LEVEL_COUNT:
        return ""
    slopes, omissions = [], []
    for row in rows:
        if isinstance(row.get("determined_by"), str):
            omissions.append(
                f"No slope on age is given{_format_group_phrase(row)}: one {study.noun} ({row['determined_by']}) "
                "is so far from the others in age as to decide it."
            )
        elif row["df"] >= MIN_DF:
            slopes.append(study.format_change(row, "slope") + _format_group_phrase(row))
        else:
            omissions.append(
                f"No slope on age is given{_format_group_phrase(row)}: the data give it no usable interval."
            )
    sentences = [f"With each year of age, {study.scale.label} changed by {format_list(slopes)}."] if slopes else []
    return " ".join([*sentences, *omissions])


def _describe_separation(study: Study) -> str:
    note = ", with no adjustment" if "adjustment" in study.tables else ""
    note = ", not adjusted for age" if study.has_ages else note
    return " ".join(
        f"For {study.noun}s' mean scores{note}, the area under the ROC curve was {row['auc']:.2f}"
        f"{format_confidence_interval(row)}, taking {row['higher']} as the higher group."
        for row in study.get_rows("auc")
    )


def _describe_reliability(study: Study) -> str:
    rows = study.get_rows("reliability")
    if not 0 < len(rows) <= MAX_LISTED_LEVEL_COUNT:
        return ""
    pooled = " with the groups pooled" if study.groups else ""
    alphas = [
        f"{row['alpha']:.2f}{format_confidence_interval(row)}{_format_group_phrase(row) or pooled}" for row in rows
    ]
    return f"Cronbach's alpha was {format_list(alphas)}."


def _describe_agreement(study: Study) -> str:
    rows = {row["measure"]: row for row in study.get_rows("agreement") if not math.isnan(row["value"])}
    ticked_count = study.tables["trials"].get("ticked", pd.Series()).eq(1).sum()
    ticked_note = ""
    if ticked_count and "rater" in study.tables["trials"]:
        ticked_note = f"Ticked responses ({ticked_count:,}) agree with the rater by construction, and do not count."
    if not rows:
        return ticked_note
    agreement = rows["agreement"]
    # Runs of format 3 and earlier have no `top_mark`, and used the highest mark.
    top_mark = agreement.get("top_mark", study.tables["marks"]["rater"].max())
    text = (
        f"Verbatim scoring agreed with the rater's top mark ({top_mark:g}) on {agreement['value']:.1%} of "
        f"{format_count(agreement['cases'], 'trial')}{format_confidence_interval(agreement, 100, 1)}"
    )
    if "kappa" in rows:
        text += f", kappa = {rows['kappa']['value']:.2f}{format_confidence_interval(rows['kappa'])}"
    kinds = {"trials": ("Spearman's rho", "trials"), "participants": ("Pearson's r", f"{study.noun}s' means")}
    correlations = [
        f"{name} = {rows[measure]['value']:.3f}{format_confidence_interval(rows[measure], digits=3)} over {unit}"
        for measure, (name, unit) in kinds.items()
        if measure in rows
    ]
    if correlations:
        text += f". The correlation of {study.scale.label} with the marks was {format_list(correlations)}"
    return f"{text}. {ticked_note}".rstrip()


def _describe_group_ages(study: Study) -> str:
    sentences = []
    for factor in study.factors:
        rows = [row for row in study.get_rows("group_ages") if row["factor"] == factor]
        if len(rows) > MAX_LISTED_LEVEL_COUNT:
            sentences.append(f"The ages by {factor} are in group_ages.csv.")
        elif rows:
            ages = [f"{_format_age(row)} for {row['level']}" for row in rows]
            sentences.append(f"By {factor}, mean age was {format_list(ages)}.")
    for row in study.get_rows("adjustment"):
        if not row["factor"]:
            names = _format_names(row["covariates"])
            sentences.append(f"No comparison is adjusted for {names}, since {row['not_adjusted_because']}.")
    return " ".join(sentences)


def _format_adjustment_note(study: Study, test: Row) -> str:
    """Return a parenthetical such as ", adjusted for age,", or "" if `test` compares no groups or has no covariates."""
    factors = set(_get_term_factors(study, test)).difference(AGE_COLUMNS)
    if not any(factor in study.groups or is_group_column(factor) for factor in factors):
        return ""
    adjusted_for = test.get("adjusted_for", "")
    if adjusted_for:
        lacks_age = study.has_ages and AGE not in adjusted_for.split(", ")
        return f", adjusted for {_format_names(adjusted_for)}{' but not for age' if lacks_age else ''},"
    if "adjustment" in study.tables:
        return f", not adjusted for {_format_names(study.get_rows('adjustment')[0]['covariates'], 'or')},"
    return ", not adjusted for age," if study.has_ages else ""


def _describe_adjustment(study: Study, test: Row) -> list[str]:
    """Say whom the adjusted `test` of a main effect excludes, or why it is not adjusted."""
    for row in study.get_rows("adjustment"):
        if row["factor"] != test["term"]:
            continue
        names = _format_names(row["covariates"], "or")
        if not test["adjusted_for"]:
            reason = row["not_adjusted_because"] or "some combinations of levels have too few participants"
            return [f"Any difference may be one of {names}, for which it cannot be adjusted: {reason}."]
        if row["incomplete_participants"]:
            return [
                f"That comparison excludes {format_count(row['incomplete_participants'], study.noun)} with no {names}."
            ]
    return []


def _get_term_factors(study: Study, test: Row) -> list[str]:
    return [test["term"]] if test["term"] in study.factors else list(test["term"].split(CROSS))


def _format_names(columns: str, conjunction: str = "and") -> str:
    return format_list(["age" if column == AGE else column for column in columns.split(", ")], conjunction)


def _format_age(row: Row) -> str:
    if not row["n"]:
        return "unknown"
    if row["youngest"] == row["oldest"]:
        return f"{row['mean']:.1f} months"
    return f"{row['mean']:.1f} months (SD {row['sd']:.1f}, range {row['youngest']:.0f} to {row['oldest']:.0f})"
