import pytest
from hypothesis import given
from hypothesis import strategies as st

import memling
from memling.corpus.lines import as_lines
from memling.corpus.ngrams import Ngrams
from memling.corpus.words import Utterances, split_words
from tests.corpus.reference import count_ngrams


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("We\u2019ve got to GO, 'Anne'!", ["we've", "got", "to", "go", "anne"]),
        ("uh-oh--well...no", ["uh-oh", "well", "no"]),
        ("¿Que\u0301 pasó?", ["qué", "pasó"]),
        ("नमस्ते दुनिया।", ["नमस्ते", "दुनिया"]),
        ("- ?", []),
    ],
)
def test_split_words_normalises_text(text, words):
    assert split_words(text) == words


@given(
    st.lists(st.text("aBc ,'", max_size=14), min_size=1),
    st.lists(st.sampled_from(["a", "b", "z", "<s>", "</s>"]), min_size=1),
)
def test_words_and_ngrams_match_reference(lines, phrase):
    utterances = Utterances.from_lines(as_lines(lines))
    expected_words = [split_words(line) for line in lines]
    assert [utterances.words[i] for i in utterances.ids] == [word for words in expected_words for word in words]
    assert utterances.lengths.tolist() == [len(words) for words in expected_words]
    ngrams, expected = Ngrams(utterances), count_ngrams(expected_words, 20)
    listed = [
        pair
        for level in ngrams.iter_levels()
        for pair in zip(ngrams.decode_phrases(ngrams.get_word_ids(level)), level.counts, strict=True)
    ]
    assert sorted(listed) == sorted((" ".join(ngram), count) for ngram, count in expected.items())
    assert ngrams.count_phrases([phrase, *expected]).tolist() == [expected[tuple(phrase)], *expected.values()]


def test_phrases_are_counted_with_markers_and_never_across_utterances(write):
    path = write("a.txt", "Sit down!\nsit, sit down now\n")
    table = memling.count_phrases(path, ["sit down", "<s>Sit", "<s> sit down </s>", "down sit", "wug"])
    assert table["count"].tolist() == [2, 2, 1, 0, 0]
    assert memling.count_phrases(path, length=2, top=2)["phrase"].tolist() == ["<s> sit", "sit down"]
    assert memling.count_phrases(path, length=99).empty
