"""A seeded generator of text that resembles child-directed speech, with minimal pairs and stimuli.

Word frequencies are Zipfian, some phrases are fixed, and there is number agreement. Each of four levels adds
constructions and rarer words. The text is for testing the software, and is not a model of real speech.
"""

import random
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice

LEVELS = 4

OBJECT_NOUNS = (
    "ball book cup car shoe block spoon hat apple cookie boat train sock flower bottle blanket button "
    "picture basket window pencil balloon carrot ladder"
)
WORDS = {
    "animal": "dog cat bear duck girl boy bird pig cow horse frog rabbit monkey lion tiger doctor farmer".split(),
    "thing": OBJECT_NOUNS.split(),
    "adjective": "big little nice good red funny happy blue dirty soft old green quiet yellow heavy tiny".split(),
    "action": "play jump walk look talk laugh wait shout climb crawl yawn whisper".split(),
    "contact": "want need help pull lift kick open clean paint follow count visit".split(),
    "near": ["in", "on", "with", "near", "under", "behind", "beside", "above"],
    "because": ["and", "but", "because", "when", "while", "although"],
    "greeting": ["yes", "no", "okay", "oh", "look", "hello", "thank you", "well done", "come here", "oh dear"],
}

# A form that agrees is written singular/plural, then the number of the noun that it agrees with.
FRAMES = (
    (
        "{greeting}.",
        "{this/these 1} {thing}{/s 1}.",
        "the {animal}{/s 1} {action}{s/ 1}.",
        "where {is/are 1} the {thing}{/s 1}?",
        "look at {that/those 1} {animal}{/s 1}.",
        "the {thing}{/s 1} {is/are 1} {adjective}.",
    ),
    (
        "{greeting}, the {adjective} {animal}{/s 1} {action}{s/ 1}.",
        "the {animal}{/s 1} {contact}{s/ 1} {this/these 2} {thing}{/s 2}.",
        "{does/do 1} the {animal}{/s 1} {contact} the {thing}{/s 2}?",
        "can you {contact} {that/those 1} {adjective} {thing}{/s 1}?",
        "the {animal}{/s 1} {is/are 1} {action}ing.",
    ),
    (
        "the {animal}{/s 1} {near} the {thing}{/s 2} {is/are 1} {adjective}.",
        "the {adjective} {animal}{/s 1} {contact}ed the {thing}{/s 2} {near} the {thing}.",
        "I think {this/these 1} {animal}{/s 1} {has/have 1} {action}ed {near} the {thing}{/s 2}.",
    ),
    (
        "the {animal}{/s 1} that {contact}{s/ 1} the {animal}{/s 2} {is/are 1} {action}ing {near} the {thing}.",
        "the {animal}{/s 1} {action}{s/ 1} {because} the {adjective} {animal}{/s 2} {contact}{s/ 2} the {thing}.",
        "{because} the {animal}{/s 1} {was/were 1} {action}ing, {that/those 2} {animal}{/s 2} {contact}ed it.",
    ),
)

# The bad member of a pair has the wrong number in the form marked with "!".
PAIR_FRAMES = {
    "determiner_noun": "the {animal} {contact}s {this/these 2!} {thing}{/s 2}.",
    "subject_verb": "the {animal}{/s 1} {contact}{s/ 1!} this {thing}.",
    "question": "{does/do 1!} the {animal}{/s 1} {contact} the {thing}{/s 2}?",
    "across_a_phrase": "the {animal}{/s 1} {near} the {thing}{/s 2} {is/are 1!} {adjective}.",
    "verb_form": "the {adjective} {animal}{/s 1} {near} the {thing} {is/are 1} {action}{ing/ed 0!}.",
}

# Each pair of openings shares its last word. One opening prefers the first ending and the other the
# second, so the whole phrases differ in frequency while their final words and bigrams are matched.
SET_PHRASES = (
    ("sit in your", "show me your", "chair", "truck"),
    ("a drink of", "no more of", "milk", "juice"),
    ("go to the", "out of the", "park", "garden"),
    ("time for a", "here is a", "nap", "story"),
    ("put on my", "give me my", "coat", "scarf"),
    ("we have some", "you like some", "toast", "soup"),
)
SET_PHRASE_PROBABILITY = 0.15
FREQUENT_ENDING_PROBABILITY = 0.95
NEW_FRAME_PROBABILITY = 0.6
PLURAL_PROBABILITY = 0.4

_SLOT = re.compile(r"\{(?:(?P<singular>\w*)/(?P<plural>\w*) (?P<noun>\d)(?P<marked>!?)|(?P<kind>\w+))\}")
_ZIPF_CUMULATIVE_WEIGHTS = list(accumulate(1 / rank for rank in range(1, 1 + max(map(len, WORDS.values())))))


def generate_level(level: int, line_count: int, seed: int) -> list[str]:
    """Return `line_count` lines at `level`, which is from 1 to 4."""
    rng = random.Random(f"{seed}/level/{level}")
    lines = []
    for _ in range(line_count):
        if rng.random() < SET_PHRASE_PROBABILITY:
            opening, frequent_ending, rare_ending = rng.choice(list(_iter_set_phrases()))
            lines.append(f"{opening} {frequent_ending if rng.random() < FREQUENT_ENDING_PROBABILITY else rare_ending}.")
        else:
            frames = FRAMES[level - 1 if rng.random() < NEW_FRAME_PROBABILITY else rng.randrange(level)]
            lines.append(_fill_frame(rng.choice(frames), level, rng)[0])
    return lines


def generate_pairs(task: str, size: int, corpus: Sequence[str], seed: int) -> list[tuple[str, str]]:
    """Return up to `size` distinct (good, bad) pairs whose good sentence is not a line of `corpus`."""
    rng = random.Random(f"{seed}/pairs/{task}")
    corpus_lines = set(corpus)
    candidates = (_fill_frame(PAIR_FRAMES[task], LEVELS, rng) for _ in range(100 * size))
    return list(islice(dict.fromkeys(pair for pair in candidates if pair[0] not in corpus_lines), size))


def generate_stimuli() -> list[tuple[str, str, str]]:
    """Return (item, condition, text) for each set phrase, with its frequent and its rare ending."""
    return [
        (opening, condition, f"{opening} {ending}")
        for opening, *endings in _iter_set_phrases()
        for condition, ending in zip(("high", "low"), endings, strict=True)
    ]


def _iter_set_phrases() -> Iterator[tuple[str, str, str]]:
    """Yield (opening, frequent ending, rare ending)."""
    for opening, other_opening, ending, other_ending in SET_PHRASES:
        yield opening, ending, other_ending
        yield other_opening, other_ending, ending


def _fill_frame(frame: str, level: int, rng: random.Random) -> tuple[str, str]:
    """Return a sentence generated from `frame`, and a copy in which the marked form has the wrong number."""
    is_plural = {"0": False, "1": rng.random() < PLURAL_PROBABILITY, "2": rng.random() < PLURAL_PROBABILITY}
    good, bad, position = "", "", 0
    for slot in _SLOT.finditer(frame):
        if slot["kind"]:
            words = WORDS[slot["kind"]]
            vocabulary_size = len(words) * (level + 2) // (LEVELS + 2)
            weights = _ZIPF_CUMULATIVE_WEIGHTS[:vocabulary_size]
            good_word = bad_word = rng.choices(words[:vocabulary_size], cum_weights=weights)[0]
        else:
            good_word, bad_word = slot["singular"], slot["plural"]
            if is_plural[slot["noun"]]:
                good_word, bad_word = bad_word, good_word
            if not slot["marked"]:
                bad_word = good_word
        good += frame[position : slot.start()] + good_word
        bad += frame[position : slot.start()] + bad_word
        position = slot.end()
    return good + frame[position:], bad + frame[position:]
