"""From a transcription to what was said."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import memling
from memling import InputError
from memling.responses.text.language import Language
from memling.responses.text.notation import REMOVAL_COUNT_COLUMNS, TranscriptionParser
from tests.responses.helpers import score_pair

# The counts are those of fillers, false starts, retracings and comments.
PLAIN_AND_CHAT = [
    ("El gato(.)duerme aquí", "el gato duerme aquí", (0, 0, 0, 0)),
    ("El gato..duerme aquí", "el gato duerme aquí", (0, 0, 0, 0)),
    ("El gato..duerme aquí [cough]", "el gato duerme aquí", (0, 0, 0, 1)),
    ("he catched [: caught] [*] it .", "he catched it", (0, 0, 0, 2)),
    ("the dog chase(d) it (be)cause", "the dog chase it cause", (0, 0, 0, 0)),
    ("the dog 0is running", "the dog running", (0, 0, 0, 0)),
    ("sit xxx (.) your chair", "sit xxx your chair", (0, 0, 0, 0)),
    ("sit [XXXX] your (inaudible)", "sit xxx your xxx", (0, 0, 0, 0)),
    ("Um, the &-uh dog [eh] (ahm) ran", "the dog ran", (4, 0, 0, 0)),
    ("puede que llue- que llueva", "puede que llueva", (0, 1, 0, 0)),
    ("puede [que llue-] que llueva", "puede que llueva", (0, 1, 0, 0)),
    ("puede que [llue-] que llueva", "puede que llueva", (0, 1, 0, 0)),
    ("the d-... d- &+do dog ran", "the dog ran", (0, 3, 0, 0)),
    ("the the well-fed dog - ran", "the the well-fed dog ran", (0, 0, 0, 0)),
    ("<the cat> [//] the dog [/] dog ran [x 3]", "the dog ran", (0, 0, 3, 0)),
    ("<<a> [/] a cat> [//] a dog", "a dog", (0, 0, 2, 0)),
    ("the cat [*] (.) [//] dog", "the dog", (0, 0, 1, 1)),
    ("I want &=laughs [/] that .", "i want that", (0, 0, 1, 1)),
    ("+< put ⌈2 yo^ur ⌉2 ˈcup <on it> [>] +...", "put your cup on it", (0, 0, 0, 1)),  # noqa: RUF001
    ("the ↫d-d↫do:g ate ice+cream blick@n \x15120_940\x15", "the dog ate ice cream blick", (0, 0, 0, 0)),
    ("I haven´t {points}(laughs a lot) got 10 [...]", "i haven't got 10", (0, 0, 0, 2)),  # noqa: RUF001
    ("(laughs)the dog ran(coughs twice)", "the dog ran", (0, 0, 0, 1)),
]
SALT = [
    ("C The boy chase/ed the dog/s.", "the boy chased the dogs", (0, 0, 0, 0)),
    ("the baby/s cry/ed and he go/3s hop/ing", "the babies cried and he goes hopping", (0, 0, 0, 0)),
    ("Dad/z car is/n't here and he/'s sad", "dad's car isn't here and he's sad", (0, 0, 0, 0)),
    ("he *is walk/*ing to X {points}", "he walk to xxx", (0, 0, 0, 1)),
    ("(um) the (the b*) boy (saw) falled|fall[EO:fell] :03 <down>", "the boy falled down", (1, 1, 1, 1)),
    ("the (dog/s) cat/s ((I forget)) XX>", "the cats xxx", (0, 0, 1, 1)),
]


@pytest.mark.parametrize(
    ("notation", "transcript", "said", "counts"),
    [("chat", *row) for row in PLAIN_AND_CHAT] + [("salt", *row) for row in SALT],
)
def test_marks_are_removed_and_counted(notation, transcript, said, counts):
    trial, _ = score_pair("some other words", transcript, notation=notation)
    assert (trial["response"], trial["transcript"]) == (said, transcript)
    assert tuple(trial[list(REMOVAL_COUNT_COLUMNS)]) == counts


def test_an_unintelligible_word_is_one_word_of_no_known_type():
    trial, words = score_pair("sit in your chair", "sit xxx your chair (.)", corpus=["sit in your chair"])
    assert trial[["edits", "unintelligible", "error"]].tolist() == [1, 1, 1]
    assert words.loc[1, ["error_type", "aligned_type", "said"]].tolist() == ["unintelligible", "unintelligible", "xxx"]
    assert words["left_context"].isna().all()


@pytest.mark.usefixtures("without_report")
def test_missing_differs_from_no_response(write, tmp_path):
    missing, silent = ["NA", "N/A", "#N/A", "NaN"], ["NR", "[no response]", "-", "0", "", "[shrugs]"]
    path = write("r.csv", "target,response\n" + "".join(f"a dog,{cell}\n" for cell in [*missing, *silent, "Nan"]))
    trials, _ = memling.code_responses(path, tmp_path / "run", blank="no_response")
    assert trials["transcript"].tolist() == [*silent, "Nan"]
    assert trials["no_response"].tolist() == [1] * len(silent) + [0]
    assert memling.Run.load(tmp_path / "run").manifest["missing"] == len(missing)
    assert "" not in memling.code_responses(path, blank="missing").trials["transcript"].tolist()
    frame = pd.DataFrame({"target": "a dog", "response": [None, "", "a dog"], "note": [None, "shy", None]})
    trials, _ = memling.code_responses(frame, blank="no_response")
    assert trials[["no_response", "note"]].to_numpy().tolist() == [[1, "shy"], [0, ""]]


def test_a_word_of_the_target_or_the_language_is_no_filler():
    assert score_pair("ah er kommt", "ah äh er kommt")[0]["verbatim"] == 1
    assert score_pair("sie kommt", "er kommt", language="deu")[0]["response"] == "er kommt"
    assert score_pair("ya viene", "este ya viene", language="nya", fillers=["este"])[0]["verbatim"] == 1


def test_turkish_capital_i_is_lowercased_to_dotless_i():
    target, response = "Işık İzmir'de", "ışık izmir'de"  # noqa: RUF001
    stimuli = pd.DataFrame({"item": ["1"], "text": [target], "scored": ["Işık"]})  # noqa: RUF001
    assert score_pair(target, response, language="tur")[0]["verbatim"] == 1
    assert score_pair(target, response, language="tur", stimuli=stimuli)[0]["verbatim"] == 1


def test_a_note_of_a_targets_length_is_not_a_word():
    assert score_pair("Quiero comer. (5) ", "quiero comer")[0]["verbatim"] == 1
    assert score_pair("I saw 5 (big) dogs", "i saw 5 big dogs")[0]["verbatim"] == 1


@pytest.mark.parametrize(
    ("target", "response", "edits"),
    [
        ("she is two", "she's 2", 0),
        ("she's 2", "she is two", 0),
        ("she has gone and she is sad", "she's gone and she's sad", 0),
        ("she's glad and she is here", "she is glad and she's here", 0),
        ("she is two", "she's three", 1),
        ("he is two", "she's two", 1),
    ],
)
def test_allowed_variants_are_not_errors(target, response, edits):
    variants = pd.DataFrame({"form": ["she is", "she has", "two"], "variant": ["she's", "She’s", 2]})  # noqa: RUF001
    trial, words = score_pair(target, response, variants=variants)
    assert trial[["edits", "error", "response"]].tolist() == [edits, int(edits > 0), response]
    assert set(words["response"]) == {response}


def test_accents_setting_counts_or_ignores_all_accents():
    target, response = "él vio el niño", "el vió él nino"
    assert score_pair(target, response, language="spa", accents="count")[0]["edits"] == 4
    assert score_pair(target, response, language="spa", accents="ignore")[0]["verbatim"] == 1
    assert score_pair("niño", "nin\u0303o")[0]["verbatim"] == 1


@pytest.mark.parametrize(("cell", "message"), [("a [dog", "has no partner"), ("a " * 201, "the limit is 200")])
def test_parse_error_names_the_line(write, cell, message):
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        memling.code_responses(write("r.csv", f"target,response\na dog,a\na dog,{cell}\n"))


@given(st.lists(st.sampled_from("the dog ran d- um xxx <a> [/] [x] (.) ( ) { } < > &=ha 0 . -".split()), max_size=9))
def test_a_comment_never_changes_the_words(tokens):
    text = " ".join(tokens)
    parser = TranscriptionParser(Language(), ["the", "dog", "ran"], ["um"])
    assert parser.parse_transcription(f"[cough] {text}").words == parser.parse_transcription(text).words
    assert all(word.isalpha() for word in parser.parse_transcription(text).words)


@pytest.mark.parametrize(
    ("target", "response", "edits"),
    [
        ("he caught it", "he catched [: caught] [*] it", 1),
        ("he chased it", "he chase(d) it", 1),
        ("he was bitten by the dog", "he was bitten by the dog and he ran away", 4),
        ("El gato duerme aquí", "El gato..duerme aquí", 0),
        ("El gato duerme aquí", "El gato..duerme aquí [cough]", 0),
        ("sit in your chair", "sit xxx your chair", 1),
        ("sit in your chair", "sit xxx (.) your chair", 1),
        ("we haven't got it", "we haven\u00b4t got it", 0),
        ("sit in your chair", "sit in yo^ur chair", 0),
    ],
)
def test_edits_are_counted_on_spoken_words(target, response, edits):
    trial = memling.code_responses(pd.DataFrame({"target": [target], "response": [response]})).trials.iloc[0]
    assert (trial["edits"], trial["verbatim"]) == (edits, int(edits == 0))
