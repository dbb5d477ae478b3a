"""The scores of a whole response, and the alignment behind them."""

import math

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

import memling
from memling.responses.scoring import alignment
from memling.responses.scoring.alignment import EDIT_DISTANCE_COSTS, align_words, create_similarity_costs
from memling.responses.scoring.scores import find_edits, score_response
from memling.responses.text.language import LEMMA_CODES, Language
from tests.responses.helpers import score_pair
from tests.responses.reference import generate_responses, score_row_by_row

ENGLISH = Language("eng")
KINDS = ["omissions", "substitutions", "additions", "transpositions", "inflections"]
COW = "the cow has kicked the horse in the field"
sentences = st.lists(st.sampled_from("the a cow cows kick kicked has horse".split()), max_size=7)


@pytest.mark.parametrize(
    ("target", "response", "counts", "points"),
    [
        (COW, "The cow has kicked the horse in the field!", [0, 0, 0, 0, 0], 3),
        ("the cow has kicked", "the cow kick", [1, 0, 0, 0, 1], 1),
        ("the boy has pushed", "the boy push it", [1, 0, 1, 0, 1], 1),
        (COW, "the cow has kicked the pony in the field", [0, 1, 0, 0, 0], 2),
        (COW, COW + " and he ran away", [0, 0, 4, 0, 0], 0),
        (COW, "has the cow kicked the horse in the field", [0, 0, 0, 1, 0], 2),
        (COW, "the horse has kicked the cow in the field", [0, 0, 0, 1, 0], 2),
        (COW, "in the field the cow has kicked the horse", [0, 0, 0, 1, 0], 2),
        ("in the field the cow has kicked a horse", "the cow has kicked a horse in the field", [0, 0, 0, 1, 0], 2),
        (COW, "the cow kicked horse in field", [3, 0, 0, 0, 0], 1),
        (COW, "cow kicked horse in field", [4, 0, 0, 0, 0], 0),
        ("the mice went home", "the mouses goed home", [0, 0, 0, 0, 2], 1),
        ("the experiment was fun", "the experience is fun", [0, 1, 0, 0, 1], 1),
        ("dogs bark", "NR", [2, 0, 0, 0, 0], 0),
    ],
)
def test_errors_are_named_and_counted(target, response, counts, points):
    trial, _ = score_pair(target, response)
    assert trial[KINDS].tolist() == counts
    assert trial["score_0_3"] == points
    assert trial["verbatim"] == (points == 3)


def test_distances_and_word_classes():
    trial, words = score_pair("the cow has kicked", "the cow kick")
    assert words["edit"].tolist() == ["correct", "correct", "omission", "inflection"]
    assert words["word_class"].tolist() == ["function", "content", "function", "content"]
    scores = ["edits", "character_edits", "word_accuracy", "content_accuracy", "function_accuracy"]
    assert trial[scores].tolist() == [2, 6, 0.5, 1, 0.5]
    assert score_pair("dogs bark", "dogs bark a lot")[0]["word_accuracy"] == 0.5
    assert math.isnan(score_pair("dogs bark", "dogs")[0]["function_accuracy"])


def test_words_added_after_the_scored_ones_are_not_verbatim():
    trial, words = score_pair("the cat was chased by the dog", "the cat was chased by the dog and he ran away")
    assert trial[["error", "verbatim", "edits"]].tolist() == [0, 0, 4]
    assert words["added_after"].tolist() == [""] * 6 + ["and he ran away"]


@pytest.mark.parametrize(
    ("language", "sentence", "function_words"),
    [
        ("eng", "she could not see the two old men behind us", "she could not the behind us"),
        ("spa", "él tiene una casa y siente que usted ha ganado", "él una y que usted ha"),
        ("fra", "elles sont chez le vieux boulanger sans leurs enfants", "elles sont chez le sans leurs"),
        ("deu", "wer wurde neben dem haus gesehen und was machen wir", "wer wurde neben dem und was wir"),
    ],
)
def test_function_words_are_the_closed_classes(language, sentence, function_words):
    words = score_pair(sentence, sentence, language=language)[1]
    assert " ".join(words["target_word"][words["word_class"] == "function"]) == function_words


def test_every_language_that_is_named_has_its_data():
    assert set(LEMMA_CODES.values()) <= set(SUPPORTED_LANGUAGES)
    assert all(
        len(Language(code).function_words) > 90 for code in "dan deu eng fra ita nld nor por rus spa swe tur".split()
    )


@pytest.mark.parametrize("name", ["spa", "es", "Spanish"])
def test_language_is_named_by_code_or_name(name):
    edits = score_pair("el ladrón quiere a la niña", "el ladron quería a las niñas", language=name)[1]["edit"]
    assert edits.tolist() == ["correct", "correct", "inflection", "correct", "inflection", "inflection"]


def test_undeclared_language_is_english_whatever_the_targets(caplog):
    table = pd.DataFrame({"target": ["the cow kicked", "el ladrón quiere a la niña"], "response": "the cow kick"})
    trials = memling.code_responses(table).trials
    pd.testing.assert_frame_equal(trials, memling.code_responses(table, language="eng").trials)
    assert trials["inflections"].tolist() == [1, 0]
    assert "All the targets are scored as English" in caplog.text


def test_language_without_resources_warns_and_accepts_user_function_words(write, caplog):
    assert math.isnan(score_pair("mwana a li ku nyumba", "mwana ku nyumba", language="nya")[0]["function_accuracy"])
    assert "--function-words" in caplog.text
    assert "no lemmas" in caplog.text
    for word_list in (
        ["a", "li", "ku"],
        write("f.csv", "word\nA\nli\nku\n"),
        pd.DataFrame({"word": ["a", "li", "ku"]}),
    ):
        trial, _ = score_pair(
            "mwana a li ku nyumba word", "mwana ku nyumba word", language="nya", function_words=word_list
        )
        assert trial[["content_accuracy", "function_accuracy"]].tolist() == [1, 1 / 3]


@pytest.mark.parametrize(
    ("response", "expected"),
    [("a pony was hit by him", 1), ("the horse kicked by the cow", 0), ("by the cow the horse was kicked", 0)],
)
def test_discontinuous_structure_is_scored(response, expected):
    target = "The horse was kicked by the cow."
    stimuli = pd.DataFrame({"item": ["1"], "text": [target], "structure": ["was ... by"]})
    assert score_pair(target, response, stimuli=stimuli)[0]["structure_kept"] == expected
    table = pd.DataFrame({"target": [target], "response": [response], "structure": ["was ... by"]})
    assert memling.code_responses(table).trials["structure_kept"].tolist() == [expected]


@given(sentences.filter(len), sentences)
def test_edits_reconstruct_the_response(target, response):
    edits = find_edits(target, response, align_words(target, response, create_similarity_costs(ENGLISH)), ENGLISH)
    words = [word for pair in zip(edits.unpaired, [*edits.said, ""], strict=True) for word in pair]
    assert " ".join(words).split() == response
    scores = score_response(target, response, edits, [""] * len(target))
    assert len(target) - scores.omissions + scores.additions == len(response)
    assert (scores.score_0_3 == 3) == (target == response)
    if scores.edits == 1 and response:
        assert scores.score_0_3 == 2


@given(st.lists(st.tuples(sentences, sentences), min_size=1, max_size=20))
def test_batched_alignment_equals_the_reference(pairs):
    targets, responses = zip(*pairs, strict=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(alignment, "MIN_BATCH_SIZE", 1)
        patch.setattr(alignment, "CELLS_PER_BATCH", 20)
        for costs in (EDIT_DISTANCE_COSTS, create_similarity_costs(ENGLISH)):
            expected = [align_words(target, response, costs) for target, response in pairs]
            assert alignment.align_sentences(targets, responses, costs) == expected


def test_tables_equal_the_reference_implementation(tmp_path):
    generate_responses(1000, items=50).to_csv(tmp_path / "r.csv", index=False)
    actual = memling.code_responses(tmp_path / "r.csv")
    assert (actual.trials[KINDS].sum() > 20).all()
    for actual_table, expected_table in zip(actual, score_row_by_row(tmp_path / "r.csv"), strict=True):
        pd.testing.assert_frame_equal(actual_table, expected_table)


@pytest.mark.parametrize("options", [{}, {"accents": "ignore"}])
def test_scores_agree_with_a_rater_of_spanish(data, options):
    columns = {"target": "Stimulus", "response": "Transcription Rater 1", "rater": "Score Rater 1"}
    path = data / "responses" / "spanish_eit.xlsx"
    trials, _ = memling.code_responses(path, columns=columns, language="spa", **options)
    assert (trials["verbatim"] == (trials["rater"] == 4)).mean() >= 0.97
    assert trials["word_accuracy"].corr(trials["rater"], method="spearman") >= 0.95
    totals = trials.groupby("participant")[["word_accuracy", "rater"]].sum()
    assert totals["word_accuracy"].corr(totals["rater"]) >= 0.99
