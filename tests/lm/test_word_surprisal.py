import io
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

import memling
from benchmarks.surprisal import ReferenceModel
from memling.corpus import synthetic
from memling.lm.loading import load_pretrained
from memling.lm.settings import SurprisalSettings
from memling.lm.surprisal import windows
from memling.lm.surprisal.words import measure_words
from tests.conftest import MICRO

CPU = torch.device("cpu")
WORDS = " ".join(synthetic.generate_level(3, 12, 1)).split()
load_cached_model = cache(load_pretrained)


def measure_texts(directory, texts, **values):
    return measure_words(load_cached_model(directory), texts, SurprisalSettings(**values), CPU, str)


def save_small_model(directory, tokens, model):
    """A random GPT-2 whose tokenizer has only these tokens. A space is written as Ġ."""
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=tokens[0]).save_pretrained(directory)
    torch.manual_seed(0)
    sizes = {"n_embd": 8, "n_head": 1, "n_layer": 1, "n_positions": 24, "initializer_range": 0.2}
    GPT2LMHeadModel(GPT2Config(vocab_size=len(tokens) + 8, bos_token_id=0, eos_token_id=0, **sizes)).save_pretrained(
        directory
    )
    return directory


@pytest.fixture(scope="module")
def two_letter_model(tmp_path_factory):
    tokens = ["<end>", "a", "b", "Ġ", "Ġa", "Ġb"]
    model = models.BPE({token: index for index, token in enumerate(tokens)}, [("Ġ", "a"), ("Ġ", "b")])
    directory = save_small_model(tmp_path_factory.mktemp("two_letters"), tokens, model)
    # The model is kept from tokens that spell no word, so that the words below have nearly all the probability.
    network = GPT2LMHeadModel.from_pretrained(directory, tie_word_embeddings=False)
    with torch.no_grad():
        network.transformer.ln_f.weight[0], network.transformer.ln_f.bias[0] = 0, 1
        network.lm_head.weight.normal_(std=0.2)
        network.lm_head.weight[:, 0] = torch.tensor([-30, 0, 0, -30, 1, 1, *[-30] * 8])
    network.save_pretrained(directory)
    return directory


ALL_WORDS = ["".join(letters) for length in range(1, 7) for letters in product("ab", repeat=length)]


@settings(max_examples=15)
@given(st.lists(st.text("ab", min_size=1, max_size=3), max_size=12), st.booleans())
def test_probabilities_of_all_words_sum_to_one(two_letter_model, context, leading_space):
    texts = [[*context, word] for word in ALL_WORDS]
    last_words = measure_texts(two_letter_model, texts, leading_space=leading_space)[len(context) :: len(context) + 1]
    # Where a longer word makes the window slide, it has another context, and so belongs to another distribution.
    totals = np.exp(-last_words["surprisal"]).groupby(last_words["context_tokens"]).sum()
    assert totals.max() <= 1 + 1e-5
    if len(totals) == 1:
        assert totals.iloc[0] > 0.99


def test_uncorrected_word_probabilities_do_not_sum_to_one(two_letter_model):
    last_words = measure_texts(two_letter_model, [["a", word] for word in ALL_WORDS])[1::2]
    assert abs(np.exp(-last_words["uncorrected_surprisal"]).sum() - 1) > 0.05


@pytest.mark.parametrize("model", ["causal", "masked", "ours"])
@pytest.mark.parametrize("values", [{}, {"window": 24, "min_context": 9}])
def test_surprisals_equal_those_of_a_plain_loop(trained, transformers_models, monkeypatch, model, values):
    monkeypatch.setattr(windows, "IDS_PER_CALL", 100)
    directory, texts = transformers_models.get(model, trained.path / "model"), [WORDS[:45], WORDS[:3], ["Zyx"]]
    actual = measure_texts(directory, texts, **values)
    plain, values = (
        ReferenceModel(directory, load_cached_model(directory).kind),
        {"window": load_cached_model(directory).max_tokens} | values,
    )
    expected = [surprisal for text in texts for surprisal in plain.compute_word_surprisals(text, **values)]
    np.testing.assert_allclose(actual["surprisal"], expected, atol=1e-3)


@settings(max_examples=10)
@given(st.integers(20, 40), st.integers(1, 10))
def test_every_word_keeps_the_stated_context(transformers_models, window, min_context):
    words = measure_texts(transformers_models["causal"], [WORDS], window=window, min_context=min_context)
    available = words["tokens"].cumsum() - words["tokens"]
    assert (words["context_tokens"] >= np.minimum(available, min_context)).all()
    assert (words["context_tokens"] + words["tokens"]).max() < window


def test_computation_is_linear_in_text_length(transformers_models, monkeypatch):
    id_counts = []
    monkeypatch.setattr(
        windows, "compute_log_probs", lambda _, queries, *__: id_counts.append(len(queries.ids)) or -1.0
    )
    words = measure_texts(transformers_models["causal"], [WORDS * 100])
    assert sum(id_counts) < 2.3 * words["tokens"].sum()


def test_words_that_share_a_token_get_no_surprisal(tmp_path):
    tokens = ["<end>", "a", "b", "c", "Ġ", "aĠb", "cĠ"]
    directory = save_small_model(tmp_path, tokens, models.Unigram([(token, -1.0) for token in tokens], 0))
    words = memling.word_surprisals(directory, pd.DataFrame({"word": ["c", "b", "a", "b", "a"]}))
    assert words["surprisal"].isna().tolist() == [False, False, True, True, False]
    assert words["tokens"].tolist() == [1, 1, 2, 0, 2]
    scores = memling.score(directory, ["c b a b a"], by="word")
    assert scores["tokens"].tolist() == words["tokens"].tolist()
    np.testing.assert_allclose(-scores["log_prob"], words["uncorrected_surprisal"], atol=1e-5)


@pytest.mark.parametrize(("start_token", "expected"), [("document", "<s>"), ("eos", "</s>"), ("tokenizer", "")])
def test_start_token_is_used_as_in_score_and_is_recorded(transformers_models, start_token, expected):
    table = pd.DataFrame({"text": [1] * 4 + [2], "word": WORDS[:5]})
    words = memling.word_surprisals(transformers_models["causal"], table, start_token=start_token)
    scores = memling.score(
        transformers_models["causal"], [" ".join(WORDS[:4]), WORDS[4]], by="word", start_token=start_token
    )
    assert set(words["start_token"]) == {expected}
    assert words["surprisal"].isna().tolist() == [not expected, False, False, False, not expected]
    np.testing.assert_allclose(words["uncorrected_surprisal"], -scores["log_prob"], atol=1e-4)


def test_default_window_is_the_trained_length(corpus, tmp_path):
    run = memling.pretrain_model(corpus, tmp_path, **MICRO | {"max_tokens": 512, "curriculum": False, "shaping": "off"})
    words = measure_texts(run.path, [WORDS])
    assert (words["context_tokens"] + words["tokens"]).max() < 32 < words["tokens"].sum()


def test_dataframe_keeps_its_columns_types_and_index(transformers_models):
    table = pd.DataFrame({"Who": [1, 1, 2, 2, 2], "Story": list("aaaab"), "Token": ["the", "dog", "the", "dog", "dog"]})
    table.index = [5, 5, 3, 2, 1]
    columns = {"word": "Token", "text": "Story"}
    words = memling.word_surprisals(transformers_models["causal"], table, columns=columns, by="who")
    pd.testing.assert_frame_equal(words[table.columns], table)
    expected = measure_texts(transformers_models["causal"], [["the", "dog"], ["the", "dog"], ["dog"]])
    np.testing.assert_allclose(words["surprisal"], expected["surprisal"], atol=1e-5)
    again = memling.word_surprisals(transformers_models["causal"], words, columns=columns, by="who", prefix="second_")
    assert {"surprisal", "second_surprisal"} <= set(again)


@settings(max_examples=5)
@given(st.permutations(range(24)))
def test_with_positions_the_order_and_number_of_rows_do_not_matter(transformers_models, order):
    table = pd.DataFrame({"text": [1] * 11 + [2], "zone": [*range(1, 12), 1], "word": WORDS[:12]})
    expected = memling.word_surprisals(transformers_models["causal"], table)
    # Two participants read the texts, and one row is missing.
    rows = [row % 12 for row in order[1:]]
    actual = memling.word_surprisals(transformers_models["causal"], table.iloc[rows], columns={"position": "zone"})
    pd.testing.assert_frame_equal(actual, expected.iloc[rows], atol=1e-4)


def test_command_keeps_every_word_as_it_is_written(transformers_models, write, command, tmp_path):
    words = ["well,", "word", '"no', "NA", "=1"]
    file = write("words.csv", "\n".join(["Token", *words, "Token"]))
    printed = command("surprisal", transformers_models["causal"], file, "--column", "word=token").out
    assert pd.read_csv(io.StringIO(printed), keep_default_na=False)["Token"].tolist() == [*words, "Token"]
    command("surprisal", transformers_models["causal"], file, "--column", "word=token", "--out", tmp_path / "out.csv")
    assert "'=1" in (tmp_path / "out.csv").read_text()
    assert "exists" in command("surprisal", transformers_models["causal"], file, "--out", file, code=2).err
    assert (
        "ends in .csv"
        in command("surprisal", transformers_models["causal"], file, "--out", tmp_path / "out.xlsx", code=2).err
    )


@pytest.mark.parametrize(
    ("content", "values", "message"),
    [
        ("text,word\n1,a\n2,b\n1,c", {}, "line 4: the text 1 comes again"),
        ("text,word\n1,a\n1,b\n1,c\n1,a\n1,b\n1,c", {}, "line 2: the text that starts here repeats"),
        ("text,word\n1,a\n1,a\n1,b\n1,b\n1,b\n1,c\n1,c", {}, "repeats its words.*position=HEADER"),
        ('text,word\n1,"Come\n1,here"\n1,now', {}, "line 2: the 'word' cell runs over several lines"),
        ("n,word\n1,a\n1,b", {"columns": {"position": "n"}}, "line 3: position 1 has 'b', but 'a' in line 2"),
        ("n,word\n1,a\n3,b", {"columns": {"position": "n"}}, "line 3: this text has no word at position 2"),
        ("text,n,word\n1,1,a\n2,2,b", {"columns": {"position": "n"}}, "line 3: this text has no word at position 1"),
        ("n,word\n1,a\n1.5,b", {"columns": {"position": "n"}}, "line 3: 'n' must be a whole number"),
        ("text,word\n1,a\n1,", {}, "line 3: the 'word' cell is empty"),
        ("text,token\n1,a", {}, "--column word=HEADER"),
        ("text,word\n1,a", {"columns": {"text": "txt"}}, "Did you mean 'text'"),
        ("word,surprisal\na,1", {}, "already has a column 'surprisal'"),
        ("word\na", {"window": 100}, "at most 40 tokens"),
        ("word\na", {"min_context": 39}, "must have room for a word"),
        ("word\na\n" + "zq" * 40, {}, "line 3: this word has"),
    ],
)
def test_invalid_table_error_names_the_cause(transformers_models, write, content, values, message):
    with pytest.raises(memling.InputError, match=message):
        memling.word_surprisals(transformers_models["causal"], write("words.csv", content), **values)
