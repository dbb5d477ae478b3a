"""The one tokenizer of targets and responses.

Both are split by `Language.split_words`. A response is first parsed for its transcriber's marks, but text that its
target contains literally is never a mark, so a copy of the target always has the target's tokens.
"""

import html
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property

from memling.errors import InputError
from memling.responses.settings import TranscriptionSettings
from memling.responses.text.language import Language
from memling.responses.text.notation import ParsedTranscription, TranscriptionParser
from memling.responses.text.salt import convert_salt
from memling.responses.text.unspaced import has_unspaced_script, is_segmented, segment_word, split_characters

MAX_WORD_COUNT = 200

# Lists of stimuli often number each one, and note its length, as in "1. The dog barks (3)" or "[7 syllables]".
_ITEM_NUMBER = re.compile(r"^\s*(?:\(?\d{1,3}[a-z]?(?:\)|[.:](?!\d)|、))\s*(?=\W*\w)")
_LENGTH_NOTE = re.compile(r"[(\[]\s*\d+\s*[^()\[\]\s]*\s*[)\]]\W*$")
_FULL_WIDTH_BRACKETS = str.maketrans(
    {"\uff08": " (", "\uff09": ") ", "\uff3b": " [", "\uff3d": "] ", "\u3010": " [", "\u3011": "] "}
)
_HTML_ENTITY = re.compile(r"&(?:nbsp|amp|quot|apos|lt|gt|[lr][sd]quo|[a-zA-Z](?:acute|grave|uml|tilde)|#x?\w+);")
_MOJIBAKE = re.compile("\u00c3[\u00a0-\u00bf]|\u00e2\u20ac")
"""UTF-8 that was decoded as Windows-1252."""
_SPAN = re.compile(r"(?:\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}|<[^<>]*>|\*\w[^*]*\w\*|\S)+")


def tokenize_target(text: str, language: Language) -> list[str]:
    """Return the tokens of a target, without its item number and length note."""
    text = remove_annotations(_normalize_cell(text))
    words = language.split_words(text)
    if has_unspaced_script(text) and not is_segmented(text):
        return [character for word in words for character in split_characters(word)]
    return words


def tokenize_model_response(response: str, target: str, language: Language) -> str:
    """Split a recall model's words into the same units as its target's."""
    words = [token for word in response.split() for token in language.split_clitics(word)]
    if has_unspaced_script(response):
        words = [token for word in words for token in segment_word(word, target.split())]
    return " ".join(words)


class Tokenizer:
    def __init__(self, settings: TranscriptionSettings, language: Language | None = None) -> None:
        self.language = language or Language(settings.main_language)
        self.notation = settings.notation
        self.user_fillers = settings.fillers
        self._get_parse_function = cache(self._create_parse_function)

    def parse_response(self, cell: str, target: str, target_text: str = "") -> ParsedTranscription:
        """Parse `cell`. `target` is the target's tokens joined by spaces, and `target_text` its source text."""
        parsed = self._get_parse_function(target, target_text)(cell)
        if len(parsed.words) > MAX_WORD_COUNT:
            raise InputError(f"the response has {len(parsed.words)} words, and the limit is {MAX_WORD_COUNT}.")
        return parsed

    @cached_property
    def fillers(self) -> list[str]:
        if self.user_fillers is not None:
            return list(filter(None, (" ".join(self.language.split_words(filler)) for filler in self.user_fillers)))
        return [filler for filler in self.language.rules.fillers if filler not in self.language.rules.not_fillers]

    def _create_parse_function(self, target: str, target_text: str) -> Callable[[str], ParsedTranscription]:
        parser = TranscriptionParser(self.language, target.split(), self.fillers)
        literal_spans = sorted(self._find_literal_spans(_normalize_cell(target_text), parser), key=len, reverse=True)
        literal_pattern = "|".join(map(_create_span_pattern, literal_spans))

        def parse_cell(cell: str) -> ParsedTranscription:
            cell = _ITEM_NUMBER.sub("", _normalize_cell(cell))
            if literal_pattern:
                cell = re.sub(literal_pattern, self._remove_marks, cell, flags=re.IGNORECASE)
            return self._parse_notation(cell, parser)

        return parse_cell

    def _parse_notation(self, text: str, parser: TranscriptionParser) -> ParsedTranscription:
        return parser.parse_transcription(convert_salt(text, parser) if self.notation == "salt" else text)

    def _remove_marks(self, match: re.Match[str]) -> str:
        return f" {' '.join(self.language.split_words(match[0]))} "

    def _find_literal_spans(self, target_text: str, parser: TranscriptionParser) -> set[str]:
        """Return the parts of `target_text` that would be marks in a response, such as "(my aunt)" or "pre-"."""
        literal_spans = set()
        for span in _SPAN.findall(" ".join(map(remove_annotations, target_text.splitlines()))):
            span = span.strip('.,;!?"\u201c\u201d') or span
            if span.isalpha() and len(span) > 1:
                continue
            try:
                words = self._parse_notation(span, parser).words
            except InputError:
                words = None
            if words != parser.split_words(span):
                literal_spans.add(span)
        return literal_spans


def remove_annotations(target_text: str) -> str:
    """Remove the item number and the length note from `target_text`."""
    return _LENGTH_NOTE.sub("", _ITEM_NUMBER.sub("", target_text))


def _normalize_cell(text: str) -> str:
    """Decode the escapes that exports leave in `text`, and give full-width brackets their ASCII forms."""
    if ";" in text:
        text = _HTML_ENTITY.sub(lambda match: html.unescape(match[0]), text)
    text = text.replace("_x000D_", " ")  # A carriage return in an xlsx file.
    if text.isascii():
        return text
    if _MOJIBAKE.search(text):
        with suppress(UnicodeError):
            text = text.encode("cp1252").decode()
    return text.translate(_FULL_WIDTH_BRACKETS)


def _create_span_pattern(span: str) -> str:
    """Return a regular expression that matches `span`, but not inside a word."""
    return rf"(?<!\w){re.escape(span)}(?!\w)"
