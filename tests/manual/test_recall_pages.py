"""The README, the quickstart, and the pages on studies, recall models and lexicons."""

import shutil
from dataclasses import replace

import pytest

from tests.manual.runner import AFTER_FIRST_LINE, Page, PageRunner

SHRINK_QUICK = {"--preset quick": "--preset quick --set epoch_utterances=80 --set epochs=10 --set runs=1"}
FAST_LEARNING = "--set learning_rate=0.02 --set epoch_utterances=400"
SKIP_DEMO = {"memling demo": "It takes two minutes. tests/cli runs a smaller demo."}

RESPONSES = Page("docs/guides/studies/responses.md")
ANALYSIS = Page("docs/guides/studies/analysis.md")
RESPONSE_FILES = Page("docs/reference/response-files.md", requires=(RESPONSES,))
QUICKSTART = Page("docs/quickstart.md", requires=(RESPONSES,), shrink=SHRINK_QUICK, skip=SKIP_DEMO)
README = Page("README.md", requires=(RESPONSES,), shrink=SHRINK_QUICK, skip=SKIP_DEMO)
CORPORA = Page(
    "docs/reference/corpora.md",
    data_dependent={
        "corpus stats": (r"(?<=age ) .*", r"(?<=codes)\n[\s\S]*?\n\n", r"(?<=months)\nSarah[\s\S]*"),
        "brown.csv": (AFTER_FIRST_LINE,),
        "--phrase": (),
        "--length": (AFTER_FIRST_LINE,),
    },
)
PYTHON = Page("docs/reference/python.md", shrink={'preset="quick"': 'preset="quick", epoch_utterances=80, epochs=10'})
EXPERIMENT = Page("docs/guides/recall-models/experiment.md", shrink=SHRINK_QUICK)
STIMULI = Page(
    "docs/guides/recall-models/stimuli.md",
    data_dependent={
        "stimuli audit": (r"(?:False|True),.*",),
        "--lists": (),
        "my-pairs.csv": (r"(?<=list_position)\n[\s\S]*",),
        "--kind lengths": (),
    },
)
TRAINING = Page(
    "docs/guides/recall-models/training.md",
    requires=(QUICKSTART, STIMULI),
    shrink=SHRINK_QUICK | {"--set learning_rate=0.005": FAST_LEARNING},
    skip={"torchrun": "tests/recall runs two processes."},
    data_dependent={
        "--out runs/recall": (r"That includes zero\.",),
        "recall test": (),
        "--model h60r1": (r'(?<=says ").*', r"(?<=position 1)[\s\S]*"),
        '"chair your in sit"': (r"(?m)(?<=chair,|n sit,).*",),
        "recall_model": (),
        "recall errors": (),
    },
)
ARCHITECTURES = Page("docs/guides/recall-models/architectures.md", shrink=SHRINK_QUICK)
FITTING = Page(
    "docs/guides/studies/fitting.md",
    requires=(TRAINING,),
    data_dependent={"--out runs/fit": (r"no clear correlation", r"No candidate can\s[^.]*\."), '"runs/fit"': ()},
)
TRANSCRIPTIONS = Page("docs/reference/transcriptions.md", requires=(TRAINING,))
LEXICONS = Page(
    "docs/guides/lexicons/lexicons.md",
    data_dependent={"babylm/": (), "lexicon shape": (r"[\s\S]+",), "br-phono.txt": (), "memling compare": ()},
)
LEARNERS = Page("docs/guides/lexicons/learners.md")
CHUNKS = Page(
    "docs/guides/lexicons/chunks.md",
    requires=(QUICKSTART,),
    # The prediction needs a model that repeats some stimuli correctly.
    shrink={"--preset quick": f"--preset quick {FAST_LEARNING} --set epochs=20 --set runs=1 --set 'hidden=[60]'"},
    data_dependent={"recall predict": (r"(?<=json: ).*(?= beyond)",)},
)
PAGES = [
    *(README, QUICKSTART, CORPORA, PYTHON),
    *(RESPONSES, RESPONSE_FILES, ANALYSIS),
    *(EXPERIMENT, STIMULI, TRAINING, ARCHITECTURES, FITTING, TRANSCRIPTIONS),
    *(LEXICONS, LEARNERS, CHUNKS),
]


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_page_runs_and_gives_its_outputs(page, runner):
    mismatches = runner.run_page(page)
    assert not mismatches, mismatches


def test_corpora_page_is_exact_on_its_real_corpus(data, tmp_path):
    shutil.make_archive(tmp_path / "Brown", "zip", data / "chat/Brown")
    mismatches = PageRunner(tmp_path).run_page(replace(CORPORA, data_dependent={}))
    assert not mismatches, mismatches
