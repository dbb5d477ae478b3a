"""A small `evaluation_data` directory in the layout of BabyLM 2026. Every item in it is invented."""

import json
from itertools import pairwise, product

import numpy as np
import pandas as pd

from memling.corpus import synthetic

NOUNS = ["dog", "cat", "ball", "cup", "book", "baby"]


def write_lines(write, name, records):
    return write(name, "".join(json.dumps(record) + "\n" for record in records))


def write_evaluation_data(write, root="evaluation_data", glue=("rte",)):
    """Write every kind of task with `write(name, text)`, and return the directory."""
    full, fast = f"{root}/full_eval", f"{root}/fast_eval"
    pairs = [
        {"sentence_good": good, "sentence_bad": bad}
        for good, bad in synthetic.generate_pairs("subject_verb", 18, [], 0)
    ]
    for number, (name, phenomenon) in enumerate({"agreement_1": "agreement", "binding_1": "binding"}.items()):
        labels = {"UID": name, "field": "syntax", "linguistics_term": phenomenon}
        records = [pair | labels | {"pairID": str(index)} for index, pair in enumerate(pairs[number::3])]
        write_lines(write, f"{full}/blimp_filtered/{name}.jsonl", records)
        write_lines(write, f"{fast}/blimp_fast/{name}.jsonl", records[:3])
    write_lines(write, f"{full}/supplement_filtered/hypernym.jsonl", pairs[2::3])
    write_lines(write, f"{fast}/supplement_fast/hypernym.jsonl", pairs[2::3][:3])

    contrasts = list(pairwise(NOUNS))
    labels = {"Domain": "toy", "ContextType": "a", "ContextDiff": "b", "TargetDiff": "c"}
    worlds = [
        labels
        | {"Context1": f"I see a {a}.", "Context2": f"I see a {b}.", "Target1": f"The {a} is here.", "Target2": "No."}
        for a, b in contrasts
    ]
    write_lines(write, f"{full}/ewok_filtered/toy.jsonl", worlds)
    write_lines(write, f"{fast}/ewok_fast/toy.jsonl", worlds[:3])
    properties = [
        {"prefix_acceptable": f"A {a}", "prefix_unacceptable": f"A {b}", "property_phrase": "can play."}
        for a, b in contrasts
    ]
    for name in ("base", "wugs_dist-before"):
        write_lines(write, f"{full}/comps/comps_{name}.jsonl", properties)

    boxes = [
        {
            "numops": turn % 2,
            "input_prefix": f"Box 0 has the {NOUNS[turn]}. Box 0 has ",
            "options": [f"the {noun}." for noun in np.roll(NOUNS, -turn)[:5]],
        }
        for turn in range(4)
    ]
    boxes.insert(1, boxes[0] | {"options": [*boxes[0]["options"][:4], "nothing."]})
    write_lines(write, f"{full}/entity_tracking/regular.jsonl", boxes)
    write_lines(write, f"{full}/entity_tracking/ambiref.jsonl", boxes[:1])
    write_lines(write, f"{fast}/entity_tracking_fast/regular.jsonl", boxes)

    for directory, (name, solutions) in product((full, fast), {"parallel": 4, "nonparallel": 2}.items()):
        problems = [
            {"prompt": f"To feed the {noun}, get", "label": index % solutions, "example_id": f"{name}_{noun}"}
            | {f"solution{number}": f"a {NOUNS[number]}" for number in range(solutions)}
            for index, noun in enumerate(NOUNS[:3])
        ]
        write_lines(write, f"{directory}/global_piqa_{name}/eng_latn.jsonl", problems)
    for directory in (full, fast):
        write(f"{directory}/reading/reading_data.csv", generate_reading_times().to_csv(index=False))

    for task, split in product(glue, ("train", "valid")):
        fields = "sentence1 sentence2 question passage answer paragraph question1 question2 premise hypothesis text"
        examples = [
            dict.fromkeys(fields.split(), f"the {noun}") | {"span1_text": noun, "span2_text": "it", "label": index % 2}
            for index, noun in enumerate(NOUNS)
        ]
        write_lines(write, f"{full}/glue_filtered/{task}.{split}.jsonl", examples)

    contexts = {noun: [{"context": "look at the"}, {"context": "where is the "}] for noun in NOUNS}
    write(f"{full}/aoa/cdi_childes.json", json.dumps(contexts))
    shares = [{month: 1 / (1 + np.exp((age - month) / 2)) for month in range(16, 31)} for age in range(19, 25)]
    return write(f"{full}/aoa/cdi_human.csv", pd.DataFrame(shares, pd.Index(NOUNS, name="word")).to_csv()).parents[2]


def generate_reading_times():
    rng, rows = np.random.default_rng(0), []
    for sentence, (first, second) in enumerate(zip(NOUNS, np.roll(NOUNS, 1), strict=True)):
        words = f"you and the {first} have a little {second}".split()
        for position in range(1, len(words)):
            rows.append(
                {
                    "sent_id": sentence,
                    "item": " ".join(words[:position]),
                    "word": words[position],
                    "prev_item": " ".join(words[: position - 1]) or None,
                    "prev_word": words[position - 1],
                    "length": len(words[position]),
                    "prev_length": len(words[position - 1]),
                    "context_length": position,
                }
            )
    measures = ["Subtlex_log10", "RTfirstfix", "RTfirstpass", "RTgopast", "RTrightbound", "self_paced_reading_time"]
    return pd.DataFrame(rows).assign(**{name: rng.uniform(1, 400, len(rows)).round(1) for name in measures})
