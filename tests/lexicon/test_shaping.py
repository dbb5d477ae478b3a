from itertools import pairwise, product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import memling
from memling import Lexicon
from memling.corpus.lines import as_lines
from memling.lexicon import shaping
from memling.lexicon.backends import trie


@given(st.dictionaries(st.text("aé ", min_size=1, max_size=7), st.integers(1, 4), max_size=60), st.text("aé x"))
def test_trie_equals_plain_shaping(activations, line):
    # Joined percepts make sure that the long ones occur.
    line += "".join(activations)
    lexicon, lines = Lexicon(activations), as_lines([line])
    for view, mark in product(("coarse", "fine"), (" ", "\n")):
        assert lexicon.shape_lines(lines, view, mark) == lexicon.shape_lines(lines, view, mark, backend="plain")


@given(st.lists(st.text("ab🙂é ", min_size=1, max_size=5)), st.lists(st.text("ab🙂éè ", max_size=12), max_size=30))
def test_interleaved_lines_are_shaped_independently(percepts, texts):
    lexicon = Lexicon({percept: 1 + index % 3 for index, percept in enumerate(percepts)})
    lines = as_lines(["left out", *texts])[1:]
    for view in ("coarse", "fine"):
        assert lexicon.shape_lines(lines, view, "\n") == lexicon.shape_lines(lines, view, "\n", backend="plain")


def test_text_of_several_batches_with_a_lexicon_of_many_branches():
    rng = np.random.default_rng(0)
    characters = list(map(chr, [*range(1, 10), *range(33, 700)]))
    percepts = ["".join(rng.choice(characters, size)) for size in rng.integers(1, 4, 5000)]
    lexicon = Lexicon(dict(zip(percepts, 1 + rng.random(len(percepts)), strict=True)))
    texts = ["".join(percepts[index] for index in rng.integers(len(percepts), size=5)) for _ in range(300)]
    copies = 3 * trie.BATCH_BYTES // len("".join(texts).encode())
    for view in ("coarse", "fine"):
        expected = lexicon.shape_lines(as_lines(texts), view, backend="plain").to_pylist()
        assert lexicon.shape_lines(as_lines(texts * copies), view).to_pylist() == expected * copies


def test_edit_to_the_plain_rule_takes_effect(monkeypatch):
    monkeypatch.setattr(shaping, "split_percept", lambda activations, percept: [percept[:1], percept[1:]])
    assert list(memling.shape_corpus(Lexicon({"ended": 1}), ["it ended"], "fine", backend="plain")) == ["i t e nded"]


def test_both_back_ends_shape_symbols_whose_codes_look_like_spaces():
    symbols = [f"s{number}" for number in range(200)]
    lexicon = Lexicon({" ".join(pair): 1 for pair in pairwise(symbols)}, primitives="symbols")
    assert lexicon.shape(" ".join(symbols), backend="plain") == lexicon.shape(" ".join(symbols))


def test_papers_examples():
    lexicon = Lexicon(dict.fromkeys(["She ", "was a ", "was ", "be", "aut", "if", "ul ", "girl.", "gi", "rl."], 1))
    assert lexicon.shape("She was a beautiful girl.", "coarse") == "She was a be aut if ul girl."
    assert lexicon.shape("She was a beautiful girl.", "fine") == "She was a be aut if ul gi rl."
    assert Lexicon({"end": 5.0, "ed": 9.0, "ended": 2.0}).shape("ended", "fine") == "end ed"


def test_fine_view_maximizes_mean_activation():
    lexicon = Lexicon({"aabbcc": 1, "aa": 4, "bb": 4, "cc": 4, "aab": 5, "bcc": 5})
    assert lexicon.shape("aabbcc", "fine") == "aab bcc"


def test_views_stay_aligned_with_blank_lines(write):
    path = write("a.txt", "ended\n\n  \nend\n")
    assert list(memling.shape_corpus(Lexicon({"end": 1}), path)) == ["end e d", "", "", "end"]


def test_symbol_lexicon_respects_symbol_boundaries(tmp_path):
    Lexicon({"a b": 3, "c dd": 3, "a b c dd": 1, "🙂 é": 1}, primitives="symbols").save(tmp_path / "a.json")
    lexicon = Lexicon.load(tmp_path / "a.json")
    assert lexicon.shape("a b c dd aa b\n\n🙂 é c d") == "a_b_c_dd aa b\n\n🙂_é c d"
    assert lexicon.shape("a b c dd", "fine") == "a_b c_dd"
