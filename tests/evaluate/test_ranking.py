import json

import pandas as pd
import pytest
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

import memling
from memling.evaluate.settings import TaskSettings
from memling.evaluate.task_discovery import find_tasks
from memling.lm.loading import load_pretrained
from memling.lm.models.llama import Llama
from tests.conftest import MICRO
from tests.evaluate.inputs import copy_model_with_edits
from tests.evaluate.reference import compute_completion_log_prob

BOXES = "a cup is in it. it has "
FILES = {
    "blimp_filtered/toy.jsonl": [{"sentence_good": "Ze dog.", "sentence_bad": "Ze dogs.", "linguistics_term": "toy"}],
    "ewok_filtered/all.jsonl": [
        {"Domain": domain, "Context1": "it fell.", "Context2": "it stood.", "Target1": "it is down.", "Target2": "no."}
        for domain in ("up-down", "falls")
    ],
    "entity_tracking/regular.jsonl": [
        {"numops": 0, "input_prefix": BOXES, "options": ["the cup.", "the dog.", "a ball.", "the cat."]},
        {"numops": 0, "input_prefix": BOXES, "options": ["the cup.", "nothing."]},
        {"numops": 2, "input_prefix": BOXES, "options": ["the dog.", "the cup."]},
    ],
    "comps/comps_wugs_dist-before.jsonl": [
        {"prefix_acceptable": "a dog", "prefix_unacceptable": "a cup", "property_phrase": "can play."}
    ],
    "global_piqa_nonparallel/eng_latn.jsonl": [
        {"prompt": "dogs", "solution0": "play", "solution1": "play with the ball", "label": 1, "example_id": "x"}
    ],
}
CANDIDATES = {
    "ewok": [("it fell.", " it is down."), ("it stood.", " it is down.")],
    "entity_tracking": [(BOXES, option) for option in ("the cup.", "the dog.", "a ball.", "the cat.")],
    "comps": [("a dog ", "can play."), ("a cup ", "can play.")],
    "global_piqa": [("dogs", " play"), ("dogs", " play with the ball")],
}


@pytest.fixture
def tasks(write, tmp_path):
    for name, records in FILES.items():
        write(f"tasks/{name}", "".join(json.dumps(record) + "\n" for record in records))
    return tmp_path / "tasks"


def test_the_files_become_the_tasks_of_the_challenge(tasks):
    discovered = {task.key: (task.chance, len(task.items(TaskSettings()))) for task in find_tasks(tasks)}
    assert discovered == {
        "blimp_2024/toy": (50, 1),
        "comps/wugs_dist_before": (50, 1),
        "entity_tracking/regular_0_ops": (25, 1),
        "entity_tracking/regular_2_ops": (50, 1),
        "ewok/falls": (50, 1),
        "ewok/up-down": (50, 1),
        "global_piqa/nonparallel": (50, 1),
    }


@pytest.mark.parametrize("kind", ["masked", "mntp", "causal", "memling causal"])
def test_every_format_equals_the_reference(kind, corpus, trained, transformers_models, tasks, tmp_path):
    directory = transformers_models["causal"] if kind == "causal" else trained.path / "model"
    if kind == "memling causal":
        kind, recipe = "causal", MICRO | {"curriculum": False, "shaping": "off", "steps": 40}
        directory = memling.pretrain_model(corpus, tmp_path / "llama", objective=kind, **recipe).path / "model"
        assert isinstance(load_pretrained(directory).model, Llama)
    if kind == "mntp":
        directory = copy_model_with_edits(directory, tmp_path / "mntp", config={"masked_next_token_prediction": True})
    model = (AutoModelForCausalLM if kind == "causal" else AutoModelForMaskedLM).from_pretrained(directory)
    tokenizer = AutoTokenizer.from_pretrained(directory)
    run = memling.evaluate_model(directory, tasks, tmp_path / "run")
    assert run.manifest["model_kind"] == kind

    pair = run.table("items").iloc[0]
    assert pair["phenomenon"] == "toy"
    assert pair["log_prob_bad"] == pytest.approx(
        compute_completion_log_prob(model, tokenizer, kind, "", "Ze dogs.")[0], abs=1e-4
    )
    for table, candidates in CANDIDATES.items():
        item = run.table(table).iloc[0]
        expected = [compute_completion_log_prob(model, tokenizer, kind, *candidate) for candidate in candidates]
        for number, (log_prob, tokens) in enumerate(expected):
            assert (item[f"log_prob_{number}"], item[f"tokens_{number}"]) == pytest.approx((log_prob, tokens), abs=1e-4)
        ranks = [log_prob / tokens if table == "global_piqa" else log_prob for log_prob, tokens in expected]
        choice = ranks.index(max(ranks))
        assert (item["choice"], item["correct"]) == (choice, choice == (table == "global_piqa"))
        context, completion = candidates[choice]
        assert item["answer"] == (context + completion if table in ("ewok", "comps") else completion)


def test_a_users_table_may_vary_either_part_and_the_number_of_candidates(transformers_models, write, tmp_path):
    endings = write(
        "mine/endings.csv",
        "Study 1\nContext;Continuation 1;Continuation 2;Continuation 3;Right\n"
        "the dog;plays.;play.;;1\n\nthe dogs;plays.;play.;play.;2\n;the dog;dog the;;1\n",
    )
    contexts = pd.DataFrame(
        {"context_1": ["the dog"], "context_2": ["the dogs"], "continuation": ["plays."], "right": 1}
    )
    run = memling.evaluate_model(transformers_models["causal"], [endings, contexts], tmp_path / "run")
    items = run.table("continuations")
    words = memling.score(transformers_models["causal"], ["the dog plays.", "the dogs plays.", "the dog"], by="word")[
        "log_prob"
    ]
    assert items["log_prob_1"].tolist() == pytest.approx([words[2], words[5], words[6:].sum(), words[2]], abs=1e-4)
    assert items["log_prob_2"].iloc[3] == pytest.approx(words[5], abs=1e-4)
    assert items["log_prob_3"].isna().tolist() == [True, False, True, True]
    assert items["correct"].iloc[1] == (0 if items["choice"].iloc[1] == 1 else 0.5)
    assert run.manifest["tasks"]["mine/endings"]["chance"] == pytest.approx((50 + 100 / 3 + 50) / 3)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "context,continuation_1,continuation_2,right\na,b,c,0\n", "line 2: 'right' must be the number"),
        ("a.csv", "context,continuation_1,continuation_2,continuation_3,right\na,b,c,,3\n", "counted from 1"),
        ("a.csv", "context,continuation_1,continuation_2,answer\na,b,c,2\n", "needs a column 'right'"),
        ("a.csv", "prompt,continuation_1,continuation_2,right\na,b,c,2\n", "needs a column 'context'"),
        ("a.csv", "context,continuation_0,continuation_1,continuation_2,right\n,a,b,c,1\n", "from 1 without a gap"),
        ("a.csv", "context,context_1,context_2,continuation,right\na,b,c,d,1\n", "has both"),
        ("a.csv", "context_1,continuation_1,continuation_2,right\na,b,c,1\n", "as many numbered contexts"),
        ("a.csv", "context_1,context_2,context_3,context_4,continuation,right\na,b,,d,e,1\n", "follows an empty"),
        ("a.jsonl", '{"input_prefix": "a", "numops": 1, "options": "b"}', "line 1: expected a text as input_prefix"),
        ("a.jsonl", '{"Domain": "../x", "Context1": "a", "Context2": "b", "Target1": "c"}', "the Domain names a task"),
    ],
)
def test_malformed_file_is_rejected_with_its_cause(name, content, message, write):
    (task,) = find_tasks(write(name, content))
    with pytest.raises(memling.InputError, match=message):
        task.items(TaskSettings())
