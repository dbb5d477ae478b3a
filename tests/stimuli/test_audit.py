import pandas as pd
import pytest

import memling
from memling import InputError
from tests.stimuli.test_reading import STIMULI_CSV

CORPUS = pd.Series(["sit in your truck"] * 3 + ["sit in your boat"] * 2 + ["your chair"] * 3)


def test_audit_counts_and_flags(write):
    corpus = write("a.txt", "sit in your chair\n" + "go sit in your truck\n" * 2 + "your truck\n" + "chair\n" * 2)
    table = memling.audit_stimuli(write("a.csv", STIMULI_CSV + "2,other,the wug,B\n"), corpus)
    assert table.filter(like="_count").to_numpy().tolist() == [[1, 1, 1, 3], [2, 0, 3, 3], [0, 0, 0, 0]]
    assert table["flags"][1] == "high is not higher; final bigram unmatched"
    assert "'wug' is not in the corpus" in table["flags"][2]
    assert table["list"].tolist() == ["A", "A", "B"]


def test_four_bundled_pairs_are_matched_in_real_speech(data):
    table = memling.audit_stimuli(None, data / "cds")
    assert table["controls_matched"].sum() == 2 * 4
    assert not table["flags"].str.contains("higher").any()


def test_audit_preserves_user_columns_and_accepts_its_output(write):
    stimuli = pd.read_csv(write("a.csv", STIMULI_CSV)).assign(target=["chair", "truck"], flags="checked")
    table = memling.audit_stimuli(stimuli, CORPUS)
    assert table.loc[0, ["user_target", "user_flags", "list"]].tolist() == ["chair", "checked", "A"]
    assert table.loc[0, ["target", "flags"]].tolist() == ["sit in your chair", "high is not higher"]
    second_audit = memling.audit_stimuli(table.assign(text=table["target"]), CORPUS)
    assert second_audit.columns.tolist() == table.columns.tolist()


def test_custom_conditions_use_order_setting_or_log_a_warning(write, command):
    path = write("a.csv", STIMULI_CSV.replace("high", "high frequency").replace("low", "low frequency"))
    audit = ("stimuli", "audit", path, "--corpus", write("a.txt", "\n".join(CORPUS)))
    order = 'order=["high frequency", "low frequency"]'
    assert order in command(*audit).err
    printed = command(*audit, "--set", order)
    assert "high frequency is not higher" in printed.out
    assert printed.err.strip() == "1 of 1 items are flagged."


def test_order_accepts_three_conditions():
    texts = ["sit in your truck", "sit in your chair", "sit in your boat"]
    stimuli = pd.DataFrame({"item": 1, "band": ["Top", "mid", "rare"], "text": texts})
    table = memling.audit_stimuli(stimuli, CORPUS, factors=["band"], order=["top", "mid", "rare"])
    assert table["flags"][0] == "mid is not higher"
    with pytest.raises(InputError, match="'middle', which is no condition"):
        memling.audit_stimuli(stimuli, CORPUS, factors=["band"], order=["top", "middle"])


def test_memory_class_requires_lexicon():
    with pytest.raises(InputError, match="needs --lexicon"):
        memling.audit_stimuli(None, CORPUS, memory="mine:Class")
