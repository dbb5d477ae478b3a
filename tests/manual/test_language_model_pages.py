"""The pages on language models, and on extending memling."""

from unittest.mock import patch

import pytest

from memling.pretrain import babylm_rules
from tests.manual.runner import AFTER_FIRST_LINE, Page

GUIDES = "docs/guides/language-models"
SMALL_MODEL = "--set layers=1 --set width=16 --set heads=2 --set batch_tokens=512 --set steps=4"
TWO_MODELS = """--set seeds=1 --set 'conditions=["plain","all"]'"""
NEEDS_NETWORK = "It needs the network. tests/corpus runs it against a mock."

PRETRAINING = Page(
    f"{GUIDES}/pretraining.md",
    skip={"torchrun": "tests/pretrain runs two processes."},
    data_dependent={"--out runs/tiny": (), "--dry-run": (r"(?<=\(CPU, ).*",)},
)
COGMEMLM = Page(
    f"{GUIDES}/cogmemlm.md",
    requires=(PRETRAINING,),
    shrink={"--preset paper": f"--preset paper {SMALL_MODEL}"},
    data_dependent={"examples.csv": (AFTER_FIRST_LINE,)},
)
TOKENIZERS = Page(f"{GUIDES}/tokenizers.md")
ABLATION = Page(
    f"{GUIDES}/ablation.md",
    shrink={
        "--set steps=150": "--set steps=4 --set seeds=2 --set validation=0.1",
        "--tasks filter-data/": f"--tasks filter-data/ {SMALL_MODEL} {TWO_MODELS}",
        "--config conditions.toml": "--config conditions.toml --set steps=4 --set seeds=1",
    },
    data_dependent={"runs/ablation-shaping": (r"(?<=\+1\.7) \(.*?\)", r"Since plain.*", r"Worse than.*")},
)
EVALUATION = Page(
    f"{GUIDES}/evaluation.md",
    requires=(PRETRAINING,),
    data_dependent={"memling score": (), "scores.csv": (), "--limit 100": (), "evaluate_model": (), "compare": ()},
)
SURPRISAL = Page(
    f"{GUIDES}/surprisal.md",
    requires=(PRETRAINING,),
    skip={"--checkpoints": "The page on BabyLM runs this task over checkpoints."},
)
FINETUNING = Page(f"{GUIDES}/finetuning.md", requires=(PRETRAINING,))
BABYLM = Page(
    f"{GUIDES}/babylm.md",
    shrink={"--set words=1e8": SMALL_MODEL},
    skip={"memling fetch": NEEDS_NETWORK, "--out runs/submission": "It needs the official task files."},
    context=lambda: patch.multiple(babylm_rules, WORDS_PER_MARK=40, CHECKPOINT_MARKS=(1, 2)),
)
EXTENDING = Page(
    "docs/contributing/extending.md",
    shrink={"steps=200": "steps=20, validation=0.1", "epochs=2": "epochs=2, epoch_utterances=400"},
    data_dependent={"MyGRU": (r"\b(?:you|what|oh)\b",), "Transitions": (), "SpanMasking": (), "Cloze": ()},
)
PAGES = [PRETRAINING, COGMEMLM, TOKENIZERS, ABLATION, EVALUATION, SURPRISAL, FINETUNING, BABYLM, EXTENDING]


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_page_runs_and_gives_its_outputs(page, runner):
    mismatches = runner.run_page(page)
    assert not mismatches, mismatches
