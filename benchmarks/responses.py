"""Scoring people's responses, against a plain script that makes the same two tables row by row.

Both start from a CSV file, and share the rules for transcriptions and scores and the dictionary, which is loaded first.
"""

import tempfile
import time
from pathlib import Path

import pandas as pd
import typer

import memling
from benchmarks.timing import print_ratio
from tests.responses.reference import generate_responses, score_row_by_row


def main(count: int = 100_000) -> None:
    responses = generate_responses(count)
    print(f"{count:,} responses, of which {len(responses[['target', 'response']].drop_duplicates()):,} are distinct")
    memling.code_responses(responses.head(100), language="eng")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "responses.csv"
        responses.to_csv(path, index=False)
        start = time.process_time()
        tables = memling.code_responses(path, language="eng")
        middle = time.process_time()
        expected_tables = score_row_by_row(path)
        end = time.process_time()
    for table, expected_table in zip(tables, expected_tables, strict=True):
        pd.testing.assert_frame_equal(table, expected_table)
    print_ratio("Scoring", "responses", count / (middle - start), count / (end - middle), "row by row")


if __name__ == "__main__":
    typer.run(main)
