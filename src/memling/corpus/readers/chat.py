"""Reading CHAT transcripts, and the speaker-tagged lines of BabyLM's CHILDES files.

The file is split into tiers here, so that every speaker line gets a record, even if it is malformed.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from memling.corpus.readers import records
from memling.corpus.readers.chat_markup import parse_line
from memling.corpus.readers.records import DEFAULT_ROLES, MAX_UTTERANCE_LENGTH, UNKNOWN_ROLE, LineRecord
from memling.corpus.settings import Form

_SPEAKER = re.compile(r"\*([^\s:]+) ?:(.*)")
_PRECODE = re.compile(r"\[- *(\w+)\]")
_AGE = re.compile(r"(\d+);(\d*)[.,]?(\d*)")
_UTTERANCE_END = re.compile(r"[.?!\]\x15]$")
_TIER_START = re.compile(r"[*%][\w-]+: |@[A-Z][\w ]*(:|$)")
_ID_FIELDS = ("language", "corpus", "code", "age", "sex", "group", "status", "role")


@dataclass
class ChatHeaders:
    """The values of a transcript's headers. `roles`, `names` and `ages` are keyed by speaker code."""

    roles: dict[str, str] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    ages: dict[str, float] = field(default_factory=dict)
    corpus: str = ""
    language: str | None = None
    """The language of lines without a code such as `[- spa]`: the first one in `@Languages`."""

    def parse_header(self, line: str) -> None:
        name, _, value = (part.strip() for part in line[1:].partition(":"))
        name = name.lower()
        if name == "participants":
            for participant in value.split(","):
                words = participant.split()
                if len(words) > 1:
                    self.roles.setdefault(words[0].upper(), words[-1])
                    self.names.setdefault(words[0].upper(), " ".join(words[1:-1]))
        elif name == "languages":
            self.language = parse_first_language(value) or self.language
        elif name == "id":
            self._read_id(value)
        elif name.startswith("age of "):
            self._read_age(name.removeprefix("age of ").replace("child", "CHI"), value)

    def _read_id(self, value: str) -> None:
        fields = dict(zip(_ID_FIELDS, map(str.strip, value.split("|")), strict=False))
        code = fields.get("code", "").upper()
        self._read_age(code, fields.get("age", ""))
        if fields.get("role"):
            self.roles[code] = fields["role"]
        self.corpus = self.corpus or fields.get("corpus", "")
        # Older transcripts have no @Languages header.
        self.language = self.language or parse_first_language(fields["language"])

    def _read_age(self, code: str, text: str) -> None:
        if age := _AGE.match(text):
            years, months, days = (int(part or 0) for part in age.groups())
            self.ages[code.upper()] = 12 * years + months + days / records.DAYS_PER_MONTH

    def get_role(self, code: str) -> str:
        return self.roles.get(code) or DEFAULT_ROLES.get(code, UNKNOWN_ROLE)

    def find_target_child(self) -> str | None:
        """Return the code of the first target child, preferring one with an age. Fall back to the role Child."""
        for role in ("target_child", "child"):
            codes = [code for code in (*self.roles, *self.ages) if self.get_role(code).lower() == role]
            if codes:
                return next((code for code in codes if code in self.ages), codes[0])
        return None


def parse_first_language(codes: str) -> str | None:
    return next(iter(re.findall(r"\w+", codes.lower())), None)


def read_chat(path: Path, text: str, form: Form, first_line: int = 1) -> list[LineRecord]:
    """Read a transcript, or several that were joined into one file, each under its own headers."""
    transcripts: list[tuple[ChatHeaders, list[str]]] = [(ChatHeaders(), [])]
    for tier in _iter_tiers(path, text, first_line):
        if tier.lower() == "@begin":
            transcripts.append((ChatHeaders(), []))
        headers, lines = transcripts[-1]
        if tier.startswith("@"):
            headers.parse_header(tier)
        elif not tier.startswith("%"):
            lines.append(tier)
    return [record for headers, lines in transcripts for record in _read_speaker_lines(lines, headers, form)]


def _read_speaker_lines(lines: Sequence[str], headers: ChatHeaders, form: Form) -> Iterator[LineRecord]:
    """Yield one record for each line."""
    target = headers.find_target_child() or ""
    age, child = headers.ages.get(target), records.format_child_label(headers.names.get(target, ""), headers.corpus)
    for line in lines:
        match = _SPEAKER.fullmatch(line)
        if not match:
            yield LineRecord("", records.MALFORMED if line.startswith("*") else records.NOT_A_SPEAKER_LINE)
            continue
        code = match[1].upper()
        if code not in headers.roles:
            # Some corpora add the addressee, as in MOT-CHI.
            code = code.partition("-")[0]
        precode = _PRECODE.search(line)
        language = precode[1].lower() if precode else headers.language
        text, skip_reason = parse_line(match[2], form)
        yield LineRecord(text, skip_reason, code, headers.get_role(code), age, language, child=child)


def _iter_tiers(path: Path, text: str, first_line: int) -> Iterator[str]:
    """Yield each header, speaker line, dependent tier and unrecognised line, joined with its continuation lines."""
    parts: list[str] = []
    size = 0
    for line_number, line in enumerate(text.split("\n"), first_line):
        stripped = " ".join(line.replace("\ufeff", "").split())
        if not stripped:
            continue
        if line[0].isspace():
            is_continuation = not _TIER_START.match(stripped)
        else:
            # An editor may have wrapped an utterance without indenting it.
            in_utterance = bool(parts) and parts[0].startswith("*")
            is_continuation = in_utterance and stripped[0] not in "*%@=[" and not _UTTERANCE_END.search(parts[-1])
        if parts and not is_continuation:
            yield " ".join(parts)
            parts, size = [], 0
        parts.append(stripped)
        size += len(stripped)
        if size > MAX_UTTERANCE_LENGTH and parts[0].startswith("*"):
            raise records.create_line_length_error(path, line_number, MAX_UTTERANCE_LENGTH)
    if parts:
        yield " ".join(parts)
