import gc

import pandas as pd
import pytest

import memling
from memling.responses.report import REPORT
from tests.conftest import run_python

RESPONSES = pd.DataFrame({"target": ["the dog ran"], "response": ["the dogs ran"]})


def test_scoring_imports_no_slow_library(write):
    path = write("r.csv", RESPONSES.to_csv(index=False))
    slow_modules = {"torch", "numba", "scipy", "matplotlib", "openpyxl", "bm25s", "lemminflect", "simplemma"}
    script = (
        f"import sys, memling; memling.code_responses({str(path)!r}); print(sorted({slow_modules} & set(sys.modules)))"
    )
    assert run_python("-c", script) == "[]\n"


def test_garbage_collection_is_restored_after_an_error():
    with pytest.raises(memling.InputError):
        memling.code_responses(RESPONSES.assign(response="the [dog"))
    assert gc.isenabled()


@pytest.mark.usefixtures("without_report")
@pytest.mark.parametrize("corpus_lines", [None, ["the dog ran"]])
def test_report_lists_corpus_settings_only_with_a_corpus(tmp_path, corpus_lines):
    settings = REPORT.select_settings(memling.code_responses(RESPONSES, tmp_path, corpus=corpus_lines).run)
    assert {"language", "encoding", "accents"} <= settings.keys()
    assert ("min_age" in settings) == (corpus_lines is not None)
