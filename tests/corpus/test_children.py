"""Identifying the child of each line, and exporting it in a table."""

import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import memling
from memling import InputError


def format_transcript(name, corpus, age, *lines):
    return (
        f"@UTF8\n@Begin\n@Languages:\teng\n@Participants:\tCHI {name} Target_Child, MOT Mother\n"
        f"@ID:\teng|{corpus}|CHI|{age}||||Target_Child|||\n"
        + "".join(f"*MOT:\t{line} .\n" for line in lines)
        + "@End\n"
    )


@pytest.fixture
def children(write):
    write("c/Anne/1.cha", format_transcript("Anne", "North", "2;00.00", "look at that", "no"))
    write("c/Anne/2.cha", format_transcript("anne", "north", "2;06.10", "NA"))
    write("c/Sam/1.cha", format_transcript("Sam", "North", "3;00.00", "a dog"))
    write("c/other/Sam/1.cha", format_transcript("Sam", "South", "", "a cat"))
    return write("c/Kim/1.cha", format_transcript("", "South", "1;00.00", "a hat")).parents[1]


def list_child_names(corpus, **settings):
    return [child["child"] for child in memling.corpus_stats(corpus, **settings).children]


def test_stats_lists_children_and_distinguishes_namesakes(children, command):
    anne, *others = memling.corpus_stats(children).children
    assert anne == {"child": "Anne", "utterances": 3, "words": 5, "min_age": 24, "max_age": 30.3}
    assert [(child["child"], child["min_age"]) for child in others] == [("Sam_North", 36), ("Sam_South", None)]
    assert "Anne 3 5 24.0 to 30.3" in " ".join(command("corpus", "stats", children).out.split())
    assert list_child_names(children, child_from="folder") == ["Anne", "Kim", "Sam_c", "Sam_other"]
    assert list_child_names(children / "Anne", child_from="file") == ["1", "2"]


def test_child_setting_selects_by_name(children, write):
    assert list(memling.export_corpus(children, child="sam_south, Sam_North")) == ["a dog", "a cat"]
    left_out = memling.corpus_stats(children, child="Anne").left_out
    assert left_out == {"another child's input": 2, "the child is not named": 1}
    with pytest.raises(InputError, match="Did you mean 'Anne'"):
        memling.corpus_stats(children, child="Ann")
    with pytest.raises(InputError, match="child_from=folder"):
        memling.corpus_stats(write("plain.txt", "a dog\n"), child="Anne")


def test_childes_db_distinguishes_namesakes_by_id():
    columns = {"target_child_name": ["Kate", "Kate", "Al", "NA"], "target_child_id": [1, 2, 3, 4]}
    table = pd.DataFrame({"gloss": "no", "speaker_role": "Mother"} | columns)
    assert list_child_names(table) == ["4", "Al", "Kate_1", "Kate_2"]


def test_exported_table_round_trips(children, write, command):
    write("c/notes.txt", 'Plain, "quoted" text.\n')
    exported = command("corpus", "export", children, "--table").out
    assert exported.startswith("child,age_months,speaker,role,language,text\nAnne,24.0,MOT,Mother,eng,look at that\n")
    assert command("corpus", "export", write("table.csv", exported), "--table").out == exported
    assert command("corpus", "export", write("titled.csv", f"My corpus\n\n{exported}"), "--table").out == exported
    frame = memling.corpus_table(children)
    for settings in ({}, {"child": "Anne", "min_age": 25}, {"speakers": "MOT"}):
        expected = list(memling.export_corpus(children, **settings))
        assert list(memling.export_corpus(frame, **settings)) == expected


@given(st.lists(st.text("ab ,;\"='|", min_size=1).map(lambda text: " ".join(f"{text} x".split())), min_size=1))
def test_any_text_round_trips_through_table(lines):
    table = memling.corpus_table(pd.Series(lines))
    reloaded = pd.read_csv(io.StringIO(table.to_csv(index=False)))
    assert list(memling.export_corpus(reloaded)) == lines


def test_age_in_years_and_months_is_rejected(write):
    with pytest.raises(InputError, match="line 2: the age '2;6' is not a plain number of months"):
        memling.corpus_stats(write("t.csv", "child,age_months,speaker,text\nAl,2;6,MOT,no\n"))


def test_corpus_without_language_labels_matches_any_language(children, write):
    plain = write("plain.txt", "el perro\n")
    assert list(memling.export_corpus(plain, language="spa")) == ["el perro"]
    with pytest.raises(InputError, match="no language 'spa'"):
        memling.corpus_stats([plain, children], language="spa")


@pytest.fixture
def namesakes(write):
    """Two children named Sam in one corpus, and Anne in two subdirectories of her own."""
    for directory, name in (("TD/Sam", "Sam"), ("DLD", "sam"), ("Anne/2020", "Anne"), ("Anne/2021", "Anne")):
        path = write(
            f"c/{directory}/1.cha",
            format_transcript(name, "North", "2;00.00", f"in {directory[:2]}", f"a{directory[-1]}"),
        )
    return path.parents[2]


def test_name_in_unrelated_directories_requires_namesakes_setting(namesakes, caplog):
    assert list_child_names(namesakes) == ["Anne", "sam_DLD", "Sam_TD"] and "namesakes=same" in caplog.text
    for use_children in (
        lambda: memling.corpus_table(namesakes),
        lambda: memling.corpus_stats(namesakes, child="Anne, SAM"),
        lambda: memling.score_production(namesakes),
        lambda: memling.estimate_recall(namesakes, by_child=True),
    ):
        with pytest.raises(InputError, match=r"am \(DLD, TD/Sam\).*namesakes=different"):
            use_children()
    assert memling.corpus_stats(namesakes, child="Anne").utterances == 4
    assert next(memling.export_corpus(namesakes, child="Sam_TD", namesakes="different")) == "in TD"
    assert memling.corpus_stats(namesakes, child="Sam", namesakes="same").utterances == 4


def test_tables_in_two_directories_are_namesakes_unless_they_have_ids(write):
    for site in ("a", "b"):
        path = write(f"tables/{site}/t.csv", f"child,age_months,speaker,text\nSam,24,MOT,{site}\n")
        write(f"db/{site}/t.csv", f"gloss,speaker_role,target_child_name,target_child_id\n{site},Mother,Sam,7\n")
    assert list_child_names(path.parents[1]) == ["Sam_a", "Sam_b"]
    assert list_child_names(path.parents[2] / "db") == ["Sam"]
