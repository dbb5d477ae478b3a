import pytest

from memling.corpus import synthetic


def test_synthetic_text_is_seeded_and_increases_in_complexity():
    levels = [synthetic.generate_level(level, 500, 1) for level in range(1, 5)]
    assert levels[0] == synthetic.generate_level(1, 500, 1) != synthetic.generate_level(1, 500, 2)
    words = [" ".join(lines).split() for lines in levels]
    assert list(map(len, words)) == sorted(map(len, words))
    assert len(set(words[0])) < len(set(words[3]))


@pytest.mark.parametrize("task", synthetic.PAIR_FRAMES)
def test_synthetic_pairs_are_minimal_and_unseen(task):
    text = synthetic.generate_level(2, 3000, 0)
    pairs = synthetic.generate_pairs(task, 100, text, 0)
    assert len(set(pairs)) == 100
    for good, bad in pairs:
        assert good not in text and bad not in text
        assert sum(a != b for a, b in zip(good.split(), bad.split(), strict=True)) == 1
