import openpyxl
import pandas as pd

import memling


def score_pair(target, response, **options):
    """Return one response's row of `trials`, and its rows of `words`."""
    trials, words = memling.code_responses(pd.DataFrame({"target": [target], "response": [response]}), **options)
    return trials.iloc[0], words


def write_workbook(path, sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path
