from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import memling
from memling.corpus.reading import compute_line_positions, read_corpus
from memling.corpus.stages import make_curriculum
from memling.lm.tokenizer_files import END, PAD, START
from memling.pretrain.data import preparation
from memling.pretrain.data.packing import compute_position_ids
from memling.pretrain.data.rows import TokenizedLines, pack_views, repack_rows, split_passages
from memling.pretrain.schedule import TrainingSchedule
from memling.pretrain.settings import PretrainSettings
from tests.conftest import MICRO

DOCUMENTS_STRATEGY = st.lists(st.lists(st.integers(0, 30), min_size=1, max_size=6).filter(any), min_size=1, max_size=6)


def list_attention_groups(rows):
    """The ordinary tokens that can see each other, as the model's attention mask groups them."""
    groups = np.split(rows.ravel(), np.flatnonzero(compute_position_ids(rows.astype(np.int64)) == 0)[1:])
    assert all(set(group) == {PAD} or (group[0], group[-1]) == (START, END) for group in groups)
    return [group[1:-1].tolist() for group in groups if group[0] == START]


@given(DOCUMENTS_STRATEGY, st.integers(8, 40), st.integers(3, 40), st.sampled_from(["shuffled", "given"]))
def test_passages_preserve_tokens_and_stay_within_documents(documents, row_tokens, shorter, line_order):
    lengths = np.concatenate(documents)
    line_documents = np.repeat(np.arange(len(documents)), list(map(len, documents)))
    ids = np.arange(5, 5 + lengths.sum(), dtype=np.uint16)
    text = TokenizedLines(ids, lengths, (lengths + 1) // 2, line_documents + np.arange(len(lengths)))
    settings = PretrainSettings(
        context="passage", row_tokens=row_tokens, batch_tokens=row_tokens, line_order=line_order
    )
    rng = np.random.default_rng(0)
    packed = pack_views([text], settings, rng)
    assert packed.words.sum() == pytest.approx(text.words.sum())

    starts_line = np.unpackbits(packed.line_starts, axis=1, count=row_tokens).view(bool)
    assert set(packed.rows[starts_line]) == set(5 + np.cumsum(lengths)[lengths > 0] - lengths[lengths > 0])
    for rows in (packed.rows, repack_rows(packed.rows, starts_line, shorter, rng)):
        passages = list_attention_groups(rows)
        assert [token for passage in sorted(passages) for token in passage] == ids.tolist()
        for passage in passages:
            assert len(set(np.repeat(line_documents, lengths)[np.array(passage) - 5])) == 1
    if line_order == "given":
        assert list_attention_groups(packed.rows) == sorted(list_attention_groups(packed.rows))


def test_passage_ends_with_a_line_unless_that_leaves_much_of_the_row_empty():
    def compute_passage_offsets(lengths):
        return split_passages(np.array(lengths), np.ones(len(lengths), bool), 22).tolist()

    assert compute_passage_offsets([8, 8, 8]) == [0, 16, 24]
    assert compute_passage_offsets([8, 16]) == [0, 20, 24]


def test_documents_begin_at_files_blank_lines_headings_and_transcripts(write):
    def count_document_lines(corpus, *arguments):
        positions = compute_line_positions(read_corpus(corpus), *arguments)
        return list(Counter((positions - np.arange(len(positions))).tolist()).values())

    files = [write("a.txt", "a\nb\n \nc\n= = d\ne\n"), write("b.txt", "f\ng\n")]
    assert count_document_lines(files, "file") == [5, 2]
    assert count_document_lines(files, "blank_line") == [2, 3, 2]
    assert count_document_lines(files, "file", "= =") == [3, 2, 2]
    table = pd.DataFrame({"text": list("abcd"), "speaker": "MOT", "role": "Mother", "language": "eng"})
    assert count_document_lines(table.assign(child=["x", "x", "x", "y"], age_months=[20, 20, 21, 21]), "file") == [
        2,
        1,
        1,
    ]


@pytest.mark.parametrize(
    "recipe",
    [
        {},
        {"curriculum": False, "line_order": "given"},
        {"stage_order": "random"},
        {"shaping": "tokens", "shaped_share": 0.3},
    ],
)
def test_passage_is_running_text_whatever_the_stages_views_and_held_out_lines(write, tmp_path, monkeypatch, recipe):
    monkeypatch.setattr(preparation, "SHARD_BYTES", 500)
    texts = [[f"d{document}n{line} x." for line in range(40)] for document in range(12)]
    path = write("a.txt", "\n\n".join(map("\n".join, texts)))
    values = {"context": "passage", "row_tokens": 64, "early_lengths": [16, 32], "shaping": "off", "validation": 0.1}
    settings = PretrainSettings.resolve("tiny", None, values | recipe)
    run = memling.Run(tmp_path / "run", {})
    preparation.prepare_stages(run, make_curriculum(read_corpus(path), 4), settings)
    stages = preparation.load_stages(run, settings)

    for row_tokens in (16, 64):
        passages = []
        for stage in stages:
            rows = stage.read_rows(np.arange(len(stage.rows)), row_tokens, np.random.default_rng(0))
            assert rows.shape[1] == row_tokens
            passages += stage.tokenizer.decode_batch(list_attention_groups(rows))
        passages += stages[-1].tokenizer.decode_batch(list_attention_groups(stages[-1].held_out[row_tokens].rows))
        assert all(any(passage in " ".join(text) for text in texts) for passage in passages)
        assert max(passage.count(".") for passage in passages) > 1
        if settings.shaping == "off":
            assert Counter("".join(passages).replace(" ", "")) == Counter("".join(path.read_text().split()))


def test_rows_grow_on_schedule_and_always_reach_their_full_length():
    def list_row_lengths(steps):
        schedule = TrainingSchedule([np.ones(9)], PretrainSettings(context="passage", curriculum=False, steps=steps))
        return [step.row_tokens for step in schedule.iter_remaining_steps(1, 0)]

    assert list_row_lengths(10) == [128] * 7 + [256] * 2 + [512]
    assert list_row_lengths(1) == [512]


def test_dry_run_times_each_length(corpus, monkeypatch):
    monkeypatch.setattr("memling.pretrain.estimate.TIMED_SECONDS", 1e-9)
    settings = MICRO | {"context": "passage", "early_lengths": [8, 16], "shaping": "off", "steps": None, "words": 9000}
    assert 8800 < memling.estimate_pretraining(corpus, **settings).words_seen <= 9000
