import json
import logging
from collections import Counter

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import memling
from memling.evaluate.challenge.references import is_official
from memling.evaluate.settings import TaskSettings
from memling.evaluate.task_discovery import find_tasks
from memling.evaluate.tasks import PAIR
from tests.evaluate.inputs import build_result, format_json_lines

GOOD, BAD = "les chats étaient là", "les chats était là"


def read_pairs(task, **settings):
    return task.items(TaskSettings(**settings))[list(PAIR)].to_numpy().tolist()


@pytest.mark.parametrize(
    ("name", "content", "task_format"),
    [
        ("a.jsonl", json.dumps({"ID": 0, "good_sentence": GOOD, "bad_sentence": BAD, "phenomenon": "x"}), "pairs"),
        ("a.csv", f"good_sentence;bad_sentence;phenomenon\n{GOOD};{BAD};x\n", "pairs"),
        ("a.txt", f"bad\tgood\n{BAD}\t{GOOD}\n", "pairs"),
        ("a.txt", f"True\t{GOOD}\nFalse\t{BAD}\n", "clams"),
        ("a.tsv", f"\ufeffTRUE\t{GOOD}\r\n\r\nFALSE\t{BAD}\r\n", "clams"),
        ("case-pronoun.txt", f"{BAD}\n{GOOD}\n", "zorro"),
        ("case-pronoun.txt", f"good,bad\n{GOOD},{BAD}\n", "pairs"),
        ("a.jsonl", format_json_lines([(GOOD, BAD)], UID="a", pairID="0"), "blimp"),
    ],
)
@pytest.mark.parametrize("directory", ["mine", "zorro", "blimp", "glue"])
def test_format_is_independent_of_the_directory_name(write, name, content, task_format, directory):
    (task,) = find_tasks(write(f"{directory}/{name}", content).parent)
    assert (task.format.name, task.metric, task.chance) == (task_format, "accuracy", 50)
    assert read_pairs(task) == [[GOOD, BAD]]
    labels = {"zorro": "zorro"}
    assert task.suite == labels.get(task_format, directory if directory in ("mine", "zorro") else f"{directory}_other")


@pytest.mark.parametrize("pair", [("她喜欢她自己。", "她喜欢他自己。"), ("Zij wast zich.", "Zij wast mij.")])
@pytest.mark.parametrize("uid", ["ba_deletion", "anaphor_gender_agreement"])
def test_pairs_with_blimp_fields_are_a_user_suite(write, pair, uid):
    (task,) = find_tasks(
        write(f"mine/{uid}.jsonl", format_json_lines([pair], UID=uid, pairID="0", linguistics_term="a"))
    )
    assert task.key == f"mine/{uid}"


def test_released_blimp_is_recognized_in_any_directory_and_order(data, write):
    lines = (data / "eval/blimp/data/causative.jsonl").read_text(encoding="utf-8").splitlines()
    (task,) = find_tasks(write("mine/causative.jsonl", "\n".join(reversed(lines))))
    assert task.key == "blimp_full/causative"


def test_readme_files_and_vocabularies_are_skipped(write, caplog):
    readme = write("zorro/README.txt", "Write pairs like this:\ngood,bad\nthe dog plays,the dog play\n\nThanks\n")
    write("zorro/notes.txt", "one line\nanother line\n")
    write("zorro/vocab.json", '{"good": 1, "bad": 2}')
    pairs = write("zorro/mine.jsonl", format_json_lines([(GOOD, BAD)]))
    with caplog.at_level(logging.WARNING, "memling"):
        assert [task.key for task in find_tasks(readme.parent)] == ["zorro/mine"]
    assert caplog.messages == ["Not read as tasks: notes.txt, vocab.json."]
    assert [task.key for task in find_tasks([readme, pairs])] == ["zorro/mine"]
    with pytest.raises(memling.InputError, match=r"No tasks in .*notes\.txt"):
        find_tasks([readme.with_name("notes.txt"), pairs])


def test_file_with_an_incomplete_first_pair_is_not_skipped(write):
    (task,) = find_tasks(write("a.jsonl", '{"sentence_good": "a"}\n' + format_json_lines([(GOOD, BAD)])).parent)
    with pytest.raises(memling.InputError, match=r"line 1.*'sentence_bad'"):
        read_pairs(task)


def test_clams_pairs_a_true_line_with_each_following_false_line(write):
    (task,) = find_tasks(write("a.txt", "True\ta\nFalse\tb\nFalse\tc\nTrue\td\nFalse\te\n"))
    assert read_pairs(task) == [["a", "b"], ["a", "c"], ["d", "e"]]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("False\ta\nTrue\tb\n", 1),
        ("True\ta\nTrue\tb\nFalse\tc\n", 1),
        ("True\ta\nFalse\tb\nTrue\tc\n", 3),
        ("True\ta\nb", 2),
    ],
)
def test_unpaired_clams_line_is_reported(write, content, line):
    with pytest.raises(memling.InputError, match=f"line {line}"):
        read_pairs(find_tasks(write("a.txt", content))[0])


@pytest.mark.parametrize("content", [f"good,bad\n{GOOD},{BAD}\n", f"True\t{GOOD}\nFalse\t{BAD}\n"])
def test_tasks_are_read_in_the_declared_encoding(write, content):
    path = write("a.txt", content.encode("windows-1252"))
    assert read_pairs(find_tasks(path, TaskSettings(encoding="windows-1252"))[0]) == [[GOOD, BAD]]
    with pytest.raises(memling.InputError, match="`encoding`"):
        read_pairs(find_tasks(path)[0])


def test_dataframes_are_tasks(write):
    frame = pd.DataFrame({"good": [GOOD], "bad": [BAD]}, index=[7])
    path = write("mine/a.jsonl", format_json_lines([(GOOD, BAD)]))
    tasks = [*find_tasks(frame), *find_tasks([path, frame, frame]), *find_tasks({"a": frame, "french/b": frame})]
    keys = ["tasks/task_1", "mine/a", "tasks/task_1", "tasks/task_2", "tasks/a", "french/b"]
    assert [task.key for task in tasks] == keys
    assert all(read_pairs(task) == [[GOOD, BAD]] for task in tasks)
    with pytest.raises(memling.InputError, match="under a name like"):
        find_tasks({"../a": frame})
    with pytest.raises(memling.InputError, match="No tasks in the DataFrame"):
        find_tasks(frame[["good"]])


def test_limit_is_unbiased_on_periodic_rows():
    (task,) = find_tasks(pd.DataFrame({"good": ["even", "odd"] * 5000, "bad": "no"}))
    assert 220 < Counter(good for good, _ in read_pairs(task, limit=500))["odd"] < 280


@given(st.integers(1, 60), st.integers(1, 60), st.integers(0, 20))
def test_a_larger_limit_keeps_the_items_of_a_smaller_one_in_their_order(rows, limit, more):
    (task,) = find_tasks(pd.DataFrame({"good": range(rows), "bad": "no"}))
    fewer, larger = (task.items(TaskSettings(limit=size))["row"].tolist() for size in (limit, limit + more))
    assert len(fewer) == min(rows, limit) and fewer == sorted(set(fewer)) and set(fewer) <= set(larger)


def test_real_tasks_have_their_official_sizes(data):
    tasks = find_tasks(data / "eval")
    assert Counter(task.suite for task in tasks) == {
        "blimp": 12, "supplement": 5, "blimp_full": 67, "blimp_2024": 67, "zorro": 23, "aoa": 1, "glue": 11, "msgs": 11
    }  # fmt: skip
    items = {task.key: task.items(TaskSettings()).assign(scored=True) for task in tasks}
    results = [build_result(key, table) for key, table in items.items()]
    assert all(is_official(suite, results) for suite in ("blimp", "supplement", "blimp_full", "blimp_2024"))
    assert (
        items["zorro/agreement_determiner_noun-across_1_adjective"]["sentence_good"][0] == "look at this purple thing ."
    )
    samples = [
        build_result(task.key, pd.DataFrame({"training_rows": [len(list(task.files[0].records()))]}))
        for task in tasks
        if task.format.trains_model
    ]
    assert not is_official("glue", samples) and not is_official("msgs", samples)
