from functools import partial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from memling.pretrain.schedule import TrainingSchedule, compute_learning_rate, count_rows_to_read, iter_batch_indices
from memling.pretrain.settings import PretrainSettings


@given(st.integers(1, 20), st.integers(1, 60), st.integers(1, 30), st.integers(0, 10))
def test_batches_cover_each_epoch_and_resume_anywhere(rows, total, size, first):
    get_epoch_order = partial(TrainingSchedule([np.ones(rows)], PretrainSettings()).get_epoch_order, 1)
    whole = [batch.tolist() for batch in iter_batch_indices(rows, total, size, 0, get_epoch_order)]
    order = [row for batch in whole for row in batch]
    assert len(order) == total
    assert all(sorted(order[i : i + rows]) == list(range(rows)) for i in range(0, total - rows + 1, rows))
    assert [batch.tolist() for batch in iter_batch_indices(rows, total, size, first, get_epoch_order)] == whole[first:]


@given(st.lists(st.integers(1, 1000), min_size=4, max_size=4), st.integers(4, 500))
def test_steps_is_the_exact_total(stage_rows, steps):
    reads = count_rows_to_read(stage_rows, PretrainSettings(steps=steps))
    assert sum(reads) == steps * 128 and min(reads) >= 128


def test_rate_warms_up_and_decays():
    rates = [compute_learning_rate(step, 100, PretrainSettings(learning_rate=1.0)) for step in range(100)]
    assert np.argmax(rates) == 5 and max(rates) == 1
    assert 0 < rates[-1] < 0.02
