"""The schema and the loader of the per-language data files in data/."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

DATA_DIRECTORY = Path(__file__).with_name("data")

WordList = Annotated[tuple[str, ...], BeforeValidator(str.split)]
"""Words in one string, separated by whitespace."""


class LanguageRules(BaseModel):
    """The keys of a data file. Words are in lower case."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    # Tokenization.
    text_replacements: dict[re.Pattern[str], str] = {}
    """Regular expressions and their replacements, applied in order before a text is split."""
    dotless_i: bool = False
    """Whether the lower case of `I` is U+0131."""
    proclitics: WordList = ()
    """Prefixes that are separate tokens, each with its final apostrophe or hyphen."""
    enclitics: WordList = ()
    """Suffixes that are separate tokens, each with its initial apostrophe or hyphen."""
    unsplit_words: WordList = ()
    """Exceptions to `proclitics` and `enclitics`."""
    fillers: WordList = ()
    not_fillers: WordList = ()
    """The `fillers` of default.toml that are words in this language."""
    unintelligible_labels: WordList = ()
    """Words that, in brackets, stand for an unintelligible word. A hyphen joins the two words of a phrase."""
    speaker_labels: WordList = ()
    """Words that, before a colon at the start of a cell, name the speaker."""
    one_letter_words: WordList = ()
    """Words that could be mistaken for a SALT speaker code."""

    # Differences that are not errors.
    equivalent_letters: dict[str, str] = {}
    """Characters and their canonical spellings."""
    spelling_patterns: dict[re.Pattern[str], str] = {}
    """Regular expressions within a word and their canonical spellings."""
    apostrophe_minimal_pairs: WordList = ()
    """Words that are pronounced differently from the same letters with an apostrophe."""
    equivalent_phrases: tuple[str, ...] = ()
    """Sets of interchangeable phrases, each written as `a = b = c`."""
    numerals: WordList = ()
    """The words for 0, 1, 2 and so on, which are interchangeable with their digits."""
    contracted_endings: dict[str, tuple[str, ...]] = {}
    """Endings that attach to any word, and the full words that each can stand for."""
    possessive_ending: str | None = None
    """The contracted ending that is an inflection on a content word."""
    reduced_spellings: dict[re.Pattern[str], str] = {}
    """Regular expressions for a word that is not in the dictionary, and the replacements that give its full form."""
    enclitic_hosts: dict[re.Pattern[str], str] = {}
    """Regular expressions for a verb that changes before its enclitic, with that enclitic, and the verb's free form."""
    accents_distinguish_words: bool = True
    distinct_letters: WordList = ()
    """Letters whose diacritic is always audible."""
    inaudible_accents: WordList = ()
    """Words that are pronounced the same without their accent."""

    # Word classes.
    stop_list: str | None = None
    """The name of a list in `bm25s.stopwords`."""
    added_function_words: WordList = ()
    content_verbs: WordList = ()
    """Lemmas whose forms are removed from `stop_list`."""

    # Morphology.
    lemma_source: Literal["simplemma", "lemminflect"] = "simplemma"
    """LemmInflect has English alone, but lists every lemma of a word, where simplemma lists one."""
    capitalizes_nouns: bool = False
    use_stemmer: bool = True
    """Whether two words with the same Snowball stem are forms of one word."""
    endings: dict[str, tuple[str, ...]] = {}
    """Inflectional endings, and the endings that replace each in a candidate lemma."""
    irregular_lemmas: dict[str, str] = {}
    """Irregular forms that the dictionary lists only as their own lemma, and the lemma that each also has."""
    uninflected_words: WordList = ()
    """Exceptions to `endings`."""
    unambiguous_form_pattern: re.Pattern[str] | None = None
    """Dictionary words that match are further exceptions to `endings`."""
    attached_clitics: WordList = ()
    """Pronouns that are written as part of a verb, which is then a form of that verb."""
    clitic_hosts: dict[re.Pattern[str], str] = {}
    """Regular expressions for a verb without its `attached_clitics`, and the replacements that give its free form."""
    unknown_word_clitic_hosts: dict[re.Pattern[str], str] = {}
    """Further `clitic_hosts` for words that are not in the dictionary."""
    cluster_clitics: dict[str, str] = {}
    """The forms that `attached_clitics` have before another one, and the clitic that each stands for."""
    verb_lemma_endings: WordList = ()
    """A dictionary word has `attached_clitics` only if its lemma has one of these endings."""
    unknown_word_endings: dict[str, tuple[str, ...]] = {}
    """Further `endings` for words that are not in the dictionary, such as overregularisations."""
    participle_prefixes: WordList = ()
    """Prefixes that are also removed from words that are not in the dictionary, even after a separable particle."""
    derivational_suffixes: dict[str, str] = {}
    """Suffixes that make another word, although simplemma removes them, and the citation form of each."""
    suffix_spellings: dict[str, str] = {}
    """Regular expressions on `root+suffix` and their replacements, which spell SALT's bound morphemes."""


@cache
def load_rules(code: str) -> LanguageRules:
    """Merge default.toml with the file of the language `code`, if there is one."""
    values: dict[str, Any] = {}
    for path in filter(Path.is_file, [DATA_DIRECTORY / "default.toml", DATA_DIRECTORY / f"{code}.toml"]):
        for key, value in tomllib.loads(path.read_text(encoding="utf-8")).items():
            if key not in values:
                values[key] = value
            else:
                values[key] = values[key] | value if isinstance(value, dict) else f"{values[key]} {value}"
    return LanguageRules(**values)
