from collections import Counter

import pytest

from memling import InputError
from memling.corpus.lines import count_words
from memling.corpus.reading import read_corpus
from memling.corpus.stages import TABLE_1, make_curriculum


def list_stage_contents(curriculum):
    return [{source.path.stem: source.lines.to_pylist() for source in stage} for stage in curriculum.stages]


def test_babylm_files_follow_table_1(write):
    for name in list(TABLE_1)[:10]:
        directory = write(f"{name}.train", "a\nb\nc\nd\n").parent
    all_lines = list("abcd")
    assert list_stage_contents(make_curriculum(read_corpus(directory), 4)) == [
        {"aochildes": all_lines, "cbt": all_lines, "children_stories": all_lines, "open_subtitles": ["a"]},
        {"switchboard": all_lines, "bnc_spoken": all_lines, "simple_wikipedia": ["a", "b"], "open_subtitles": ["b"]},
        {"qed": all_lines, "simple_wikipedia": ["c", "d"], "open_subtitles": ["c"]},
        {"wikipedia": all_lines, "gutenberg": all_lines, "open_subtitles": ["d"]},
    ]


def test_babylm_2024_files_map_to_nearest_stages(write):
    for name in ("childes", "bnc_spoken", "gutenberg", "open_subtitles", "simple_wiki", "switchboard"):
        directory = write(f"{name}.train", "a\nb\nc\nd\n").parent
    stages = [
        set(stage) - {"open_subtitles"} for stage in list_stage_contents(make_curriculum(read_corpus(directory), 4))
    ]
    assert stages == [{"childes"}, {"bnc_spoken", "switchboard", "simple_wiki"}, {"simple_wiki"}, {"gutenberg"}]


def test_complexity_stages_increase_and_have_equal_word_counts(corpus):
    text = read_corpus(corpus)
    stages = make_curriculum(text, 4).get_stage_lines()
    assert Counter(line for stage in stages for line in stage.to_pylist()) == Counter(text.lines.to_pylist())
    words = [count_words(stage) for stage in stages]
    assert [counts.mean() for counts in words] == sorted(counts.mean() for counts in words)
    assert max(counts.sum() for counts in words) < 1.05 * min(counts.sum() for counts in words)


def test_stages_table_matches_files_and_directories(write):
    write("speech/x.txt", "a\n")
    text = read_corpus(write("Books.txt", "b\nc\n").parent)
    curriculum = make_curriculum(text, 2, {"speech": [2], "books": [1, 2]})
    assert list_stage_contents(curriculum) == [{"Books": ["b"]}, {"Books": ["c"], "x": ["a"]}]
    with pytest.raises(InputError, match="has no entry for"):
        make_curriculum(text, 2, {"books": [1, 2]})
    with pytest.raises(InputError, match="films"):
        make_curriculum(text, 2, {"books": [1], "speech": [2], "films": [2]})
