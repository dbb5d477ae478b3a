import json
import unicodedata

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForMaskedLM, AutoTokenizer

import memling
from memling.lm.scoring import engine
from memling.lm.scoring import sentences as scoring
from tests.conftest import get_directory_from_environment, gpu, run_python
from tests.evaluate.inputs import format_json_lines, save_word_level_model
from tests.lm.reference import compute_pseudo_log_likelihood

TEXTS = ["the dog plays.", "no", "look at those cats.", "the dog plays.", "the cat plays.", "Müller <mask> 猫"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])
@pytest.mark.parametrize("values", [1, 5000, 1 << 22])
def test_scores_equal_masking_one_token_at_a_time(trained, monkeypatch, values, device):
    monkeypatch.setattr(engine, "MIN_TOKENS_PER_BATCH", 1)
    monkeypatch.setitem(engine.VALUES_PER_BATCH, device, values)
    model, tokenizer = (auto.from_pretrained(trained.path / "model") for auto in (AutoModelForMaskedLM, AutoTokenizer))
    scores = memling.score(trained.path, TEXTS, device=device)
    assert scores["text"].tolist() == TEXTS
    assert scores["log_prob"].tolist() == pytest.approx(
        [compute_pseudo_log_likelihood(model, tokenizer, t) for t in TEXTS], abs=1e-4
    )
    assert scores["tokens"][0] == 4


def test_score_depends_neither_on_spaces_around_it_nor_on_other_sentences(trained):
    (alone,) = memling.score(trained.path, ["Milk is good"])["log_prob"]
    scores = memling.score(trained.path, [" Milk is good ", "the dog " * 12, "Milk is food"])
    assert scores["log_prob"][0] == pytest.approx(alone, abs=1e-5)


def test_text_files_and_tables_give_the_same_scores(trained, write):
    files = [write("a.txt", "yes, dear\r\n\r\n=no\r\n"), write("a.csv", "id;Sentence\n1;yes, dear\n2;'=no\n")]
    assert all(memling.score(trained.path, f).equals(memling.score(trained.path, ["yes, dear", "=no"])) for f in files)


def test_sentence_too_long_for_the_model_is_named(trained, write, tmp_path):
    with pytest.raises(memling.InputError, match=r"a\.txt, line 3.*31 tokens, and the model takes 30"):
        memling.score(trained.path, write("a.txt", "dog " * 30 + "\n\n" + "dog " * 31))
    task = write("task.jsonl", format_json_lines([("a", "b"), ("a", "dog " * 31)]))
    with pytest.raises(memling.InputError, match=r"task\.jsonl, line 2"):
        memling.evaluate_model(trained.path, task, tmp_path / "run")


MINICONS = """
import json, sys
from minicons import scorer
directory, kind, *texts = sys.argv[1:]
reduce = lambda x: x.sum(0).item()
if kind == "causal":
    scores = scorer.IncrementalLMScorer(directory, "cpu").sequence_score(texts, reduce, bos_token=True)
else:
    scores = scorer.MaskedLMScorer(directory, "cpu").sequence_score(texts, reduce, PLL_metric=kind)
print(json.dumps(scores))
"""


@pytest.mark.parametrize(
    ("model", "variant"),
    [
        ("ours", "original"),
        ("ours", "within_word_l2r"),
        ("masked", "original"),
        ("masked", "within_word_l2r"),
        ("causal", "causal"),
    ],
)
def test_scores_equal_those_of_minicons(trained, transformers_models, monkeypatch, model, variant):
    monkeypatch.setattr(engine, "MIN_TOKENS_PER_BATCH", 40)
    monkeypatch.setitem(engine.VALUES_PER_BATCH, "cpu", 5000)
    directory, texts = transformers_models.get(model, trained.path / "model"), [*TEXTS[:5], "unheard wordforms split"]
    reference = json.loads(
        run_python("-c", MINICONS, directory, variant, *texts, path=get_directory_from_environment("MEMLING_ORACLES"))
    )
    native = memling.score(directory, texts, pll="within_word" if "word" in variant else "original", device="cpu")
    assert native["log_prob"].tolist() == pytest.approx(reference, abs=1e-3)


@gpu
@pytest.mark.parametrize("kind", ["masked", "causal"])
def test_other_models_score_the_same_on_a_gpu(transformers_models, kind):
    cpu, cuda = (
        memling.score(transformers_models[kind], TEXTS, device=device)["log_prob"].tolist()
        for device in ("cpu", "cuda")
    )
    assert cuda == pytest.approx(cpu, abs=1e-3)


@pytest.mark.parametrize("model", ["ours", "causal"])
def test_word_and_token_scores_sum_to_sentence_scores(trained, transformers_models, model):
    directory, texts = transformers_models.get(model, trained.path), ["she hasn't seen Müller", "ice-cream  猫 dog"]
    sentences, words, tokens = (memling.score(directory, texts, by=by) for by in ("sentence", "word", "token"))
    assert words["word"].tolist() == " ".join(texts).split()
    assert words["tokens"].iloc[-1] == 1 and words["log_prob"].iloc[-1] == tokens["log_prob"].iloc[-1]
    for table in (words, tokens):
        sums = table.groupby("sentence")[["log_prob", "tokens"]].sum().to_numpy()
        assert sums == pytest.approx(sentences[["log_prob", "tokens"]].to_numpy())


@pytest.mark.parametrize("by", ["word", "token"])
def test_repeated_sentence_gets_its_rows_each_time(trained, by):
    table = memling.score(trained.path, ["the dog", "", "no", " the dog"], by=by)
    assert table["sentence"].tolist() == [1, 1, 3, 4, 4]
    assert table["text"].tolist() == ["the dog", "the dog", "no", "the dog", "the dog"]
    assert table["log_prob"][:2].tolist() == table["log_prob"][3:].tolist()


@pytest.mark.parametrize("by", ["sentence", "word"])
def test_no_break_spaces_and_decomposed_accents_score_as_the_clean_text(trained, by):
    clean = "the café is here"
    texts = [clean, clean.replace(" ", "\u00a0"), unicodedata.normalize("NFD", clean), "\u200bthe ca\u00adfé is here"]
    scores = memling.score(trained, texts, by=by)
    assert list(dict.fromkeys(scores["text"])) == texts
    assert scores["log_prob"].tolist() == scores["log_prob"][: len(scores) // 4].tolist() * 4


@given(st.text())
def test_clean_text_is_idempotent(text):
    assert scoring.clean_text(scoring.clean_text(text)) == scoring.clean_text(text)


def test_unknown_tokens_are_counted_by_sentence_word_and_token(tmp_path):
    model = save_word_level_model(tmp_path, "la knabino legas libron . a b c d e".split())
    texts = ["la knabino ĝĝĝ libron .", "la knabino legas libron ."]
    assert memling.score(model, texts)["unknown_tokens"].tolist() == [1, 0]
    for by in ("word", "token"):
        assert memling.score(model, texts, by=by)["unknown_tokens"].tolist() == [0, 0, 1] + [0] * 7


def test_quotes_in_a_tsv_file_never_join_rows(trained, write):
    path = write("a.tsv", 'id\ttext\n1\t"Come here.\n2\tSit down."\n')
    assert memling.score(trained, path)["text"].tolist() == ['"Come here.', 'Sit down."']


@pytest.mark.parametrize("name", ["words.csv", "words.txt"])
def test_word_list_without_a_header_keeps_every_row(trained, write, name):
    words = ["dog", "cat", "sentence", "text", "ball"]
    assert memling.score(trained, write(name, "\n".join(words)))["text"].tolist() == words


def test_table_in_a_txt_file_is_not_scored_as_sentences(trained, write):
    with pytest.raises(memling.InputError, match=r"line 1.*tab"):
        memling.score(trained, write("a.txt", "id\ttext\n1\tthe dog\n"))


def test_sentences_may_be_a_dataframe_a_generator_or_in_another_encoding(trained, write):
    expected = memling.score(trained, ["el niño", "no"])
    assert memling.score(trained, pd.DataFrame({"text": ["el niño", "no"]})).equals(expected)
    assert memling.score(trained, iter(["el niño", "no"])).equals(expected)
    path = write("a.txt", "el niño\nno\n".encode("mac-roman"))
    assert memling.score(trained, path, encoding="mac-roman").equals(expected)
    assert memling.score(trained, []).empty
