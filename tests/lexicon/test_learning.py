import pandas as pd
import pytest

import memling
from memling import InputError, Lexicon
from memling.corpus.lines import as_lines
from memling.lexicon.learning import learn_stages
from memling.lexicon.report import format_findings
from memling.lexicon.settings import LexiconSettings, select_memory_settings


def test_percept_lasts_exactly_a_thousand_lines():
    def learn_activations(lines):
        settings = LexiconSettings(slots=[1], sample=1.0, order="file")
        return next(learn_stages([as_lines(["ab"] + ["x"] * (lines - 1))], settings)).activations

    assert learn_activations(999) == {"ab": 0.001}
    assert learn_activations(1000) == {}


def test_percepts_grow_with_the_slots_and_carry_over():
    stages = [as_lines([letter * 400] * 10) for letter in "abcd"]
    *_, last = learn_stages(stages, LexiconSettings(sample=1.0))
    sizes = {letter: sorted(len(p) for p in last.activations if p[0] == letter) for letter in "abcd"}
    assert sizes == {
        letter: list(range(2, max_length + 1)) for letter, max_length in zip("abcd", (12, 15, 18, 21), strict=True)
    }


@pytest.mark.parametrize("order", ["file", "shuffled"])
def test_tenth_of_lines_is_sampled_in_requested_order(order):
    lines = as_lines(f"{chr(0x4E00 + number)}x" for number in range(500))
    (lexicon,) = learn_stages([lines], LexiconSettings(slots=[4], order=order))
    latest_first = list(lexicon.activations)
    assert len(latest_first) == 50
    assert (latest_first == sorted(latest_first, reverse=True)) == (order == "file")


def test_learning_is_seeded_saved_and_never_overwrites(corpus, tmp_path):
    path = tmp_path / "lexicon.json"
    learned = memling.learn_lexicon(corpus, path)
    assert learned.activations == memling.learn_lexicon(corpus, path).activations
    assert learned.activations != memling.learn_lexicon(corpus, seed=1).activations
    with pytest.raises(InputError, match="exists"):
        memling.learn_lexicon(corpus, path, seed=1)
    assert Lexicon.load(path).activations == learned.activations


@pytest.mark.parametrize(
    ("preset", "expected_keys"),
    [
        ("paper", set()),
        ("parser", set()),
        ("unigram", {"floor", "novelty"}),
        ("best", {"floor", "novelty", "vowel_cost"}),
        ("puddle", set()),
    ],
)
def test_only_settings_that_the_memory_reads_are_selected(preset, expected_keys):
    values = LexiconSettings.resolve(preset).model_dump(mode="json")
    keys = select_memory_settings(values).keys()
    assert keys & {"floor", "novelty", "vowel_cost", "exponent", "spacing"} == expected_keys
    assert ("forgetting" in keys) == (preset != "puddle")
    assert select_memory_settings(values | {"memory": "my_module:MyMemory"}).keys() == values.keys()
    assert select_memory_settings(values, has_lexicon=False).keys() & {"memory", "forgetting", "seed"} == {"seed"}


def test_one_line_is_enough(write):
    assert len(memling.learn_lexicon(write("a.txt", "look at the dog")))


def test_more_symbols_than_there_are_characters_below_the_surrogates():
    lines = as_lines(f"s{number} t{number}" for number in range(30_000))
    settings = LexiconSettings.resolve("words", overrides={"slots": [2], "forgetting": 0.0})
    assert set(next(learn_stages([lines], settings)).activations) == set(lines.to_pylist())


def test_trace_matches_learned_lexicon(corpus, tmp_path):
    lexicon = memling.learn_lexicon(corpus, curve="power")
    first = memling.trace_lexicon(corpus, tmp_path, curve="power").table("activations")["percept"].unique().tolist()
    run = memling.trace_lexicon(corpus, tmp_path, ["<b>", other := list(lexicon.activations)[20]], curve="power")
    last = run.table("activations").groupby("percept", sort=False)["activation"].last().to_dict()
    assert len(first) == 6
    assert last == {percept: lexicon.activations.get(percept, 0) for percept in [*first, "<b>", other]}
    assert run.table("growth")["percepts"].iloc[-1] == len(lexicon)


def test_finding_gives_the_range_of_the_last_stage(corpus, tmp_path):
    run = memling.trace_lexicon(corpus, tmp_path, sample=0.02)
    sizes = run.table("growth").query("stage == 4")["percepts"]
    assert (
        f"Counted {len(sizes)} times in the last stage, it held from {min(sizes)} to {max(sizes)}."
        in format_findings(run)[0]
    )


def test_traced_percept_does_not_affect_learning(tmp_path):
    lines = ["ab ba", "abab", "b aab", "ba ba ab"] * 5
    unknown_percept = "".join(map(chr, range(0x4E00, 0x4E00 + 100)))
    theory = {"preset": "best", "vowels": "", "novelty": 5.0}
    learned = memling.learn_lexicon(lines, **theory).activations
    run = memling.trace_lexicon(lines, tmp_path, [*learned, unknown_percept], **theory)
    assert run.table("activations").groupby("percept")["activation"].last().to_dict() == learned | {unknown_percept: 0}


def test_files_dataframes_and_iterables_give_one_lexicon(write):
    lines = ["look at the dog", "the dog sleeps", "look at that"] * 9
    sources = write("a.txt", "\n".join(lines)), pd.DataFrame({"text": lines}), iter(lines)
    first, *others = (memling.learn_lexicon(source, sample=1.0).activations for source in sources)
    assert first and others == [first, first]


@pytest.mark.parametrize("settings", [{"seeds": 10**6}, {"seed": 2**64}, {"slots": [4] * 21}, {"unit_length": 10**6}])
def test_out_of_range_settings_create_no_run_directory(settings, tmp_path):
    with pytest.raises(InputError, match=next(iter(settings))):
        memling.score_segmentation(["the dog"], tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_vowels_that_the_text_lacks_are_rejected(tmp_path):
    with pytest.raises(InputError, match="None of the vowels"):
        memling.trace_lexicon(["b a b i"], tmp_path / "run", preset="best", primitives="symbols", vowels="ai")
    assert not (tmp_path / "run").exists()
