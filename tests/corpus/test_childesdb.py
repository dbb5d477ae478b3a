import re

import pytest

import memling
from memling import InputError
from memling.corpus.readers import records
from memling.corpus.reading import read_corpus
from tests.corpus.samples import CHILDES_DB_CSV, export_lines


def test_gloss_is_read_as_spoken_form_with_a_note(write, caplog):
    path = write("a.csv", CHILDES_DB_CSV.format(24))
    assert export_lines(path, form="spoken", punctuation=True) == ["see Big Bird?"]
    assert "spoken form" not in caplog.text
    assert export_lines(path) == ["see Big Bird"]
    assert "spoken form" in caplog.text
    assert "spoken form" in read_corpus(path).notes[0]
    assert memling.corpus_stats(path).left_out == {records.UNINTELLIGIBLE: 1, records.NO_WORDS: 1, "another speaker": 1}


@pytest.mark.parametrize("ages", [(31, 96.5), (25, 312)])
def test_age_filter_requires_age_unit(write, caplog, ages):
    path = write("a.csv", "gloss,speaker_role,target_child_age\n" + "".join(f"hi,Mother,{age}\n" for age in ages))
    assert memling.corpus_stats(path).ages == {}
    assert "age_unit" in caplog.text
    with pytest.raises(InputError, match=r"days or months.*age_unit=months"):
        export_lines(path, max_age=36)
    assert memling.corpus_stats(path, age_unit="months").ages["max"] == ages[1]
    assert memling.corpus_stats(path, age_unit="days").ages["max"] == round(ages[1] / 30.4375, 1)


@pytest.mark.parametrize(("unit", "per_day"), [("days", 1), ("months", 12 / 365.2425)])
@pytest.mark.parametrize("months", [24, 36, 216])
def test_age_range_includes_exact_birthday(write, unit, per_day, months):
    rows = [f"{name},Mother,{(months * 30.4375 + days) * per_day}\n" for name, days in (("a", -1), ("b", 0), ("c", 1))]
    path = write("a.csv", "gloss,speaker_role,target_child_age\n" + "".join(rows))
    assert export_lines(path, age_unit=unit, min_age=months, max_age=months) == ["b"]


@pytest.mark.parametrize(("column", "function"), [("count", "get_types"), ("token_order", "get_tokens")])
def test_word_level_tables_are_rejected(write, column, function):
    with pytest.raises(InputError, match=f"{function}.*get_utterances"):
        export_lines(write("a.csv", f"id,gloss,{column},speaker_role\n1,hi,2,Mother\n").parent)


def test_table_is_detected_by_header_regardless_of_suffix(write):
    assert export_lines(write("a.txt", CHILDES_DB_CSV.format(24).replace(",", "\t"))) == ["see Big Bird"]


def test_real_database_rows_are_all_counted(data):
    stats = memling.corpus_stats(data / "childesdb", speakers="all")
    assert stats.utterances + sum(stats.left_out.values()) == 2155 + 145
    assert all(re.fullmatch(r"[a-zA-Z' -]+", line) for line in export_lines(data / "childesdb", speakers="all"))


def test_phonemes_are_read_unchanged_from_ipa_column(write):
    rows = "a baby,Mother,ə WORD_BOUNDARY b e . b i\nno,Target_Child,n o\nhm,Mother,\n"
    write("a.csv", "gloss,speaker_role,ipa_transcription\n" + rows)
    directory = write("b.csv", CHILDES_DB_CSV.format(24)).parent
    assert read_corpus(directory, phonemes=True).lines.to_pylist() == ["ə WORD_BOUNDARY b e . b i", "see Big Bird"]
    assert export_lines(directory) == ["a baby", "hm", "see Big Bird"]
