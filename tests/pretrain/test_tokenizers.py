import json
import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

import memling
from memling.corpus import synthetic
from memling.corpus.lines import as_lines
from memling.lm.loading import load_pretrained
from memling.lm.tokenizer_files import END, SPECIAL_TOKENS, START, UNKNOWN, save_tokenizer
from memling.pretrain.tokenizers.bpe import find_usable_ids, find_word_boundaries
from memling.pretrain.tokenizers.custom import load_custom_tokenizer
from memling.pretrain.tokenizers.encoding import CUT, encode_lines
from memling.pretrain.tokenizers.lexicon import build_lexicon_tokenizers, compute_piece_scores
from tests.conftest import MICRO, get_directory_from_environment, run_python

LINES = synthetic.generate_level(3, 200, 0)
TEXTS = [*LINES[:20], "Zoë's 3 cafés — 猫 ▁ Ġ!", "<0x41>"]
PLAIN = MICRO | {"curriculum": False, "shaping": "off"}
TEXT_STRATEGY = st.text("ab é猫<s>", max_size=30)
LEXICON_STRATEGY = st.dictionaries(st.text("ab é猫<s>", min_size=1, max_size=4), st.floats(1e-9, 1e9), max_size=20)


def build_tokenizer_from_lexicon(activations, size=300, multiword=True):
    return build_lexicon_tokenizers([compute_piece_scores(activations, size, multiword)], multiword)[0]


def split_tokens(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False).tokens


def test_pieces_are_the_most_active_percepts_scored_by_activation():
    activations = {" of the": 8.0, " d": 4.0, "og": 2.0, "x": 16.0, " dog": 1.0}
    tokenizer = build_tokenizer_from_lexicon(activations, size=264)
    scores = dict(json.loads(tokenizer.to_str())["model"]["vocab"])
    assert len(scores) == 264 and "Ġdog" not in scores
    total = 8 + 4 + 2 + 16 + 255 * 2
    for piece, activation in {"ĠofĠthe": 8, "Ġd": 4, "x": 16, "y": 2}.items():
        assert scores[piece] == pytest.approx(math.log(activation / total), abs=1e-3)
    assert split_tokens(tokenizer, "of the dogs") == ["ĠofĠthe", "Ġd", "og", "s"]
    assert split_tokens(build_tokenizer_from_lexicon(activations, multiword=False), "of the dogs") == [
        "Ġof",
        "Ġthe",
        "Ġdog",
        "s",
    ]


@given(LEXICON_STRATEGY, TEXT_STRATEGY | st.text(max_size=20), st.booleans())
def test_lexicon_tokenizer_round_trips_with_nonempty_offsets(activations, text, multiword):
    tokenizer, lines = build_tokenizer_from_lexicon(activations, multiword=multiword), as_lines([text])
    (text,) = lines.to_pylist()
    encoding = tokenizer.encode(text, add_special_tokens=False)
    assert tokenizer.decode(encoding.ids) == text
    assert set(encoding.ids) <= set(find_usable_ids(tokenizer))
    assert encode_lines(tokenizer, lines)[0].tolist() == encoding.ids
    assert all(start < stop for start, stop in encoding.offsets)
    assert {index for start, stop in encoding.offsets for index in range(start, stop)} == set(range(len(text)))


@given(LEXICON_STRATEGY, LEXICON_STRATEGY, TEXT_STRATEGY)
def test_stages_share_ids_and_tokenize_by_their_lexicons(first, second, text):
    stages = build_lexicon_tokenizers([compute_piece_scores(lexicon, 270, True) for lexicon in (first, second)], True)
    assert stages[0].get_vocab() == stages[1].get_vocab()
    for stage, lexicon in zip(stages, (first, second), strict=True):
        alone = build_tokenizer_from_lexicon(lexicon, 270)
        assert split_tokens(stage, text) == split_tokens(alone, text)
        assert len(find_usable_ids(stage)) == alone.get_vocab_size() - len(SPECIAL_TOKENS)


@given(st.sets(st.text("ab ", min_size=2, max_size=4)), st.lists(st.text("ab ", max_size=20), max_size=4))
def test_compiled_back_end_breaks_ties_as_the_library_does(percepts, texts):
    tokenizer, lines = build_tokenizer_from_lexicon(dict.fromkeys(percepts, 1.0)), as_lines(["a", *texts])[1:]
    expected = [encoding.ids for encoding in tokenizer.encode_batch(lines.to_pylist(), add_special_tokens=False)]
    ids, lengths = encode_lines(tokenizer, lines)
    assert ids.tolist() == [token for line in expected for token in line]
    assert lengths.tolist() == [len(line) for line in expected]


def test_cut_separates_unigram_tokens_without_a_space():
    tokenizer = build_tokenizer_from_lexicon({" it ended": 1.0, " it end": 1.0, "ed": 1.0})
    ids, _ = encode_lines(tokenizer, pa.array([f"it end{CUT}ed"], pa.large_string()))
    assert [tokenizer.id_to_token(token) for token in ids] == ["ĠitĠend", "ed"]


def build_custom_tokenizer(kind):
    """A small tokenizer laid out like those of well-known models."""
    options = {"vocab_size": 330, "show_progress": False}
    if kind == "wordpiece":
        tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
        tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        trainer = trainers.WordPieceTrainer(special_tokens=["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"], **options)
        tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
        tokenizer.enable_truncation(4)
    elif kind == "unigram":
        tokenizer = Tokenizer(models.Unigram())
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
        trainer = trainers.UnigramTrainer(special_tokens=["<pad>", "</s>", "<unk>"], unk_token="<unk>", **options)
    else:
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=kind == "gpt2")
        if kind == "split":
            words = pre_tokenizers.Split(Regex(" ?[a-z]+"), "isolated")
            tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, tokenizer.pre_tokenizer])
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **options)
    tokenizer.train_from_iterator(LINES, trainer)
    tokenizer.add_special_tokens(["<|endoftext|>"])
    if kind == "split":
        tokenizer.add_tokens(["the dog"])
    return tokenizer


KINDS = ["gpt2", "multiword", "split", "wordpiece", "unigram"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tokenizers")
    for kind in KINDS:
        build_custom_tokenizer(kind).save(str(directory / f"{kind}.json"))
    return {kind: directory / f"{kind}.json" for kind in KINDS}


@pytest.mark.parametrize("kind", KINDS)
def test_custom_tokenizer_keeps_its_splits_with_remapped_special_tokens(files, kind):
    original, native = Tokenizer.from_file(str(files[kind])), load_custom_tokenizer(files[kind], running_text=False)
    original.no_truncation()
    assert [native.id_to_token(token) for token in range(5)] == list(SPECIAL_TOKENS)
    assert sorted(native.get_vocab().values()) == list(range(native.get_vocab_size()))
    preserved = {token: index for token, index in original.get_vocab(False).items() if index >= 5}
    assert preserved.items() <= native.get_vocab().items()
    for text in TEXTS:
        assert split_tokens(native, text) == [token.replace("[UNK]", "<unk>") for token in split_tokens(original, text)]
        ids, _ = encode_lines(native, as_lines([text]))
        assert [START, *ids, END] == native.encode(text).ids
        assert set(ids) <= {UNKNOWN, *find_usable_ids(native)}
    ids, _ = encode_lines(native, as_lines(["a <s> b</s> <pad> <mask> <|endoftext|> [CLS]"]))
    assert set(ids) <= {UNKNOWN, *find_usable_ids(native)}


@pytest.mark.parametrize("kind", ["gpt2", "split", "wordpiece", "unigram"])
def test_lines_of_running_text_join_into_its_tokens(files, kind):
    tokenizer, lines = load_custom_tokenizer(files[kind], running_text=True), ["a cat sleeps.", "a bird sings."]
    ids, _ = encode_lines(tokenizer, as_lines(lines))
    assert ids.tolist() == tokenizer.encode(" ".join(lines), add_special_tokens=False).ids
    if kind != "wordpiece":
        assert tokenizer.decode(ids.tolist()) == " ".join(lines)


def test_word_boundaries_match_the_word_count(files):
    tokenizers = [load_custom_tokenizer(files[kind], running_text=False) for kind in ("gpt2", "wordpiece", "unigram")]
    for tokenizer in [*tokenizers, build_tokenizer_from_lexicon({"the ": 1.0, " sl": 1.0})]:
        starts, ends = find_word_boundaries(tokenizer)
        ids = np.array(tokenizer.encode("the bcats sleepest now").ids[:-1])
        assert (starts[ids[1:]] | ends[ids[:-1]]).sum() == 4


SCRIPT = """
import json, sys
from transformers import AutoTokenizer
texts, *directories = sys.argv[1:]
tokenizers = map(AutoTokenizer.from_pretrained, directories)
results = [tokenizer(json.loads(texts), return_offsets_mapping=True) for tokenizer in tokenizers]
print(json.dumps([[each["input_ids"], each["offset_mapping"]] for each in results]))
"""


@pytest.mark.parametrize("oracles", [False, True], ids=["transformers 5", "transformers 4"])
def test_transformers_gives_the_same_ids_and_offsets(files, trained, tmp_path, oracles):
    activations = memling.learn_lexicon(LINES, sample=1.0).activations
    tokenizers = [build_tokenizer_from_lexicon(activations, 900, multiword) for multiword in (True, False)]
    tokenizers += [
        load_custom_tokenizer(file, running_text) for file in files.values() for running_text in (False, True)
    ]
    directories = [tmp_path / str(number) for number in range(len(tokenizers))]
    for directory, tokenizer in zip(directories, tokenizers, strict=True):
        save_tokenizer(directory, tokenizer, 512)
        (directory / "config.json").write_bytes((trained.path / "model/config.json").read_bytes())
    path = get_directory_from_environment("MEMLING_ORACLES") if oracles else None
    actual = json.loads(run_python("-c", SCRIPT, json.dumps(TEXTS), *directories, path=path))
    for tokenizer, (ids, offsets) in zip(tokenizers, actual, strict=True):
        encodings = tokenizer.encode_batch(TEXTS)
        assert ids == [encoding.ids for encoding in encodings]
        assert offsets == [[list(span) for span in encoding.offsets] for encoding in encodings]


def test_lexicon_tokenizer_run_resumes_and_its_tokenizer_is_reusable(corpus, tmp_path, interrupt):
    settings = MICRO | {"tokenizer": "lexicon", "shaping": "tokens", "vocabulary_sizes": [300, 320, 340, 360]}
    run = memling.pretrain_model(corpus, tmp_path / "a", **settings)
    assert run.table("stages")["vocabulary"].tolist() == [295, 315, 335, 355]
    tokenizer = load_pretrained(run).tokenizer
    longer = {tokenizer.id_to_token(token).replace("Ġ", " ") for token in find_usable_ids(tokenizer) if token > 260}
    assert longer <= memling.Lexicon.load(run).activations.keys()

    interrupt(lambda: memling.pretrain_model(corpus, tmp_path / "b", **settings), 2)
    resumed = memling.pretrain_model(corpus, tmp_path / "b", **settings)
    assert len({(each.path / "model/model.safetensors").read_bytes() for each in (run, resumed)}) == 1

    borrower = load_pretrained(memling.pretrain_model(corpus, tmp_path / "c", **PLAIN, tokenizer=run)).tokenizer
    assert [borrower.encode(text).ids for text in TEXTS] == [tokenizer.encode(text).ids for text in TEXTS]


def test_wordpiece_model_is_scored_and_its_tokenizer_is_fingerprinted(corpus, files, write, tmp_path):
    file = write("mine/tokenizer.json", files["wordpiece"].read_bytes())
    run = memling.pretrain_model(corpus, tmp_path / "run", **MICRO, tokenizer=file.parent)
    assert memling.score(run, ["The dog plays.", "the 猫 plays."])["unknown_tokens"].tolist() == [0, 1]
    file.write_bytes(files["unigram"].read_bytes())
    with pytest.raises(memling.InputError, match=r"other inputs \(tokenizer\.json\)"):
        memling.pretrain_model(corpus, tmp_path / "run", **MICRO, tokenizer=file.parent)


def test_tokenizer_that_cannot_be_used_is_refused_before_any_directory_is_created(corpus, files, write, tmp_path):
    cases = [
        ({"tokenizer": "unigram"}, "not bpe, lexicon or the path"),
        ({"tokenizer": corpus}, "holds no tokenizer"),
        ({"tokenizer": write("vocab.json", '{"a": 0}')}, "is no tokenizer.json"),
        ({"tokenizer": write("empty.json", Tokenizer(models.BPE()).to_str())}, "has 0 tokens"),
        ({"tokenizer": files["wordpiece"], "shaping": "tokens"}, "needs a plain byte-level"),
    ]
    for settings, message in cases:
        with pytest.raises(memling.InputError, match=message):
            memling.pretrain_model(corpus, tmp_path / "run", **MICRO | settings)
    assert not (tmp_path / "run").exists()
