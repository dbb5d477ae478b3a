"""Small inputs that several of the tests of pre-training share."""

import numpy as np
from hypothesis import strategies as st

from memling.corpus.lines import as_lines
from memling.lm.tokenizer_files import END, PAD, START
from memling.pretrain.objectives import Masked
from memling.pretrain.settings import PretrainSettings
from memling.pretrain.tokenizers.bpe import build_stage_tokenizers, learn_merges

STAGE_TEXTS = [as_lines(["aa bb <s> <mask>"] * 9), as_lines(["cc dd it's 12 éé"] * 99)]
TOKENIZERS = build_stage_tokenizers([learn_merges(STAGE_TEXTS[:1], 270), learn_merges(STAGE_TEXTS, 268)])
TEXT_STRATEGY = st.lists(
    st.sampled_from(["aa", "cc", " ", "'s", "12", "é", "<s>", "<mask>"]) | st.characters(codec="utf-8")
)
LINES_STRATEGY = st.lists(TEXT_STRATEGY.map("".join).filter(str.split), min_size=1, max_size=6).map(as_lines)


def assert_same_results(run, other):
    assert (run.path / "model/model.safetensors").read_bytes() == (other.path / "model/model.safetensors").read_bytes()
    tables = [each.table("training").drop(columns="seconds") for each in (run, other)]
    assert tables[0].equals(tables[1])


def build_rows(rows, length=12):
    """Rows from lists of lines."""
    rows = [[token for line in row for token in (START, *line, END)] for row in rows]
    return np.array([row + [PAD] * (length - len(row)) for row in rows])


def build_masked_batch(rows, rate, replacements):
    objective = Masked(PretrainSettings.model_construct(mask_rate=rate), TOKENIZERS[0])
    objective.replacements = np.array(replacements)
    return objective.batch(rows.astype(np.int64), 0.0, np.random.default_rng(0))
