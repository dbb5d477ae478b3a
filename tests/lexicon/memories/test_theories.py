import math

import numpy as np
import pytest

import memling
from memling.corpus.lines import as_lines
from memling.lexicon.learning import learn_stages
from memling.lexicon.primitives import find_vowels
from memling.lexicon.settings import LexiconSettings
from tests.lexicon.streams import draw_stream

WORDS = ["pa bi ku", "ti bu do", "go la tu", "da ro pi"]


@pytest.mark.parametrize(("curve", "expected"), [("linear", 0.5), ("exponential", math.exp(-0.5)), ("power", 2**-0.5)])
def test_curves_after_500_lines(curve, expected):
    settings = LexiconSettings(slots=[1], sample=1.0, order="file", curve=curve)
    assert next(learn_stages([as_lines(["ab"] + ["x"] * 499)], settings)).activations == {"ab": pytest.approx(expected)}


def compute_word_preference(path, words, part_words):
    lexicons = [memling.learn_lexicon(path, preset="parser", seed=seed).activations for seed in range(5)]
    pairs = [(word, part_word) for word in words for part_word in part_words]
    return np.mean([np.sign(lexicon.get(a, 0) - lexicon.get(b, 0)) for lexicon in lexicons for a, b in pairs])


def test_parser_prefers_words_in_either_stream_layout(write):
    syllables = " ".join(draw_stream(WORDS, 180, 0)).split()
    column, row = write("a.txt", "\n".join(syllables)), write("b.txt", " ".join(syllables))
    assert compute_word_preference(column, WORDS, ["tu da ro", "pi go la"]) > 0.5
    assert len({str(memling.learn_lexicon(path, preset="parser").activations) for path in (column, row)}) == 1


def test_parser_on_saffrans_streams(data):
    streams = sorted((data / "segmentation/saffran1996_infants/complete.streams").iterdir())
    assert (
        np.mean([compute_word_preference(path, ["pA bi ku", "ti bu dO"], ["pi gO lA", "tu dA rO"]) for path in streams])
        > 0.5
    )


def test_preset_unigram_on_held_out_half_of_brent(data, write):
    lines = (data / "segmentation/brent/br-phono.txt").read_text().splitlines()
    scores = memling.score_segmentation(write("b.txt", "\n".join(lines[4895:])), preset="unigram", seeds=1)
    assert scores["token_f"]["memory"] == pytest.approx(84.7, abs=0.05)
    assert scores["token_f"]["random"] < 20


def test_preset_best_on_the_whole_of_brent(data):
    scores = memling.score_segmentation(data / "segmentation/brent/br-phono.txt", preset="best", seeds=1)
    assert scores["token_f"]["memory"] > 88


def test_vowels_are_detected_by_alternation():
    rng, parts = np.random.default_rng(0), (["p", "t", "s", "r", "st", "pr", ""], list("aié"), ["", "", "s", "t"])
    lines = ["".join(rng.choice(part) for _ in range(4) for part in parts) for _ in range(100)]
    assert set(find_vowels(as_lines(lines))) == set("aié")
    assert find_vowels(as_lines(["a", "bb"])) == ""
