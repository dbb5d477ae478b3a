from itertools import pairwise

import pandas as pd
import pytest

import memling
from memling import InputError
from memling.corpus.words import split_words


@pytest.fixture(scope="module")
def utterances(corpus):
    return {" ".join(split_words(line)) for line in memling.export_corpus(corpus)}


@pytest.mark.parametrize("length", [3, 5])
def test_scrambled_sentence_has_same_words_and_no_shared_bigram(corpus, utterances, length):
    table, balance = memling.design_stimuli(corpus, kind="scrambled", length=length, pairs=5)
    assert table["condition"].tolist() == ["sentence", "scrambled"] * 5
    for sentence, scrambled in zip(table["text"][::2], table["text"][1::2], strict=True):
        assert sentence in utterances
        assert scrambled not in utterances
        assert sorted(sentence.split()) == sorted(scrambled.split())
        assert not set(pairwise(sentence.split())) & set(pairwise(scrambled.split()))
    assert balance.set_index("measure").loc["letters", "ratio"] == 1
    assert memling.audit_stimuli(table, corpus)["scored_words"].equals(table["text"])


def test_sentences_increase_in_length(corpus, utterances, command, tmp_path):
    sizes = ("--set", "lengths=[5, 3, 4]", "--set", "per_length=4")
    printed = command("stimuli", "design", corpus, "--kind", "lengths", *sizes, "--out", tmp_path / "a.csv")
    assert "12 sentences" in printed.out
    table = pd.read_csv(tmp_path / "a.csv")
    assert table["text"].str.split().str.len().tolist() == table["length"].tolist() == [3] * 4 + [4] * 4 + [5] * 4
    assert set(table["text"]) <= utterances
    assert table["item"].is_unique


@pytest.mark.parametrize("settings", [{"kind": "scrambled", "pairs": 6}, {"kind": "lengths", "lengths": [4]}])
def test_seed_determines_sentences_and_exclusion_preserves_the_others(corpus, settings):
    def design_texts(**overrides):
        return memling.design_stimuli(corpus, **settings, **overrides).stimuli["text"].tolist()

    first = design_texts()
    assert first == design_texts() != design_texts(seed=1)
    excluded_count = 2 if settings["kind"] == "scrambled" else 1
    after_exclusion = design_texts(exclude=first[:1])
    assert after_exclusion[:-excluded_count] == first[excluded_count:]
    assert after_exclusion[-1] not in first


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "lengths", "pairs": 5}, "takes `lengths` and `per_length`"),
        ({"per_length": 5}, "takes `pairs` and `length`"),
        ({"kind": "lengths", "lengths": [3, 15]}, "No sentence of 15 words"),
        ({"length": 15}, "No pair"),
    ],
)
def test_unsatisfiable_settings_are_rejected(corpus, settings, message):
    with pytest.raises(InputError, match=message):
        memling.design_stimuli(corpus, **settings)
