from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from memling.corpus.lines import as_lines
from memling.stimuli.design.usage import UsageIndex

CLAUSES = st.lists(st.lists(st.sampled_from("abc"), min_size=1, max_size=4), min_size=1, max_size=3)
FILES = st.lists(st.lists(CLAUSES, min_size=1, max_size=4), min_size=2, max_size=3)


@given(FILES, st.sampled_from([", ", " , ", "? "]), st.integers(2, 3))
def test_usage_counts_match_reference(files, pause, length):
    lines = [pause.join(map(" ".join, clauses)) + "." for file in files for clauses in file]
    usage = UsageIndex(as_lines(lines), [len(file) for file in files])
    occurrences, starts, ends, interrupted, in_file = Counter(), Counter(), Counter(), Counter(), set()
    for number, file in enumerate(files):
        for clauses in file:
            words = [word for clause in clauses for word in clause]
            boundaries = {0, *np.cumsum([len(clause) for clause in clauses])}
            for start in range(len(words) - length + 1):
                text = " ".join(words[start : start + length])
                occurrences[text] += 1
                starts[text] += start in boundaries
                ends[text] += start + length in boundaries
                interrupted[text] += bool(boundaries & set(range(start + 1, start + length)))
                in_file.add((text, number))

    phrases, counts = usage.list_phrases(length, 1)
    texts, uses = usage.decode_phrases(phrases), usage.count_usage(phrases)
    assert texts == sorted(occurrences)
    transcripts = Counter(text for text, _ in in_file)
    actual = [counts, uses.occurrences, uses.starts_clause, uses.ends_clause, uses.interrupted, uses.transcripts]
    for values, expected in zip(
        actual, [occurrences, occurrences, starts, ends, interrupted, transcripts], strict=True
    ):
        assert values.tolist() == [expected[text] for text in texts]
