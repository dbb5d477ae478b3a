"""The challenge's reading measure, on invented sentences and times."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import memling
from benchmarks.surprisal import ReferenceModel
from memling.corpus import synthetic
from memling.evaluate.intervals import PairedSample, TaskSample, estimate_mean_change, estimate_mean_score
from memling.evaluate.metrics import compute_metric
from memling.evaluate.reading_times.regression import REGRESSIONS
from memling.evaluate.reading_times.report import build_reading_section, format_reading_finding
from memling.lm.loading import load_pretrained
from tests.evaluate.inputs import build_pair_items, copy_model_with_edits

TIMES = ["RTfirstfix", "RTfirstpass", "RTgopast", "RTrightbound", "self_paced_reading_time"]


def generate_reading_table(sentences=10):
    rows = []
    for number, sentence in enumerate(synthetic.generate_level(3, sentences, 2)):
        words = [*sentence.split()[:6], "Zyxx."]
        for index in range(1, len(words)):
            previous = (" ".join(words[: index - 1]), words[index - 1]) if index > 1 else ("", "")
            rows.append((number, " ".join(words[:index]), words[index], index, len(words[index]), *previous))
    table = pd.DataFrame(rows, columns="sent_id item word context_length length prev_item prev_word".split())
    table[["Subtlex_log10", *TIMES]] = np.random.default_rng(0).uniform(1, 9, (len(table), 6))
    table.loc[3, "Subtlex_log10"] = np.nan
    return table.assign(prev_length=table["prev_word"].str.len())


def compute_reference_gain(items, regression):
    def compute_r_squared(predictors, times):
        design = np.column_stack([np.ones(len(times)), *predictors])
        return 1 - np.var(times - design @ np.linalg.lstsq(design, times, rcond=None)[0]) / np.var(times)

    gains = []
    for name in regression.measures:
        complete = items.dropna(subset=[*regression.controls, name])
        controls = [complete[control] for control in regression.controls]
        baseline = controls + [first * second for first, second in combinations(controls, 2)]
        without, with_it = (
            compute_r_squared(baseline, complete[name]),
            compute_r_squared([*baseline, complete["surprisal"]], complete[name]),
        )
        gains.append(100 * (with_it - without) / (1 - without))
    return np.mean(gains)


@pytest.mark.parametrize("kind", ["causal", "masked", "mntp"])
def test_surprisals_and_scores_equal_the_reference(trained, transformers_models, write, tmp_path, kind):
    directory = trained.path / "model" if kind == "masked" else transformers_models["causal"]
    if kind == "mntp":
        directory = copy_model_with_edits(
            transformers_models["masked"], tmp_path / "mntp", config={"masked_next_token_prediction": True}
        )
    assert load_pretrained(directory).kind == kind
    table, reference = generate_reading_table(), ReferenceModel(directory, kind)
    table.loc[5, "RTgopast"] = np.nan
    for copy in ("fast_eval", "full_eval"):
        write(f"data/{copy}/reading/reading_data.csv", table.to_csv())
    run = memling.evaluate_model(directory, tmp_path / "data", tmp_path / "run", limit=5)

    items = run.table("reading").query("task == 'self_paced'")
    words, previous = table[["item", "word"]].to_numpy(), table[["prev_item", "prev_word"]].to_numpy()
    np.testing.assert_allclose(
        items["surprisal"], [reference.compute_reading_surprisal(*pair) for pair in words], atol=1e-3
    )
    expected = [reference.compute_reading_surprisal(*pair) if pair[0] else np.nan for pair in previous]
    np.testing.assert_allclose(items["previous_surprisal"], expected, atol=1e-3)
    scores = run.table("scores")
    assert scores["score"].tolist() == pytest.approx(
        [compute_reference_gain(items, each) for each in REGRESSIONS.values()]
    )
    assert scores["set_apart"].tolist() == [1, 11]
    assert f"{scores['score'][0]:.2f}% in eye tracking" in format_reading_finding(run)
    assert build_reading_section(run).image


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (generate_reading_table().assign(length="long"), "line 2: length must be a number"),
        (generate_reading_table(1), "complete rows"),
        (generate_reading_table().drop(columns="length"), "lacks these columns.*: length"),
    ],
)
def test_invalid_table_is_reported(trained, write, tmp_path, table, message):
    with pytest.raises(memling.InputError, match=message):
        memling.evaluate_model(trained, write("reading_data.csv", table.to_csv()), tmp_path / "run")


def simulate_words(rng, effect, sentences=25):
    """Two models' items. Sentences differ in surprisal and in times, and the true gain is the same for each measure."""
    sentence = np.repeat(np.arange(sentences), 8)

    def sample_clustered():
        return np.sqrt(0.3) * rng.normal(size=sentences)[sentence] + np.sqrt(0.7) * rng.normal(size=len(sentence))

    shared, noise = sample_clustered(), sample_clustered()
    columns = {name: rng.normal(size=len(sentence)) for name in REGRESSIONS["self_paced_gain"].controls}
    for regression in REGRESSIONS.values():
        columns |= {name: effect * shared + 0.8 * noise + 0.6 * sample_clustered() for name in regression.measures}
    words = pd.DataFrame(columns).assign(sentence=sentence)
    true_gain = 100 * (0.8 * effect) ** 2 / (1 + effect**2)
    return [words.assign(surprisal=0.8 * shared + 0.6 * sample_clustered()) for _ in range(2)], true_gain


@pytest.mark.parametrize("effect", [0, 0.4])
def test_intervals_cover_the_true_gain_and_equal_models_seldom_differ(effect):
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        (first, second), true_gain = simulate_words(rng, effect)
        samples = [TaskSample(metric, first) for metric in REGRESSIONS]
        estimates = [estimate_mean_score(samples[1:]), estimate_mean_score(samples)]
        change = estimate_mean_change([PairedSample(metric, first, second) for metric in REGRESSIONS])
        covered.append([each.low <= true_gain <= each.high for each in estimates] + [change.low <= 0 <= change.high])
    # The bound allows three standard errors of the simulation itself.
    assert np.mean(covered, axis=0).min() >= 0.865


@pytest.mark.parametrize("effect", [-0.4, 0.4])
def test_slope_equals_the_least_squares_coefficient(effect):
    (words, _), _ = simulate_words(np.random.default_rng(0), effect)
    words, regression = words.assign(self_paced=300 + 20 * words["self_paced"]), REGRESSIONS["self_paced_gain"]
    controls = [words[name] for name in regression.controls]
    products = [first * second for first, second in combinations(controls, 2)]
    design = np.column_stack([np.ones(len(words)), *controls, *products, words["surprisal"]])
    slope, low, high = regression.estimate_slopes(words)["self_paced"]
    assert slope == pytest.approx(np.linalg.lstsq(design, words["self_paced"])[0][-1])
    assert low < slope < high and np.sign(low) == np.sign(high) == np.sign(effect)


def test_negative_slope_is_shown_and_not_called_an_explanation(transformers_models, write, tmp_path):
    table, runs = generate_reading_table(), {}
    first = memling.evaluate_model(
        transformers_models["causal"], write("first.csv", table.to_csv()), tmp_path / "first"
    )
    surprisals = first.table("reading").query("task == 'self_paced'")["surprisal"].to_numpy()
    for slope in (5, -5):
        times = table.assign(**{name: 500 + table[name] + slope * surprisals for name in TIMES})
        file = write(f"times{slope}.csv", times.to_csv())
        runs[slope] = run = memling.evaluate_model(transformers_models["causal"], file, tmp_path / f"run{slope}")
        assert run.table("reading_slopes")["slope"].tolist() == pytest.approx([slope] * 5, abs=0.5)
        finding = format_reading_finding(run)
        assert f"{run.table('reading_slopes')['slope'][0]:+.2f}" in finding
        assert ("surprisal explains" in finding, "sign is wrong" in finding) == (slope > 0, slope < 0)
    other = memling.evaluate_model(transformers_models["masked"], file, tmp_path / "other")
    assert memling.compare([runs[-5], other]).suites[["sign_p", "wilcoxon_p"]].isna().all(axis=None)


def test_a_gain_can_be_averaged_with_an_accuracy_and_constant_surprisal_gains_nothing():
    (words, _), _ = simulate_words(np.random.default_rng(0), 0.4)
    estimate = estimate_mean_score(
        [TaskSample("self_paced_gain", words), TaskSample("accuracy", build_pair_items([1, 0] * 50))]
    )
    assert estimate.low < estimate.value == (compute_metric("self_paced_gain", words) + 50) / 2 < estimate.high
    assert compute_metric("eye_tracking_gain", words.assign(surprisal=3.0)) == 0
