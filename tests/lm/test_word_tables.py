"""How a table of words is divided into texts and joined."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import memling
from memling.lm.settings import SurprisalSettings
from memling.lm.surprisal.job import OUTPUT_COLUMNS
from memling.lm.surprisal.tables import WordTable, assign_roles, read_words
from memling.lm.surprisal.texts import find_texts

CASES = Path(__file__).parents[1] / "cases" / "words"
SENTENCE = "the dog has a ball".split()


def read_contexts(source, **values):
    """Return each row's text up to and including its word, or None for an empty region."""
    options = SurprisalSettings(**values)
    table = WordTable(*read_words(source, options), "words")
    contexts = [None] * len(table.lines)
    for text, word_rows in find_texts(table, assign_roles(table, options, OUTPUT_COLUMNS), options.spacing).items():
        context = ""
        for separator, word, rows in zip(["", *text.separators], text.words, word_rows, strict=True):
            context += separator + word
            for row in rows:
                contexts[row] = context
    return contexts


def build_table(header, **texts):
    return pd.DataFrame(
        [(key, 1, word) for key, text in texts.items() for word in text.split()], columns=[header, "text", "word"]
    )


def test_position_column_orders_the_rows(transformers_models):
    words = memling.word_surprisals(transformers_models["causal"], CASES / "unordered.csv").sort_values("position")
    expected = memling.word_surprisals(transformers_models["causal"], pd.DataFrame({"word": SENTENCE}))
    np.testing.assert_allclose(words["surprisal"], expected["surprisal"])
    assert words["rt"].sum() == 1712


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("missing_position", {}, "line 4: this text has no word at position 3"),
        ("participants", {}, "line 9: this 'participant' has 'a' where another has 'has'.*`position`"),
        ("participants", {"by": "participant"}, "line 9: .*If rows were excluded"),
    ],
)
def test_unknown_context_is_refused(name, values, message):
    with pytest.raises(memling.InputError, match=message):
        read_contexts(CASES / f"{name}.csv", **values)


def test_participants_and_conditions_need_no_option_when_unambiguous():
    table = build_table("Subject", a="the dog has a ball", b="the dog has a ball", c="the dog")
    assert read_contexts(table)[4::5] == ["the dog has a ball"] * 2
    table = build_table("condition", a="the dog has a ball", b="the dogs have a ball")
    assert read_contexts(table)[-1] == "the dogs have a ball"
    table = pd.DataFrame(
        {"text": 1, "word": SENTENCE, "position": range(5), "condition": list("ffftf"), "region": list("aabbb")}
    )
    assert read_contexts(table)[-1] == "the dog has a ball"


@pytest.mark.parametrize(
    ("table", "message", "values", "expected"),
    [
        (build_table("who", a="the dog has a ball", b="the dog a ball"), "--by 'who'", {"by": "who"}, "the dog a ball"),
        (build_table("subj", a="a b c", b="a x c"), "--by 'subj'", {"by": "subj"}, "a x c"),
        (build_table("condition", a="a b", b="x y"), "--by 'condition'", {"by": "condition"}, "x y"),
        ({"n": [2, 1, 3], "word": list("bac")}, "position='n'", {"columns": {"position": "n"}}, "a b c"),
        ({"n": [1, 2, 4], "word": list("abd")}, "--ignore-column 'n'", {"ignore_columns": "n"}, "a b d"),
        ({"satz": [7, 7, 8, 8], "word": list("abcd")}, "text='satz'", {"columns": {"text": "satz"}}, "c d"),
        ({"n": [1, 2, 3, 1, 2], "word": list("abcde")}, "several texts", {"ignore_columns": "n"}, "a b c d e"),
        ({"item": [1, 1, 2, 2], "story": 1, "word": list("abcd")}, "differently", {"columns": {"text": "item"}}, "c d"),
        ({"item": [1, 2], "word": list("ab")}, "each word", {"ignore_columns": "item"}, "a b"),
        ({"position": ["early", "late"], "word": list("ab")}, "whole number", {"ignore_columns": "position"}, "a b"),
        ({"zone": [1, 2] * 2, "form": list("xxyy"), "word": list("abac")}, "--by 'form'", {"by": "form"}, "a c"),
        ({"word": ["well", "-", "known"]}, "space_after", {"spacing": "spaces"}, "well - known"),
    ],
)
def test_ambiguous_table_is_refused_until_declared(table, message, values, expected):
    with pytest.raises(memling.InputError, match=message):
        read_contexts(pd.DataFrame(table))
    assert read_contexts(pd.DataFrame(table), **values)[-1] == expected


def test_one_error_lists_every_problem(transformers_models, write):
    file = write("words.csv", "text,position,word,surprisal\n1,1,a,0\n1,1,b,0\n2,1,a,0\n2,2,-,0\n2,4,c,0\n,1,d,0")
    with pytest.raises(memling.InputError) as error:
        memling.word_surprisals(transformers_models["causal"], file)
    expected = ["prefix=", "'text' cell is empty", "position 1 has 'b'", "no word at position 3", "spacing=spaces"]
    assert all(part in line for part, line in zip(expected, str(error.value).split("\n"), strict=True))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ('He|said|,|"|no|!|"|(|twice|)|.', 'He said, "no!" (twice).'),
        ("it|is|n't|Bob|'s|.5|%|of|$|3", "it isn't Bob's .5% of $3"),
        ("pre-|and|post-|war|'tis", "pre- and post-war 'tis"),
        ("¿|Qué|?|l'|avion", "¿Qué? l'avion"),
        ("sagt|„|ja|“|und", "sagt „ja“ und"),
        ("他|喜欢|猫|。", "他喜欢猫。"),
        ("shot|, the woman", "shot, the woman"),
        ("so,|-|yes", "so, - yes"),
    ],
)
def test_cells_are_joined_as_printed(cells, expected):
    assert read_contexts(pd.DataFrame({"word": cells.split("|")}))[-1] == expected


def test_detached_punctuation_scores_as_the_printed_text(transformers_models):
    file = CASES / "detached_punctuation.csv"
    for spacing, text in {
        "printed": "When the dog barked, a well-known cat fled.",
        "spaces": "When the dog barked , a well- known cat fled .",
    }.items():
        assert read_contexts(file, spacing=spacing)[-1] == text
    printed = pd.DataFrame({"word": ["the", "dog,", "a", "cat."]})
    detached = pd.DataFrame({"word": ["the", "dog", ",", "a", "cat", "."]})
    expected, words = (
        memling.word_surprisals(transformers_models["causal"], table)["surprisal"] for table in (printed, detached)
    )
    np.testing.assert_allclose(words.groupby([0, 1, 1, 2, 3, 3]).sum(), expected, atol=1e-4)
    table = pd.DataFrame({"word": ["well", "-", "known", "."], "SpaceAfter": ["no", "No", "yes", ""]})
    assert read_contexts(table)[-1] == "well-known ."


def test_empty_region_has_no_surprisal(transformers_models):
    file = CASES / "empty_region.csv"
    assert read_contexts(file)[2::3] == ["When the dog barked the cat fled", "When the dog barked, the cat fled"]
    declared = {"columns": {"word": "content", "text": "item", "position": "region"}, "by": "condition"}
    for source, values in [(file, {}), (pd.read_csv(file), declared)]:
        words = memling.word_surprisals(transformers_models["causal"], source, **values)
        assert words["surprisal"].isna().tolist() == (words["tokens"] == 0).tolist() == [row == 1 for row in range(6)]
    with pytest.raises(memling.InputError, match="keep_default_na"):
        read_contexts(pd.read_csv(io.StringIO("position,word\n1,a\n2,null")))


def test_numeric_columns_stay_numeric(transformers_models, write, command, tmp_path):
    file = write("words.csv", "text;word;rt;z;id;n\n1.10;1;312;-0,5;007;1,234\n1.10;2;NA;1,25;008;2,345")
    words = memling.word_surprisals(transformers_models["causal"], file)
    assert (words["rt"].sum(), words["z"].sum()) == (312, 0.75)
    assert words.loc[0, ["text", "word", "id", "n"]].tolist() == ["1.10", "1", "007", "1,234"]
    command("surprisal", transformers_models["causal"], file, "--ignore-column", "n", "--out", tmp_path / "out.csv")
    assert "1.10,1,312,-0.5,007," in (tmp_path / "out.csv").read_text()
    again = memling.word_surprisals(transformers_models["causal"], tmp_path / "out.csv", prefix="again_")
    np.testing.assert_allclose(again["again_surprisal"], again["surprisal"])


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.sampled_from([*SENTENCE, ",", "well-"]), min_size=3, max_size=6), min_size=1, max_size=3),
    st.sampled_from(["text", "Item"]),
    st.sampled_from(["position", "Word Number", "region", "n"]),
    st.integers(1, 2),
    st.randoms(),
)
def test_permuting_rows_or_columns_changes_no_context_or_is_refused(
    texts, text_header, position_header, readers, random
):
    rows = [
        (reader, text_id, position, word, 300 + position)
        for reader in range(readers)
        for text_id, text in enumerate(texts)
        for position, word in enumerate(text, 1)
    ]
    table = pd.DataFrame(rows, columns=["participant", text_header, position_header, "word", "rt"])
    expected = read_contexts(table, columns={"text": text_header, "position": position_header})
    order = random.sample(range(len(table)), len(table))
    try:
        contexts = read_contexts(table.iloc[order, random.sample(range(5), 5)])
    except memling.InputError:
        assert position_header == "n" or text_header == "Item"
    else:
        assert contexts == [expected[row] for row in order]


def test_published_tables_need_no_option(data):
    contexts = read_contexts(data / "reading/syntaxgym/npz_ambig.csv")
    assert contexts[2:5:2] == [None, "As the criminal shot the woman yelled"]
    assert any(context.startswith("As the criminal shot, the woman") for context in filter(None, contexts))
    assert read_contexts(data / "reading/syntaxgym/number_prep.csv")[6] == "The author next to the senators is good"
    for name in ("all_stories.tok", "processed_wordinfo.tsv"):
        file = data / "reading/naturalstories" / name
        zones = pd.read_csv(file, sep="\t", quoting=3)["zone"]
        assert [len(context.split()) for context in read_contexts(file)] == zones.tolist()
