"""Invented items in the formats of BabyLM 2026, of about the length of the real ones. They test nothing but speed."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

NOUNS = (
    "apple ball bell book bottle brick camera car clock coat cup drum egg fan fish flower glass hat key knife leaf map "
    "mirror paper pen plant plate radio ring rock shell shirt shoe stone string ticket watch wheel"
).split()
VERBS = "breaks bends floats rolls melts shines rattles sinks burns spins".split()
NAMES = "Ali Chao Maria Jesse Fatima Yan Mohammed Wei".split()
MANNERS = "slowly,at night,in the rain,when it is dropped,on a table,in hot water".split(",")

Record = dict[str, object]


def generate_ewok_item(rng: np.random.Generator) -> Record:
    name, verb, (thing, other) = rng.choice(NAMES), rng.choice(VERBS), rng.choice(NOUNS, 2, replace=False)
    contexts = {f"Context{n}": f"{name} sees that the {noun} {verb}." for n, noun in enumerate((thing, other), 1)}
    targets = {f"Target{n}": f"{name} believes that the {noun} is near." for n, noun in enumerate((thing, other), 1)}
    return contexts | targets | {"Domain": "invented", "ContextType": "a", "ContextDiff": "b", "TargetDiff": "c"}


def generate_entity_tracking_item(rng: np.random.Generator) -> Record:
    def sample_contents() -> str:
        return " and ".join(f"the {thing}" for thing in rng.choice(NOUNS, rng.integers(1, 4), replace=False))

    operations = int(rng.integers(6))
    boxes = ", ".join(f"Box {number} contains {sample_contents()}" for number in range(7))
    moves = "".join(
        f"Move {sample_contents()} from Box {rng.integers(7)} to Box {rng.integers(7)}. " for _ in range(operations)
    )
    prefix = f"{boxes}. {moves}Box {rng.integers(7)} contains "
    return {"numops": operations, "input_prefix": prefix, "options": [f"{sample_contents()}." for _ in range(5)]}


def generate_comps_item(rng: np.random.Generator) -> Record:
    """About half of the real items bring in a nonce word first, and so do these."""
    first, second, third = rng.choice(NOUNS, 3, replace=False)
    prefixes = [f"A {first}", f"A {second}"]
    if rng.random() < 0.46:
        prefixes = [f"A wug is a {thing}. A dax is a {third}. Therefore, a wug" for thing in (first, second)]
    phrase = f"{rng.choice(VERBS)} {rng.choice(MANNERS)}."
    return {"prefix_acceptable": prefixes[0], "prefix_unacceptable": prefixes[1], "property_phrase": phrase}


def generate_global_piqa_item(rng: np.random.Generator) -> Record:
    first, second = rng.choice(NOUNS, 2, replace=False)
    prompt = f"You put a {first} on top of a {second} and leave them outside for a day. What happens to the {first}?"
    solutions = {
        f"solution{n}": f"It {verb} {rng.choice(MANNERS)}" for n, verb in enumerate(rng.permutation(VERBS)[:4])
    }
    return {"prompt": prompt, **solutions, "label": int(rng.integers(4)), "example_id": f"id{rng.integers(10**9)}"}


FILES: dict[str, tuple[str, Callable[[np.random.Generator], Record]]] = {
    "ewok": ("ewok_filtered/invented.jsonl", generate_ewok_item),
    "entity_tracking": ("entity_tracking/regular.jsonl", generate_entity_tracking_item),
    "comps": ("comps/comps_base.jsonl", generate_comps_item),
    "global_piqa": ("global_piqa_parallel/eng_latn.jsonl", generate_global_piqa_item),
}


def write_task(directory: Path, suite: str, item_count: int) -> Path:
    name, generate_item = FILES[suite]
    rng, file = np.random.default_rng(0), directory / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(generate_item(rng)) + "\n" for _ in range(item_count)), encoding="utf-8")
    return file
