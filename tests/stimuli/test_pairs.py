import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import memling
from memling import InputError
from memling.stimuli.design import plausibility
from memling.stimuli.design.builder import BALANCE_MEASURES, compare_conditions

THINGS = "dog cat cup box hat pig".split()
VERBS = "see want have like find take hold wash push pull drop pick".split()
OPENERS = ["", "", "now ", "so ", "and ", "then "]


def repeat_with_openers(phrase):
    """Return twelve lines that end in `phrase`, four of which have no other word."""
    return [opener + phrase for opener in OPENERS * 2]


def build_corpus(*extra_lines):
    """Return a corpus in which each verb favours one noun, all nouns are equally frequent, and lines occur twice."""
    lines = list(extra_lines)
    for number, verb in enumerate(VERBS):
        frequent_noun, rare_noun = THINGS[number % 6], THINGS[(number + 1 + number // 6) % 6]
        lines += [*repeat_with_openers(f"you {verb} the {frequent_noun}")[:6], f"you {verb} the {rare_noun}"]
    return pd.Series(lines * 2)


def design_items(corpus, **settings):
    return memling.design_stimuli(corpus, **{"pairs": 50} | settings).stimuli["item"].unique().tolist()


def check_pairs(table, lines, contrast=3, tolerance=2):
    """Check `table` against counts that are made without memling. Return each phrase's count as a whole utterance."""
    phrases = [tuple(text.split()) for text in table["text"]]
    counted_ngrams = {part for phrase in phrases for part in (phrase, phrase[-2:], phrase[-1:])}
    ends = {phrase[-1] for phrase in phrases}
    counts, utterance_counts = Counter(), Counter()
    for line in lines:
        words = tuple(re.findall(r"\w+(?:['-]\w+)*", line.lower()))
        utterance_counts[words] += 1
        for stop, word in enumerate(words, 1):
            if word in ends:
                counts.update(
                    part
                    for n in (1, 2, len(phrases[0]))
                    if n <= stop and (part := words[stop - n : stop]) in counted_ngrams
                )
    assert table["item"].value_counts().eq(2).all()
    assert table["condition"].tolist() == ["high", "low"] * (len(table) // 2)
    for high, low in zip(phrases[::2], phrases[1::2], strict=True):
        assert high[:-1] == low[:-1]
        assert counts[high] >= contrast * counts[low] > 0
        assert all(1 / tolerance <= counts[high[-n:]] / counts[low[-n:]] <= tolerance for n in (1, 2))
    return [utterance_counts[phrase] for phrase in phrases]


@pytest.mark.parametrize(("length", "contrast", "tolerance"), [(3, 3, 1.5), (4, 5, 2)])
@pytest.mark.parametrize("whole_utterance", ["free", "matched", "absent"])
def test_designed_pairs_meet_their_settings(corpus, length, contrast, tolerance, whole_utterance):
    lines = list(memling.export_corpus(corpus))
    lines += [f"well {line}" for line in lines if "park" not in line] * 3
    lines = [f"oh {line}" if " your " in line else line for line in lines]
    settings = {"length": length, "contrast": contrast, "tolerance": tolerance, "whole_utterance": whole_utterance}
    table, balance = memling.design_stimuli(pd.Series(lines), pairs=50, complete=False, **settings)
    utterance_counts = check_pairs(table, lines, contrast, tolerance)
    assert table["utterance_count"].tolist() == utterance_counts
    assert balance["ratio"][0] >= contrast
    assert table["letters"].diff()[1::2].abs().max() <= 2
    if whole_utterance == "absent":
        assert not any(utterance_counts)
    if whole_utterance == "matched":
        ratios = (np.array(utterance_counts[::2]) + 1) / (np.array(utterance_counts[1::2]) + 1)
        assert np.maximum(ratios, 1 / ratios).max() <= tolerance


def build_corpus_with_pair(high, low):
    """Return a corpus with one more pair, whose endings are made equally frequent by another prefix."""
    endings = [" ".join(phrase.split()[2:]) for phrase in (high, low)]
    return build_corpus(*repeat_with_openers(high)[:6], low, f"bring us {endings[0]}", *[f"bring us {endings[1]}"] * 6)


@pytest.mark.parametrize(
    ("high", "low", "allowed_by"),
    [
        ("we need the t", "we need the b", {"letters": True}),
        ("we need some Anna", "we need some Tom", {"names": True}),
        ("we need the bee", "we need the butterfly", {"letter_tolerance": 6}),
        ("we need, the bee", "we need, the fly", {"complete": False}),
        ("we need the big one", "we need the red one", {"complete": False}),
    ],
)
def test_unsuitable_pairs_are_excluded_unless_a_setting_allows_them(high, low, allowed_by):
    corpus = build_corpus_with_pair(high, low)
    item = " ".join(high.replace(",", "").split()[:3])
    assert item not in design_items(corpus)
    assert item in design_items(corpus, **allowed_by)


def test_pronoun_i_is_neither_a_name_nor_a_letter():
    assert "i need the" in design_items(build_corpus_with_pair("I need the bee", "I need the fly"))


def test_phrase_with_fixed_predecessor_is_a_fragment():
    corpus = build_corpus_with_pair("we need the bee", "we need the fly").str.replace(
        r".*we need", "do we need", regex=True
    )
    assert "we need the" not in design_items(corpus)
    assert "we need the" in design_items(corpus, complete=False)


def test_whole_utterances_are_matched_by_default():
    corpus = build_corpus_with_pair("we need the bee", "we need the fly").str.replace(
        r".* we need", "we need", regex=True
    )
    assert "we need the" not in design_items(corpus)
    assert "we need the" in design_items(corpus, whole_utterance="free")


def test_phrase_must_occur_in_min_transcripts(write):
    lines = build_corpus_with_pair("we need the bee", "we need the fly").tolist()
    first, second = lines[: len(lines) // 2], lines[len(lines) // 2 :]
    second.remove("we need the fly")
    files = [write("a.txt", "\n".join([*first, "we need the fly"])), write("b.txt", "\n".join(second))]
    assert "we need the" not in design_items(files)
    assert "we need the" in design_items(files, min_transcripts=1)
    assert "we need the" in design_items(write("one.txt", "\n".join(lines)))


def test_excluded_pairs_are_replaced_without_changing_the_others(write, command, tmp_path):
    corpus = write("a.txt", "\n".join(build_corpus()))
    table = memling.design_stimuli(corpus, pairs=6).stimuli
    first = table["item"].unique().tolist()
    second = design_items(corpus, pairs=6, exclude=[table["text"][1].title(), first[3]])
    assert second[:4] == [first[1], first[2], first[4], first[5]]
    assert len(set(second) - set(first)) == 2
    assert design_items(corpus, pairs=6, exclude=[first[0], first[3], second[4]])[:5] == [*second[:4], second[5]]

    marked = write("marked.csv", table.assign(Exclude=["x", *[""] * 6, "yes", "no", "", "", ""]).to_csv(index=False))
    command("stimuli", "design", corpus, "--pairs", 6, "--exclude", marked, "--out", tmp_path / "new.csv")
    assert pd.read_csv(tmp_path / "new.csv")["item"].unique().tolist() == second
    with pytest.raises(InputError, match="Exclude fewer"):
        design_items(corpus, exclude=["you"])


def test_lists_are_counterbalanced(tmp_path):
    design = memling.design_stimuli(build_corpus(), pairs=8, lists=tmp_path / "lists")
    first, second = (pd.read_csv(tmp_path / "lists" / f"list_{name}.csv") for name in design.lists)
    assert first["item"].tolist() == second["item"].tolist() != design.stimuli["item"].unique().tolist()
    assert first["item"].is_unique
    assert (first["condition"] != second["condition"]).all()
    assert first["condition"].value_counts().tolist() == [4, 4]
    assert memling.audit_stimuli(design, build_corpus())["flags"].eq("").all()


def test_model_reorders_pairs(trained):
    without_model = design_items(build_corpus())
    with_model = design_items(build_corpus(), model=trained, device="cpu")
    assert with_model != without_model
    assert sorted(with_model) == sorted(without_model)


def test_least_plausible_pair_is_ranked_last(monkeypatch):
    def score_mock(model, sentences, *, device):
        assert (model, device) == ("my-model", "cpu")
        return pd.DataFrame({"log_prob": [-50.0 if first_item in sentence else -5.0 for sentence in sentences]})

    first_item = design_items(build_corpus())[0]
    monkeypatch.setitem(vars(plausibility), "score", score_mock)
    assert design_items(build_corpus(), pairs=12, model="my-model", device="cpu")[-1] == first_item


def test_design_does_not_overwrite_another_file(write):
    path = write("mine.csv", "mine")
    with pytest.raises(InputError, match="exists"):
        memling.design_stimuli(build_corpus(), path)
    assert path.read_text() == "mine"


@pytest.mark.parametrize("pairs", [13, 20, 120])
def test_balance_intervals_cover_true_ratio_of_one(pairs):
    rng = np.random.default_rng(pairs)
    covered = []
    for _ in range(200):
        # Skewed counts, with a level that both members of a pair share. Whole utterances are often none.
        levels = rng.lognormal(np.log([30, 1, 400, 3000, 15]), [0.5, 1, 1, 1, 0.1], (pairs, 5)).repeat(2, axis=0)
        counts = rng.poisson(levels * rng.lognormal(0, 0.3, levels.shape))
        table = compare_conditions(
            pd.DataFrame(counts, columns=BALANCE_MEASURES).assign(condition=["high", "low"] * pairs)
        )
        covered += ((table["ratio_low"] <= 1) & (table["ratio_high"] >= 1)).tolist()
    assert 0.93 <= np.mean(covered) <= 0.97


def test_real_speech_gives_200_balanced_pairs(data):
    table, balance = memling.design_stimuli(data / "cds", pairs=200)
    assert len(table) == 400
    check_pairs(table, (line for file in (data / "cds").iterdir() for line in file.read_text("utf-8").splitlines()))
    assert balance["ratio"][1] < 1.5
    assert balance["ratio"][2:].between(0.95, 1.05).all()


@pytest.mark.parametrize("lists", ["lists", "lists/list_B.csv", "new.csv"])
def test_unusable_lists_path_is_refused_before_anything_is_written(lists, write, tmp_path):
    existing = write("lists/list_B.csv", "an earlier list")
    with pytest.raises(InputError, match="--lists"):
        memling.design_stimuli(build_corpus(), tmp_path / "new.csv", lists=tmp_path / lists, exclude=["see"])
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [existing]
