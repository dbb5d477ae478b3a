"""Finds the response cells that may be a tester's marks, and that no setting declares.

A mark is here a cell that holds no speech, such as "ok" or "NR". It is not a rater's score.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

import pandas as pd

from memling.errors import format_truncated_list
from memling.responses.reading.ambiguities import Ambiguities, format_list_option, group_values
from memling.responses.reading.cells import (
    NUMBER,
    find_possible_marks,
    is_declared_mark,
    is_missing,
    is_part_of_target,
    normalize_mark,
    remove_final_comment,
    split_tokens,
)
from memling.responses.settings import ResponseSettings

MIN_TARGET_TOKEN_SHARE = 2 / 3
"""A text resembles a target if at least this share of its tokens are the target's."""

MAX_LISTED_MARKS = 100

_CORRECT = re.compile(
    r"[✓✔☑✅√+=]\ufe0f?|ok|v|same|(?:same )?as (?:the )?(?:target|above|stimulus)|ditto|idem|exact|verbatim|true|1"
    r"|(?:all |repeated )?correct(?:ly|[oa])?|no errors?|richtig|korrekt|corretto|correto|doğru|верно|正确"
)
_VERDICT = re.compile(
    rf"{_CORRECT.pattern}|[✗✘✕❌\u00d7]\ufe0f?|incorrect[oa]?|wrong|false|falsch|none|undefined|skip(?:ped)?|absent"
    r"|excluded?|timeout|timed out|n/?t|dna|dnt|ceiling|basal|see (?:notes?|comments?|above)"
)
_BARE_SYMBOLS = re.compile(r'\.|\?+|[/\\*#"〃]+')
_NUMERIC_SCORE = re.compile(rf"{NUMBER.pattern}(?: ?%| ?/ ?\d+)?|\d+(?:[-/.:;]\d+)+")
_EQUIPMENT_WORDS = frozenset(
    "audio recording recorded recorder microphone mic equipment technical corrupt corrupted administered".split()
)
_RECORDING_WORDS = frozenset(["audio", "recording", "administered"])
"""The words of `_EQUIPMENT_WORDS` that suggest a note even without brackets."""
_SESSION_WORDS = frozenset("absent skipped interrupted tested presented ceiling".split())
_FILE_OR_FORMULA = re.compile(r"\S+\.(?:wav|mp3|m4a|ogg|webm|flac|mp4)|=\$?[A-Z]+[$(\d].*", re.IGNORECASE)
_WORD_BEFORE_COMMENT = r"[^\s(\[]+ ?(?:[(\[]|- )"
_ITEM_CODE = re.compile(r"[^\W\d]*[- ]?\d+\w?")
_BRACKETED = re.compile(r"\[[^\[\]]*\]|\([^()]*\)|\{[^{}]*\}")

SpeechParser = Callable[[str, str], Collection[str]]
"""Gives the intelligible words of a cell, without fillers and comments, from the cell and its target."""


def check_marks(
    trials: pd.DataFrame, settings: ResponseSettings, parse_speech: SpeechParser, ambiguities: Ambiguities
) -> None:
    """Add the blank cells and the undeclared marks of `trials` to `ambiguities`."""
    responses = trials["response"]
    is_blank = responses == ""
    if "no_response" in trials:  # A run's own trials.csv says what its empty responses mean.
        is_blank &= trials["no_response"] != "1"
    if settings.blank is None and is_blank.any():
        ambiguities.add_problem(
            responses.index[is_blank],
            "the response is empty. If the trial was not administered, give --set blank=missing. If the participant "
            "said nothing, give --set blank=no_response.",
        )
    targets_by_cell: dict[str, set[str]] = defaultdict(set)
    is_repeated = responses.str.lower().str.rstrip(".").duplicated(keep=False)
    candidates = trials[is_repeated | find_possible_marks(responses) | responses.str.match(_WORD_BEFORE_COMMENT)]
    for cell, target in zip(candidates["response"].tolist(), candidates["target"].tolist(), strict=True):
        targets_by_cell[cell].add(target)
    undeclared = {
        cell: targets
        for cell, targets in targets_by_cell.items()
        if cell and not settings.is_verbatim_mark(cell) and not is_declared_mark(cell, settings.speech)
    }
    problems = {cell: _describe_mark(cell, targets, settings) for cell, targets in undeclared.items()}
    repeated = _find_repeated_texts({cell: undeclared[cell] for cell in undeclared if not problems[cell]}, settings)
    for cell, targets in repeated.items():
        if _is_unrelated(cell, targets, parse_speech):
            problems[cell] = f"stands for {len(targets)} targets and repeats none"

    marks = sorted(cell for cell, problem in problems.items() if problem)
    for group in group_values(marks):
        mark = group[0]
        setting = "verbatim_marks" if _CORRECT.fullmatch(normalize_mark(mark)) else "missing_marks"
        others = f", as may {format_truncated_list(map(repr, group[1:]), MAX_LISTED_MARKS)}" if group[1:] else ""
        ambiguities.add_problem(
            responses.index[responses.isin(group)],
            f"{mark!r} {problems[mark]}, so it may be a mark{others}. Add it to verbatim_marks (an exact repetition), "
            f"no_response_marks, missing_marks or speech (what was said), as in {format_list_option(setting, [mark])}.",
        )


def _describe_mark(cell: str, targets: Collection[str], settings: ResponseSettings) -> str | None:
    """Return why `cell` may be a mark even if it occurs only once, or None."""
    mark = normalize_mark(cell)
    # 0 is CHAT's mark for silence, except in a file where a number stands for a correct response.
    if mark == "0" and not any(NUMBER.fullmatch(verbatim) for verbatim in settings.verbatim_marks):
        return None
    if _NUMERIC_SCORE.fullmatch(cell):
        targets = [target for target in targets if any(char.isalpha() for char in target)]
        problem = "is a bare number"
    elif _VERDICT.fullmatch(mark) or _BARE_SYMBOLS.fullmatch(cell):
        problem = "is a verdict or a symbol"
    elif _FILE_OR_FORMULA.fullmatch(cell):
        problem = "is a file name or a formula"
    elif _is_recording_note(cell, targets):
        problem = "is a note about the recording"
    elif _is_commented_mark(cell, targets):
        problem = "is a verdict or a missing value with a comment"
    else:
        return None
    is_settled = all(is_part_of_target(cell, target) or settings.is_no_response(cell, target) for target in targets)
    return None if is_settled else problem


def _is_recording_note(cell: str, targets: Collection[str]) -> bool:
    tokens = split_tokens(cell)
    if _BRACKETED.fullmatch(cell):
        return not (tokens.isdisjoint(_EQUIPMENT_WORDS) and tokens.isdisjoint(_SESSION_WORDS))
    if tokens.isdisjoint(_RECORDING_WORDS) or resembles_target(cell, targets):
        return False
    unbracketed_tokens = split_tokens(_BRACKETED.sub(" ", cell))
    return bool((unbracketed_tokens & _RECORDING_WORDS).difference(*map(split_tokens, targets)))


def _is_commented_mark(cell: str, targets: Collection[str]) -> bool:
    """Return whether `cell` is a mark with a comment in brackets or after a dash, as in "ok (slow)"."""
    mark, _, comment = remove_final_comment(cell).partition(" - ")
    return (
        mark != cell
        and (is_missing(mark) or _VERDICT.fullmatch(normalize_mark(mark)) is not None)
        and not resembles_target(comment, targets)
        and not all(is_part_of_target(mark, target) for target in targets)
    )


def check_targets_are_sentences(trials: pd.DataFrame, ambiguities: Ambiguities) -> None:
    """Add the targets to `ambiguities` if each is a code such as "s1", and most responses are longer than that."""
    targets = trials["target"]
    are_codes = all(map(_ITEM_CODE.fullmatch, targets.unique()))
    if are_codes and (trials["response"].str.count(" ") > targets.str.count(" ") + 1).mean() > 0.5:
        ambiguities.add_problem(
            trials.index,
            f"the target {targets.iloc[0]!r} is an item's code, and not a sentence. Name the column of sentences "
            "with --column target=HEADER, or rename this column to `item` and give --stimuli.",
        )


def _find_repeated_texts(targets_by_cell: dict[str, set[str]], settings: ResponseSettings) -> dict[str, set[str]]:
    """Return the cells that stand for several targets in any letter case, with those targets."""
    targets_by_mark: dict[str, set[str]] = defaultdict(set)
    for cell, targets in targets_by_cell.items():
        targets_by_mark[cell.lower().rstrip(".")] |= targets
    repeated = {cell: targets_by_mark[cell.lower().rstrip(".")] for cell in targets_by_cell}
    return {
        cell: targets for cell, targets in repeated.items() if len(targets) > 1 and not settings.is_no_response(cell)
    }


def _is_unrelated(cell: str, targets: Collection[str], parse_speech: SpeechParser) -> bool:
    target_tokens = frozenset().union(*map(split_tokens, targets))
    if split_tokens(cell) <= target_tokens:
        return False
    tokens = split_tokens(" ".join(parse_speech(cell, min(targets))))
    return bool(tokens) and (tokens.isdisjoint(target_tokens) or bool(tokens & (_EQUIPMENT_WORDS - target_tokens)))


def resembles_target(cell: str, targets: Iterable[str]) -> bool:
    """Return whether `cell` has several tokens, most of which are in one of `targets`."""
    tokens = split_tokens(cell)
    return len(tokens) > 1 and any(
        len(tokens & split_tokens(target)) >= MIN_TARGET_TOKEN_SHARE * len(tokens) for target in targets
    )
