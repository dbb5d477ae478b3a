"""Small synthetic versions of the input files that the manual names but does not show."""

import json
import shutil
from functools import partial

import numpy as np
import pandas as pd

from memling.corpus import stages, synthetic
from memling.stimuli.items import BANNARD_MATTHEWS
from tests.babylm.evaluation_data import write_evaluation_data

NOUNS = "dog cat ball cup box hat".split()


def write_file(directory, name, text):
    path = directory / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def write_inputs(directory):
    write = partial(write_file, directory)
    _write_transcripts(write)
    for name in ("Brown", "Eng-UK"):
        shutil.make_archive(directory / name, "zip", directory / "childes")
    for index, name in enumerate(list(stages.TABLE_1)[:10]):
        write(f"babylm/{name}.train", "\n".join(synthetic.generate_level(1 + index % 4, 150, index)))
    shutil.copytree(directory / "babylm", directory / "babylm-2026")
    write("br-phono.txt", "\n".join(synthetic.generate_level(1, 100, 0)))
    write("struck.txt", "out of the blue\n")
    write("responses.csv", "target,response\nsit in your chair,sit in chair\n")
    _write_tasks(write)
    evaluation_directory = write_evaluation_data(write)
    for name in ("reading", "glue_filtered"):
        shutil.copytree(evaluation_directory / "full_eval" / name, directory / name)


def _format_transcript(child, speakers, lines):
    header = f"@Participants:\tMOT Mother, FAT Father, CHI {child} Target_Child\n"
    header += "@ID:\teng|a|CHI|2;00.||||Target_Child|||\n"
    return header + "".join(f"*{code}:\t{line.rstrip('.?!')} .\n" for code, line in zip(speakers, lines, strict=True))


def _write_transcripts(write):
    rng = np.random.default_rng(0)
    lines = synthetic.generate_level(1, 600, 0) + pd.read_csv(BANNARD_MATTHEWS)["text"].tolist() * 5
    # Each verb favours one noun, and all nouns are equally frequent, so that pairs can be designed.
    for verb in range(72):
        frame = f"you {rng.choice(list('bdfgklmnprst'))}a{verb} that"
        lines += [f"{opener}{frame} {NOUNS[verb % 6]}" for opener in ("", "", "well ", "now ", "so ", "and ") * 2]
        lines += [f"{frame} {NOUNS[(verb + 1 + verb // 6 % 5) % 6]}"] * 2
    for verb in range(12):
        lines += [f"{opener}pe{verb} the {NOUNS[verb % 6]}" for opener in ("", "well ", "now ", "so ") * 3]
        lines += [f"{opener}pe{verb} the {NOUNS[(verb + 1) % 6]}" for opener in ("", "", "well ")]
    write("childes/a.cha", _format_transcript("Sarah", rng.choice(["MOT", "FAT"], len(lines)), rng.permutation(lines)))
    for level, child in enumerate(("Anne", "Becky"), 1):
        lines = synthetic.generate_level(level, 60, 0)
        write(f"Manchester/{child}.cha", _format_transcript(child, ["CHI", "MOT", "MOT"] * 20, lines))


def _write_tasks(write):
    pairs = synthetic.generate_pairs("subject_verb", 8, [], 0)
    records = "".join(json.dumps({"sentence_good": good, "sentence_bad": bad}) + "\n" for good, bad in pairs)
    write("filter-data/blimp_filtered/binding.json", records)
    for name in "hypernym qa_congruence_easy qa_congruence_tricky subject_aux_inversion turn_taking".split():
        write(f"filter-data/supplement_filtered/{name}.json", records)
    write("zorro/case-subjective_pronoun.txt", "".join(f"{bad}\n{good}\n" for good, bad in pairs))
    words = [*NOUNS, "you", "that", "the"]
    rows = [f"{word},{20 + index},nouns,{index % 3},{index % 4 + 1}\n" for index, word in enumerate(words)]
    write("word_list.csv", "word_clean,aoa,lexical_category,concreteness,frequency\n" + "".join(rows))
