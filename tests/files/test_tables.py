"""Reading users' tables, and writing those of runs."""

import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memling import InputError
from memling.files.sheets import read_table
from memling.files.tables import write_table

cells = st.text("=+-@'\",;a é\n", min_size=1).filter(lambda text: text == text.strip())


@given(st.lists(cells, min_size=1, max_size=5))
def test_formulas_are_escaped_and_round_trip(tmp_path_factory, texts):
    stem = tmp_path_factory.mktemp("table") / "t"
    write_table(pd.DataFrame({"text": texts, "=x": -1.5}), stem)
    with stem.with_suffix(".csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["text", "'=x"]
    assert all(text[0] not in "=+-@" and number == "-1.5" for text, number in rows)
    assert read_table(stem.with_suffix(".csv"), ["text"])["text"].tolist() == texts
    assert pd.read_parquet(stem.with_suffix(".parquet"))["text"].tolist() == texts


@pytest.mark.parametrize(
    "content",
    [
        'item,text\n01,"yes, NA"\n02,None\n',
        "\ufeffItem;TEXT\r\n01;yes, NA\r\n02;None\r\n",
        "My stimuli\n\n item \t text \t\t\n01\tyes, NA\t\t\n\t\t\t\n02\tNone",
        'sep=,\r,item,text\r,01, "yes, NA"\r,,\r,02,None\r',
    ],
)
def test_common_csv_dialects_are_read(write, content):
    table = read_table(write("t.csv", content), ["item", "text"])
    assert table.to_dict("list") == {"item": ["01", "02"], "text": ["yes, NA", "None"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("item,text\n1,yes, dear\n", "line 2: 3 cells"),
        ("item,text\n1,a\n2,\n", "line 3: the 'text' cell is empty"),
        ('item,text\n1,"open\n2,b\n', "line 2"),
        ("item,text,Text\n1,a,b\n", "appears twice"),
        ("item,words\n1,a\n", "needs a header row"),
        ("item,text\n", "no rows"),
        ("", "empty"),
    ],
)
def test_ambiguous_tables_are_rejected(write, content, message):
    with pytest.raises(InputError, match=message):
        read_table(write("t.csv", content), ["item", "text"])
