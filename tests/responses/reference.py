"""A reference implementation that scores a long table row by row, and a generator of responses for it."""

import csv

import numpy as np
import pandas as pd

from memling.corpus.words import split_words
from memling.responses.scoring.alignment import align_words, create_similarity_costs
from memling.responses.scoring.paper_codes import classify_error
from memling.responses.scoring.scores import classify_words, find_edits, score_response
from memling.responses.scoring.variants import Variants
from memling.responses.settings import TranscriptionSettings
from memling.responses.text.language import Language
from memling.responses.text.notation import REMOVAL_COUNT_COLUMNS
from memling.responses.text.tokenizer import Tokenizer

NOUNS = "cow horse dog cat boy girl bear lion tiger monkey doctor lady baby sheep pig farmer teacher rabbit".split()
VERBS = "kick push pull wash help kiss follow watch lift touch".split()
FRAMES = (
    "the {0} has {3}ed the {1} near the {2}",
    "the {0} was {3}ed by the {1} behind a {2}",
    "this is the {0} that the {1} {3}ed with the {2} today",
    "which {0} did the {1} {3} after the {2} left",
)


def generate_responses(count, seed=0, items=200):
    """Repetitions in which words are omitted, replaced, inflected, added and swapped, with some disfluencies."""
    rng = np.random.default_rng(seed)
    targets = [rng.choice(FRAMES).format(*rng.choice(NOUNS, 3, replace=False), rng.choice(VERBS)) for _ in range(items)]
    others = [*NOUNS, *VERBS, "a", "the", "is", "and", "then"]
    rows = []
    for trial in range(count):
        target, spoken_words = targets[trial % items], []
        for word in target.split():
            other = others[rng.integers(len(others))]
            variants = ["", "", "", other, other, word.removesuffix("ed"), f"{word} {other}", f"um {word}"]
            variants.append(f"[{word[:2]}-] {word}")
            draw = rng.integers(3 * len(variants))
            spoken_words.append(variants[draw] if draw < len(variants) else word)
        if rng.random() < 0.1:
            spoken_words[1], spoken_words[4] = spoken_words[4], spoken_words[1]
        rows.append((f"p{trial // items}", target, " ".join(filter(None, spoken_words))))
    return pd.DataFrame(rows, columns=["participant", "target", "response"])


def score_row_by_row(path):
    """The tables `trials` and `words`, for English responses that are all intelligible."""
    language = Language("eng")
    tokenizer, variants = Tokenizer(TranscriptionSettings(), language), Variants(language, "distinctive")
    costs = create_similarity_costs(language)
    trials, words = [], []
    with path.open(newline="", encoding="utf-8") as file:
        for number, row in enumerate(csv.DictReader(file), 1):
            target = split_words(row["target"])
            text = " ".join(target)
            parsed = tokenizer.parse_response(row["response"], text)
            response = variants.respell_response(" ".join(parsed.words), text).split()
            trial = {"trial": number, "participant": row["participant"], "item": text, "condition": "all"}
            trial |= {"target": text, "response": " ".join(parsed.words)}

            alignment = align_words(target, response)
            edits = find_edits(target, response, align_words(target, response, costs), language)
            classes = classify_words(target, language)
            rows = []
            for position, word in enumerate(target):
                positional = response[position] if position < len(response) else ""
                aligned = "" if alignment[position] is None else response[alignment[position]]
                codes = {
                    "position": position + 1,
                    "is_scored": 1,
                    "target_word": word,
                    "response_word": positional,
                    "error": int(positional != word),
                    "error_type": classify_error(target, position, positional),
                    "aligned_word": aligned,
                    "aligned_type": classify_error(target, position, aligned),
                    "word_class": classes[position],
                    "edit": edits.kinds[position],
                    "said": edits.said[position],
                    "added_before": edits.unpaired[position],
                    "added_after": edits.unpaired[-1] if position == len(target) - 1 else "",
                }
                rows.append(trial | codes)
            words += rows

            trial["error"] = int(any(word["error"] for word in rows))
            trial["aligned_error"] = int(any(word["aligned_type"] != "correct" for word in rows))
            trial["insertions"] = len(response) - sum(index is not None for index in alignment)
            trial |= score_response(target, response, edits, classes)._asdict()
            trial |= {"transcript": row["response"], "no_response": int(not response), "unintelligible": 0}
            trials.append(trial | {kind: getattr(parsed, kind) for kind in REMOVAL_COUNT_COLUMNS})
    return pd.DataFrame(trials), pd.DataFrame(words)
