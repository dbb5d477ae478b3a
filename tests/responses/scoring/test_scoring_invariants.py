"""The invariants `identity` and `single edit`, over generated sentences and over real ones."""

import random
from functools import cache

import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from memling.responses.scoring.alignment import align_words, create_similarity_costs
from memling.responses.scoring.scores import find_edits, score_response
from memling.responses.scoring.variants import Variants
from memling.responses.settings import TranscriptionSettings
from memling.responses.text.rules import DATA_DIRECTORY
from memling.responses.text.tokenizer import Tokenizer, tokenize_target
from memling.stimuli.positions import join_tokens

# The last word of each is in no target, and is the one that is added or substituted.
VOCABULARIES = {
    "eng": "the a dog's isn't he's had ran ex-wife 0 two café zebra",
    "fra": "il l' a vu qu' avion donne -le à aujourd'hui zèbre",
    "ita": "lui l' ha visto un' amica è perché zebra",
    "cat": "ell l' ha vist compra -ho col·legi zebra",
    "por": "ele viu -o um barco não zebra",
    "spa": "él el niño trabajó mucho y qué cebra",
    "deu": "er um die Straße im Mütter Zebra",
    "tur": "Ayşe'ye şey çocuk geldi Işık zebra",  # noqa: RUF001
    "rus": "он ёжик пришёл и мой зебра",
    "heb": "הילד ראה ג׳ירפה זברה",  # noqa: RUF001
    "fas": "او خانه می\u200cرود کتاب گورخر",
    "zho": "小 狗 在 追 猫 马",
    "jpn": "犬 が 猫 を しょ 馬",
    "tha": "ห มา ไล่ แม ว ม้า",
}
UNSPACED_LANGUAGES = ("zho", "jpn", "tha")
# Ordinary text that looks like a transcriber's marks.
LITERAL_MARKS = "(my|aunt) (s) [sic] {x} <b> pre- 0 0.5 X xxx um a@b.org and/or 3:30 R&D *very* — ... … b-boy C".split()
DISFLUENCIES = {
    "chat": ["uh", "&-uh", "[coughs]", "(sighs)", "<noise>", "zq-", "&+zq"],
    "salt": ["(uh)", "{coughs}", "(zq*)"],
}
ERROR_KINDS = ("omissions", "substitutions", "additions", "transpositions", "inflections")
LANGUAGES = sorted(path.stem for path in DATA_DIRECTORY.glob("???.toml"))

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
notations = st.sampled_from(list(DISFLUENCIES))


@cache
def create_tokenizer(language, notation):
    tokenizer = Tokenizer(TranscriptionSettings(language=language, notation=notation))
    return tokenizer, Variants(tokenizer.language, "distinctive")


def tokenize_pair(language, notation, target_text, cell):
    """The tokens of the target, and those of the response as they are scored."""
    tokenizer, variants = create_tokenizer(language, notation)
    target = " ".join(tokenize_target(target_text, tokenizer.language))
    words = tokenizer.parse_response(cell, target, target_text).words
    return target.split(), variants.respell_response(" ".join(words), target).split()


def count_errors(language, notation, target_text, cell):
    target, response = tokenize_pair(language, notation, target_text, cell)
    rules = create_tokenizer(language, notation)[0].language
    edits = find_edits(target, response, align_words(target, response, create_similarity_costs(rules)), rules)
    scores = score_response(target, response, edits, [""] * len(target))._asdict()
    return {kind: scores[kind] for kind in ERROR_KINDS if scores[kind]}


def list_single_edits(tokens, index, new_word):
    before, after = tokens[:index], tokens[index + 1 :]
    return {
        "omissions": [*before, *after],
        "additions": [*before, new_word, tokens[index], *after],
        "substitutions": [*before, new_word, *after],
    }


def write_sentence(language, tokens):
    return "".join(tokens) if language in UNSPACED_LANGUAGES else join_tokens(tokens)


def has_clitic_hosts(tokens):
    """Whether every clitic has a word to attach to."""
    words = join_tokens(tokens).split()
    return not any(word.startswith("-") or word.endswith("'") or "'-" in word for word in words)


@seeded
@given(st.sampled_from(LANGUAGES), notations, st.data())
def test_copy_of_target_is_verbatim_with_or_without_disfluencies(language, notation, data):
    vocabulary = VOCABULARIES.get(language, VOCABULARIES["eng"]).split()
    chunks = data.draw(st.lists(st.sampled_from(vocabulary + LITERAL_MARKS), min_size=1, max_size=7))
    chunks = [vocabulary[-1], *(chunk.replace("|", " ") for chunk in chunks)]
    text = " ".join(chunks) + "."
    target, response = tokenize_pair(language, notation, text, text)
    assert response == target

    chunks.insert(data.draw(st.integers(0, len(chunks))), data.draw(st.sampled_from(DISFLUENCIES[notation])))
    assert tokenize_pair(language, notation, text, " ".join(chunks)) == (target, target)


@seeded
@given(st.sampled_from(list(VOCABULARIES)), notations, st.data())
def test_single_edit_gives_exactly_that_error(language, notation, data):
    *vocabulary, new_word = VOCABULARIES[language].split()
    tokens = data.draw(st.lists(st.sampled_from(vocabulary), min_size=2, max_size=6))
    assume(has_clitic_hosts(tokens))
    index = data.draw(st.integers(0, len(tokens) - 1))
    disfluency = data.draw(st.sampled_from(DISFLUENCIES[notation]))
    for kind, edited in list_single_edits(tokens, index, new_word).items():
        target_text, cell = write_sentence(language, tokens), write_sentence(language, edited)
        assert count_errors(language, notation, target_text, cell) == {kind: 1}
        assert count_errors(language, notation, target_text, f"{disfluency} {cell}") == {kind: 1}


def read_real_sentences(data):
    """Pairs of a language and a sentence."""
    stimuli = pd.concat(pd.read_excel(data / "responses" / "spanish_eit.xlsx", sheet_name=None))["Stimulus"]
    telephone = pd.read_csv(data / "responses" / "telephone.csv")
    stories = pd.read_csv(data / "reading" / "naturalstories" / "all_stories.tok", sep="\t", keep_default_na=False)
    story_sentences = pd.Series([" ".join(stories["word"])]).str.split(r"(?<=[.?!]) ").explode()
    english = pd.concat([telephone["heard"], story_sentences])
    return [(code, text) for code, texts in (("spa", stimuli), ("eng", english)) for text in texts.dropna().unique()]


@pytest.mark.parametrize("notation", list(DISFLUENCIES))
def test_invariants_hold_for_real_sentences(data, notation):
    generator = random.Random(0)
    sentences = read_real_sentences(data)
    assert len(sentences) > 1000
    for number, (language, text) in enumerate(sentences):
        target, response = tokenize_pair(language, notation, text, text)
        assert response == target, text
        cell = f"{generator.choice(DISFLUENCIES[notation])} {text}"
        assert tokenize_pair(language, notation, text, cell)[1] == target, cell
        if number % 10 == 0:
            for kind, edited in list_single_edits(target, generator.randrange(len(target)), "zebra").items():
                assert count_errors(language, notation, text, " ".join(edited)) == {kind: 1}, edited
