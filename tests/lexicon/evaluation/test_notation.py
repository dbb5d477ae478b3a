"""Gold corpora in each notation score as the same words do with a character for each phoneme."""

# ruff: noqa: RUF001

import unicodedata

import pandas as pd
import pytest

import memling
from memling import InputError
from tests.lexicon.streams import draw_stream

WORDS = [
    [["b", "eɪ"], ["b", "i"]],
    [["s", "iː", "z"]],
    [["ð", "ə"]],
    [["l", "ʊ", "k"]],
    [["ə"]],
    [["m", "ã"], ["k", "i"]],
]
# Most utterances have one word.
UTTERANCES = [draw_stream(WORDS, 1 if seed % 3 else 4, seed) for seed in range(60)]


def format_word(word, phone=" ", syllable=" "):
    return syllable.join(phone.join(phones) for phones in word)


def format_lines(phone=" ", syllable=" ", between=" ", after=""):
    return [between.join(format_word(word, phone, syllable) + after for word in line) for line in UTTERANCES]


def score_corpus(source, **settings):
    return memling.score_segmentation(source, preset="best", seeds=2, **settings)


@pytest.fixture(scope="module")
def expected():
    lines = [line.replace("eɪ", "E").replace("iː", "I") for line in format_lines("", "")]
    return score_corpus(lines)


@pytest.mark.parametrize(
    ("lines", "settings"),
    [
        (format_lines(syllable=" ;esyll ", after=" ;esyll ;eword"), {}),
        (format_lines(syllable=" ;esyll", between="", after=" ;esyll;eword"), {}),
        (format_lines(after=" WORD_BOUNDARY"), {}),
        (format_lines(between=" | "), {}),
        (format_lines(between="|"), {}),
        (
            [unicodedata.normalize("NFD", line) for line in format_lines(between=" | ")[:30]]
            + format_lines(between=" | ")[30:],
            {},
        ),
        (format_lines("_", "_"), {"phone_separator": "_"}),
        (format_lines("_", "_", after="_"), {"phone_separator": "_"}),
        (format_lines("-", "."), {"phone_separator": "-", "syllable_separator": "."}),
        (format_lines(between=" # "), {"word_separator": " # "}),
        (format_lines("|", "|", between="||"), {"word_separator": "||", "phone_separator": "|"}),
    ],
)
def test_each_notation_gives_the_same_scores(lines, settings, expected, write):
    assert score_corpus(write("gold.txt", "\n".join(lines)), **settings).equals(expected)


def test_table_of_ipa_childes_is_scored_on_the_adults_transcription(expected, write):
    table = pd.DataFrame(
        {"gloss": "some spelling", "speaker_role": "Mother", "ipa_transcription": format_lines(after=" WORD_BOUNDARY")}
    )
    table.loc[len(table)] = ["no", "Target_Child", "n oʊ WORD_BOUNDARY"]
    assert score_corpus(write("gold.csv", table.to_csv(index=False))).equals(expected)
    assert score_corpus(table).equals(expected)


@pytest.mark.parametrize(
    ("lines", "settings", "message"),
    [
        (format_lines("_", "_"), {}, "phone_separator=_"),
        (format_lines("", ""), {"phone_separator": "_"}, "has no '_'"),
        (format_lines("", "", between=" | "), {}, "two symbols"),
        (format_lines("", "", between="|"), {}, "phone_separator"),
        ([*format_lines(after=" ;eword"), "a | b"], {}, "word_separator"),
        (["look at the doggie", "yes | no"], {}, "one word or several"),
        (format_lines(), {"phone_separator": " "}, "both words and symbols"),
        (format_lines(), {"word_separator": "\t"}, "visible mark"),
        (format_lines(), {"word_separator": "#"}, "separated by '#'"),
    ],
)
def test_ambiguous_notations_are_rejected(lines, settings, message):
    with pytest.raises(InputError, match=message):
        score_corpus(lines, **settings)


def test_files_in_different_notations_are_rejected(write):
    with pytest.raises(InputError, match=r"';eword' in a\.txt and ' ' in b\.txt"):
        score_corpus([write("a.txt", "y u ;eword g o ;eword"), write("b.txt", "yu go")])


def test_characters_can_be_declared_beside_a_mark():
    lines = ["look at the doggie", "the doggie"]
    barred = [line.replace(" ", " | ") for line in lines]
    assert score_corpus(barred, phone_separator="").equals(score_corpus(lines))
    assert score_corpus([*lines, "a | b"], word_separator=" ").equals(score_corpus([*lines, "a / b"]))
