"""SALT's transcription conventions, rewritten as the marks that `TranscriptionParser` parses."""

import re

from memling.responses.text.language import Language
from memling.responses.text.notation import TranscriptionParser, check_one_speaker

# Bound morphemes that are not written as they are spelt: the third person, the possessive, and contracted verbs.
_MORPHEMES = {"3s": "s", "z": "'s", "h's": "'s", "d's": "'s", "h'd": "'d", "d'd": "'d", "'us": "'s"}
_COMMENT = re.compile(r"\{[^{}]*\}|\[[^\[\]]*\]|\(\([^()]*\)\)|%\w+|(?<=\n)[=+] .*")


def convert_salt(text: str, parser: TranscriptionParser) -> str:
    text, comment_count = _COMMENT.subn("", _remove_speaker_codes(text, parser))
    text = re.sub(r"[<>+]|(?<!\S)(?:\d*:\d+)", "", text.replace("\u2019", "'"))  # Overlaps, clitics and pauses.
    text = re.sub(r"\|[\w']+", "", text)  # A word's root follows a bar.
    text = re.sub(r"/\*[\w']+|(?<![\w*])\*[\w'/]+", "", text)  # Omitted morphemes and words.
    text = re.sub(r"(?<=\w)\*(?=\w)", "", text)
    text = re.sub(r"(?<=\w)\*", "-", text)  # A word that was broken off.
    text = re.sub(r"\bX\b(?!-\w)", "xxx", text)
    text = re.sub(r"\(([^()]*)\)", lambda maze: _convert_maze(maze[1], parser), text)
    text = re.sub(r"\w+(?:-\w+)*(?:/[\w']+)+", lambda word: _join_morphemes(word[0], parser), text)
    return text + " [comment]" * comment_count


def _remove_speaker_codes(text: str, parser: TranscriptionParser) -> str:
    """Remove the capital letter that starts each line, unless it is a word, as in "A dog ran"."""
    speakers = set()

    def remove_code(match: re.Match[str]) -> str:
        code, next_word = match.groups()
        letter = parser.language.split_words(code)
        is_word = code.lower() in parser.language.rules.one_letter_words or letter == parser.target[:1]
        # After a code, the target's first word has its own capital.
        starts_target = next_word.istitle() and parser.language.split_words(next_word) == parser.target[:1]
        if not code.isupper() or code == "X" or (is_word and not starts_target):
            return match[0]
        speakers.add(code)
        return ""

    without_codes = re.sub(r"(?m)^[ \t]*([^\W\d_]):?\s+(?=([\w']*))", remove_code, text)
    check_one_speaker(speakers)
    return without_codes


def _convert_maze(text: str, parser: TranscriptionParser) -> str:
    """Return a maze holds fillers, a false start, or words that were repeated or revised."""
    if all(map(parser.is_filler, parser.language.split_words(text))) or re.search(r"\w-(?!\w)", text):
        return f" [{text}] "
    return f" <{text}> [/] "


def _join_morphemes(marked_word: str, parser: TranscriptionParser) -> str:
    """Join a root to its bound morphemes as the target, or else the dictionary, spells them: "cry/ed" is "cried"."""
    language = parser.language
    word, *morphemes = language.normalize_text(marked_word).lower().split("/")
    for morpheme in morphemes:
        spellings = _list_spellings(word, _MORPHEMES.get(morpheme, morpheme), language)
        forms = [
            spelling
            for spelling in spellings
            if language.morphology.is_known(spelling) and word in language.morphology.analyze_word(spelling).lemmas
        ]
        # "hop/ing" is not the target's "hoping", but an invented root has no forms in the dictionary.
        in_target = [spelling for spelling in forms or spellings if spelling in parser.target_words]
        word = (in_target or forms or spellings)[0]
    return word


def _list_spellings(root: str, suffix: str, language: Language) -> list[str]:
    """Return the possible spellings of `root` with `suffix`. The first is the default."""
    marked = f"{root}+{suffix}"
    changed = [re.sub(pattern, spelling, marked) for pattern, spelling in language.rules.suffix_spellings.items()]
    plain = root + suffix
    # A change that only deletes letters, such as a silent e, is regular.
    spellings = [spelling for spelling in changed if spelling != marked]
    return [*(spelling for spelling in spellings if len(spelling) < len(plain)), plain, *spellings]
