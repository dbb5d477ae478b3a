from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

import memling
from memling.corpus import lines as lines_module
from memling.corpus.lines import as_lines, count_words
from memling.corpus.reading import read_corpus
from memling.corpus.stages import make_curriculum
from memling.lm.tokenizer_files import END, PAD, START
from memling.pretrain.data import preparation
from memling.pretrain.data.packing import Packing
from memling.pretrain.data.views import EXAMPLE_SENTENCES, build_example_table, insert_random_cuts
from memling.pretrain.settings import PretrainSettings
from memling.pretrain.tokenizers.bpe import build_stage_tokenizers, find_usable_ids, learn_merges
from memling.pretrain.tokenizers.encoding import encode_lines
from tests.conftest import MICRO
from tests.pretrain.samples import LINES_STRATEGY, TOKENIZERS


def test_vocabulary_is_the_union_and_ids_are_shared():
    first, second = (set(find_usable_ids(tokenizer).tolist()) for tokenizer in TOKENIZERS)
    assert first - second and second - first
    assert TOKENIZERS[0].get_vocab() == TOKENIZERS[1].get_vocab()
    assert first | second == set(range(5, TOKENIZERS[0].get_vocab_size()))
    assert len(second) + 5 == 268


@given(LINES_STRATEGY)
def test_stage_tokenizes_any_text_with_its_usable_tokens(lines):
    for tokenizer in TOKENIZERS:
        plain = [tokenizer.encode(line, add_special_tokens=False).ids for line in lines.to_pylist()]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(lines_module, "BLOCK_BYTES", 20)
            ids, lengths = encode_lines(tokenizer, lines)
        assert (ids.tolist(), lengths.tolist()) == ([i for line in plain for i in line], list(map(len, plain)))
        assert set(ids.tolist()) <= set(find_usable_ids(tokenizer).tolist())
        assert tokenizer.decode_batch(plain) == lines.to_pylist()


def test_unseen_scripts_decode_back_at_every_stage():
    assert all(tokenizer.decode(tokenizer.encode("ä 猫 🙂").ids[1:-1]) == "ä 猫 🙂" for tokenizer in TOKENIZERS)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=40), st.integers(3, 16))
def test_packing_loses_no_token_and_no_word(lengths, row_tokens):
    ids = np.arange(5, 5 + sum(lengths), dtype=np.uint16)
    packing = Packing(np.array(lengths), row_tokens, np.random.default_rng(0))
    rows, words = packing.build_rows(ids), packing.count_row_words(np.full(len(lengths), 3))
    actual = []
    for row in rows.tolist():
        while row and row[0] == START:
            actual.append(tuple(row[1 : row.index(END)]))
            row = row[row.index(END) + 1 :]
        assert set(row) <= {PAD}
    capacity = row_tokens - 2
    lines = [line.tolist() for line in np.split(ids, np.cumsum(lengths)[:-1])]
    assert Counter(actual) == Counter(
        tuple(line[i : i + capacity]) for line in lines for i in range(0, len(line), capacity)
    )
    assert words.sum() == pytest.approx(3 * len(lengths))
    assert all(
        set(piece) <= set(lines[line]) for piece, line in zip(actual, packing.get_piece_line_indices(), strict=True)
    )


def test_cut_separates_bpe_tokens_without_a_space():
    (tokenizer,) = build_stage_tokenizers([learn_merges([as_lines(["it ended", "end", "ed", "red bed fed"] * 9)], 300)])
    shaped = memling.Lexicon({"end": 5.0, "ed": 9.0, "ended": 2.0, "it ": 1}).shape_lines(
        as_lines(["it ended"]), "fine", "\n"
    )
    whole, cut = (encode_lines(tokenizer, lines)[0].tolist() for lines in (as_lines(["it ended"]), shaped))
    assert [list(map(tokenizer.id_to_token, ids)) for ids in (whole, cut)] == [["Ġit", "Ġended"], ["Ġit", "Ġend", "ed"]]


@given(LINES_STRATEGY, st.integers(0, 9))
def test_cuts_by_percepts_or_at_random_keep_the_text(lines, seed):
    shaped = memling.Lexicon({"aa": 1, "c '": 1, "é1": 1}).shape_lines(lines, "coarse", "\n")
    counts = np.array([line.count("\n") for line in shaped.to_pylist()])
    at_random = insert_random_cuts(lines, counts, "\n", np.random.default_rng(seed))
    assert [line.count("\n") for line in at_random.to_pylist()] == counts.tolist()
    for view in (shaped, at_random):
        ids, lengths = encode_lines(TOKENIZERS[1], view)
        each = [line.tolist() for line in np.split(ids, np.cumsum(lengths)[:-1])]
        assert TOKENIZERS[1].decode_batch(each) == lines.to_pylist()


def test_random_cuts_are_uniform():
    cut = insert_random_cuts(as_lines(["abé de"] * 3000), np.ones(3000, np.int64), " ", np.random.default_rng(0))
    assert Counter(cut.to_pylist()) == pytest.approx(dict.fromkeys(["a bé de", "ab é de", "abé d e"], 1000), abs=80)


def test_sharding_preserves_lines_and_word_count(corpus, tmp_path, monkeypatch):
    settings, actual = PretrainSettings.resolve("tiny", None, {"curriculum": False}), []
    for size in (preparation.SHARD_BYTES, 5000):
        monkeypatch.setattr(preparation, "SHARD_BYTES", size)
        run = memling.Run(tmp_path / str(size), {"kind": "pretrain"})
        preparation.prepare_stages(run, make_curriculum(read_corpus(corpus), 4), settings)
        (stage,) = preparation.load_stages(run, settings)
        ids = stage.rows[stage.rows != PAD]
        assert len(stage.rows) == len(stage.words) == run.table("stages")["rows"][0]
        actual.append((sorted(map(bytes, np.split(ids, np.flatnonzero(ids == START)))), round(stage.words.sum())))
    assert actual[0] == actual[1]


def test_token_shaping_adds_its_share_of_the_lines(corpus, tmp_path):
    cost = memling.estimate_pretraining(
        corpus, **MICRO | {"steps": None, "epochs": 1}, shaping="tokens", shaped_share=0.25
    )
    assert cost.words_seen / cost.words == pytest.approx(1.5, abs=0.05)


@pytest.mark.parametrize(
    ("curriculum", "staged", "shaping"), list(product([True, False], [True, False], ["text", "off"]))
)
def test_mechanisms_switch_off_independently(corpus, trained, tmp_path, curriculum, staged, shaping):
    switches = {"curriculum": curriculum, "staged_vocabulary": staged, "shaping": shaping}
    run = memling.pretrain_model(
        corpus, tmp_path, **MICRO | {"steps": None, "epochs": 1, "batch_tokens": 8192}, validation=0, **switches
    )
    stages = run.table("stages")
    assert len(stages) == (4 if curriculum else 1)
    assert ("coarse_tokens" in stages) == ("fine_tokens" in stages) == (shaping == "text")
    times_corpus = run.manifest["words_seen"] / count_words(read_corpus(corpus).lines).sum()
    assert 3 < times_corpus < 6 if shaping == "text" else times_corpus == 1

    files = sorted(tmp_path.glob("tokenizers/*"))
    assert len({file.read_text() for file in files}) == (4 if curriculum and staged else 1)
    last, default = (Tokenizer.from_file(str(f)) for f in (files[-1], trained.path / "tokenizers" / "stage-4.json"))
    assert set(map(last.id_to_token, find_usable_ids(last))) == set(map(default.id_to_token, find_usable_ids(default)))
    if shaping == "text":
        lexicon = memling.Lexicon.load(max(tmp_path.glob("lexicons/*")))
        assert lexicon.activations == memling.learn_lexicon(corpus).activations


def test_examples_quote_the_corpus_only_with_save_text(trained):
    assert trained.table("examples")["original"].tolist() == EXAMPLE_SENTENCES * 4
    assert "sentences are invented" in (trained.path / "report.html").read_text(encoding="utf-8")
    lines, lexicon = as_lines(["a private line"]), memling.Lexicon({"priv": 1.0, "ate": 1.0})
    table = build_example_table(1, lines, lexicon, PretrainSettings(save_text=True))
    assert table["original"].tolist() == ["a private line"] and "priv ate" in table["coarse"][0]
