from functools import cache

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import memling
from memling.corpus.lines import as_lines
from memling.corpus.ngrams import Ngrams
from memling.corpus.words import Utterances
from memling.recall.analysis.matching import select_published_tests
from memling.responses.scoring.alignment import align_words
from memling.responses.scoring.coding import Coded, code_trials
from memling.responses.scoring.pools import pool_trials, select_nearest_tests

CORPUS = [
    *["in the water"] * 4,
    *["in the bath"] * 2,
    "up in the bath",
    *["put in your mouth"] * 2,
    "sit in your truck",
    *["we go"] * 2,
    "when we go in",
    *["that is when"] * 3,
]
TYPE_SYMBOLS = {"correct": ".", "intrusion": "I", "perseveration": "P", "non-target": "N", "omission": "O"}


def code_pair(target, response):
    trials = pd.DataFrame({"target": [target], "response": [response]})
    return code_trials(trials, [range(3)], Ngrams(Utterances.from_lines(as_lines(CORPUS))))


@pytest.mark.parametrize(
    ("target", "response", "by_position", "by_alignment", "errors", "insertions"),
    [
        ("when we go in", "we we go in", "I...", "I...", (1, 1), 0),
        ("up in the bath", "in in the water", "I..N", "I..N", (1, 1), 0),
        ("sit in your truck", "put in your mouth", "N..N", "N..N", (1, 1), 0),
        ("up in the air", "in the air", "IIIO", "O...", (1, 1), 0),
        ("up in the air", "up up in the air", ".PPP", "....", (1, 0), 1),
        ("up in the air", "up in the up now", "...P", "...P", (0, 0), 1),
        ("a dog a cat", "a a a cat", ".I..", ".I..", (1, 1), 0),
        ("up in the air", "", "OOOO", "OOOO", (1, 1), 0),
    ],
)
def test_positional_and_aligned_error_types(target, response, by_position, by_alignment, errors, insertions):
    trials, words = code_pair(target, response)
    assert "".join(words["error_type"].map(TYPE_SYMBOLS)) == by_position
    assert "".join(words["aligned_type"].map(TYPE_SYMBOLS)) == by_alignment
    assert trials[["error", "aligned_error", "insertions"]].to_numpy().tolist() == [[*errors, insertions]]


@pytest.mark.parametrize(
    ("target", "response", "position", "left", "right"),
    [
        # "we" (3) is rarer than "when" (4), but starts more utterances (2 to 1). "we we" never occurs.
        ("when we go in", "we we go in", 1, 2, 0),
        # "in" beats "up" alone and after the marker, but "in in" never occurs.
        ("up in the bath", "in in the water", 1, 2, 1),
        # "in the water" (4) beats "in the bath" (3), but "in in the water" never occurs.
        ("up in the bath", "in in the water", 4, 3, 2),
        # The whole response, with its marker, beats the whole target: the upper limit of 5.
        ("sit in your truck", "put in your mouth", 1, 2, 5),
        ("sit in your truck", "put in your mouth", 4, 5, 2),
        # Ties, at 1 or at 0, are no support.
        ("sit in your truck", "up in your truck", 1, 0, 0),
    ],
)
def test_habit_slips_as_the_paper_defines_them(target, response, position, left, right):
    words = code_pair(target, response).words.set_index("position")
    assert words.loc[position, ["left_context", "right_context"]].tolist() == [left, right]
    assert words["left_context"].isna().equals(words["error"] == 0)


def test_each_word_has_its_counts():
    words = code_pair("up in the bath", "in in").words
    assert words[["word_count", "bigram_count", "prefix_count"]].to_numpy().T.tolist() == [
        [1, 11, 7, 3],
        [1, 1, 7, 3],
        [1, 1, 1, 1],
    ]
    assert words["response_word_count"].isna().tolist() == [False, False, True, True]


@given(st.text("abc", min_size=1, max_size=7), st.text("abcd", max_size=7))
def test_alignment_has_the_minimum_edit_distance(target, response):
    @cache
    def compute_distance(a, b):
        if not (a and b):
            return len(a + b)
        return min(
            compute_distance(a[1:], b[1:]) + (a[0] != b[0]),
            compute_distance(a[1:], b) + 1,
            compute_distance(a, b[1:]) + 1,
        )

    alignment = align_words(target, response)
    paired_indices = [index for index in alignment if index is not None]
    error_count = sum(index is None or response[index] != word for word, index in zip(target, alignment, strict=True))
    assert paired_indices == sorted(set(paired_indices))
    assert error_count + len(response) - len(paired_indices) == compute_distance(target, response)


def test_pools_select_published_or_nearest_tests():
    responses = {100: ["x x", "x x"], 150: ["b b", "a b"], 200: ["a b", "a b"], 210: ["a", "a b"]}
    rows = [
        (hidden, epoch, "c", "a b", response)
        for hidden in (30, 40)
        for epoch in responses
        for response in responses[epoch]
    ]
    trials = pd.DataFrame(rows, columns=["hidden", "epoch", "condition", "target", "response"])
    coded = Coded(*code_trials(trials, [range(2)] * len(rows), None))
    assert select_published_tests(coded.trials).to_numpy().tolist() == [[40, 150], [40, 200]]
    pooled = pool_trials("matched", coded, select_nearest_tests(coded.trials, 0.4))
    assert pooled.pools.iloc[0].tolist() == ["matched", "c", 8, 50, "30 cells at 150, 210; 40 cells at 150, 210"]
    assert pooled.error_types.query("coding == 'position'").iloc[:, 3:].to_numpy().tolist() == [
        [2, 0, 0, 0],
        [0, 0, 0, 2],
    ]


STIMULI = "item,condition,text\n1,high,sit in your chair\n1,low,sit in your truck\n"


@pytest.mark.parametrize(
    ("content", "with_stimuli"),
    [
        ("child,Item,Condition,Response\nA,1,High,Sit in your car.\nA,1,low,&-um <in> [/] in your truck\n"
         "B,1,low,\nC,1,low,NA", True),
        ("child;text;response\nA;Sit in your chair;sit in your car\nA;sit in your truck;in your truck\n"
         "B;sit in your truck;0", True),
        ("child,item,condition,target,response\nA,1,high,sit in your chair,sit in your car\n"
         "A,1,low,sit in your truck,in your truck\nB,1,LOW,sit in your truck,", False),
    ],
)  # fmt: skip
def test_stimulus_is_matched_by_item_text_or_target(write, content, with_stimuli):
    stimuli = write("s.csv", STIMULI) if with_stimuli else None
    trials, words = memling.code_responses(write("r.csv", content), stimuli=stimuli, blank="no_response")
    assert trials[["child", "condition", "response", "error"]].to_numpy().tolist() == [
        ["A", "high", "sit in your car", int(not with_stimuli)],
        ["A", "low", "in your truck", 1],
        ["B", "low", "", 1],
    ]
    assert "".join(words["aligned_type"].map(TYPE_SYMBOLS)) == "...NO...OOOO"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("item,response\n1,sit", "does not pick out one stimulus"),
        ("child,response\n1,sit", "needs a `target`"),
        ("item,condition,response\n2,low,sit", "line 2"),
    ],
)
def test_unmatched_response_is_refused(write, content, message):
    with pytest.raises(memling.InputError, match=message):
        memling.code_responses(write("r.csv", content), stimuli=write("s.csv", STIMULI))


def test_report_compares_responses_with_a_model(corpus, write, tmp_path):
    grid = {
        "hidden": [16],
        "runs": 1,
        "epochs": 4,
        "test_every": 1,
        "epoch_utterances": 2000,
        "learning_rate": 0.02,
        "teacher_forcing": True,
        "encoder_padding": False,
    }
    run = memling.run_recall(corpus, tmp_path / "model", stimuli=write("s.csv", STIMULI), device="cpu", **grid)
    responses = write("r.csv", "item,condition,response\n1,high,sit in your chair\n1,low,the in your truck\n")
    memling.code_responses(responses, tmp_path / "out", run=run.path, corpus=corpus)
    pools = memling.Run.load(tmp_path / "out").table("pools")
    assert pools.query("pool == 'matched'").reset_index(drop=True).equals(memling.pool_errors(run.path, 0.5).pools)
    assert pools.query("pool == 'responses'")["error"].tolist() == [0, 100]
    assert "Habit slips" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    memling.code_responses(write("b.csv", "target,response\na b,a b\n"), tmp_path / "alone")
    assert "0.0% have an error" in (tmp_path / "alone" / "report.html").read_text(encoding="utf-8")
