"""Scoring people's responses: each transcription is parsed, and then coded in the same way as a model's response."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

from memling.errors import InputError, format_truncated_list
from memling.files.columns import rename_conflicting_columns
from memling.responses.manifest import LanguageRecord
from memling.responses.reading.responses import Responses
from memling.responses.scoring.coding import Coded, code_trials
from memling.responses.scoring.variants import Variants
from memling.responses.settings import ResponseSettings
from memling.responses.text.language import Language
from memling.responses.text.notation import REMOVAL_COUNT_COLUMNS, UNINTELLIGIBLE, ParsedTranscription
from memling.responses.text.tokenizer import Tokenizer
from memling.responses.text.unspaced import has_unspaced_script
from memling.runs.progress import log
lazy from memling.corpus.ngrams import Ngrams

FIRST_COLUMNS = ("trial", "participant", "item", "condition", "target", "response")
TRANSCRIPT_COLUMNS = ("transcript", "no_response", "unintelligible", *REMOVAL_COUNT_COLUMNS)
SCORING_VERSION = 3
"""Recorded in the manifest, so that a report describes the rules that ran. Runs without it had version 1."""
MIN_SHIFTED_TRIAL_COUNT = 3
"""The number of one participant's responses that must equal an unrelated target, for a warning of shifted rows."""
MIN_ENGLISH_SHARE = 0.75
"""The share of a target's words that must be in the English dictionary, or else a missing `language` is reported."""


def score_responses(
    responses: Responses, settings: ResponseSettings, language: Language, variants: Variants, ngrams: Ngrams | None
) -> Coded:
    """Parse each transcription, replace its variants with the target's forms, and code it against its target."""
    trials = rename_conflicting_columns(responses.targeted.trials, ["trial", *TRANSCRIPT_COLUMNS])
    parsed = parse_transcriptions(responses, settings, language)
    transcripts = pd.DataFrame(
        {
            "transcript": trials["response"].tolist(),
            "no_response": [int(not row.words) for row in parsed],
            "unintelligible": [row.words.count(UNINTELLIGIBLE) for row in parsed],
        }
        | {kind: [getattr(row, kind) for row in parsed] for kind in REMOVAL_COUNT_COLUMNS}
    )

    spoken_texts = [" ".join(row.words) for row in parsed]
    respelled_texts = list(map(cache(variants.respell_response), spoken_texts, trials["target"].tolist(), strict=True))
    trials = trials.assign(trial=range(1, len(trials) + 1), response=respelled_texts)
    first_columns = [column for column in FIRST_COLUMNS if column in trials]
    trials = trials[[*first_columns, *trials.columns.drop(first_columns)]]
    trials, words = code_trials(trials, responses.targeted.scored, ngrams, language, responses.targeted.structures)

    _warn_of_shifted_rows(trials)
    if respelled_texts != spoken_texts:  # Variants affect only the scoring. The tables show the original spelling.
        trials["response"] = spoken_texts
        words["response"] = np.array(spoken_texts, object)[words["trial"] - 1]
    return Coded(trials.join(transcripts), _mark_unintelligible_words(words))


def parse_transcriptions(
    responses: Responses, settings: ResponseSettings, language: Language
) -> list[ParsedTranscription]:
    name, trials, target_texts = responses.name, responses.targeted.trials, responses.targeted.texts
    tokenizer = Tokenizer(settings, language)

    @cache
    def parse_cell(cell: str, target: str) -> ParsedTranscription:
        if settings.is_verbatim_mark(cell):
            return ParsedTranscription(target.split())
        if settings.is_no_response(cell, target):
            return ParsedTranscription()
        return tokenizer.parse_response(cell, target, target_texts.get(target, ""))

    rows = []
    for location, cell, target in zip(
        trials.index, trials["response"].tolist(), trials["target"].tolist(), strict=True
    ):
        try:
            rows.append(parse_cell(cell, target))
        except InputError as error:
            raise InputError(f"{name}, {location}: {error}") from None
    return rows


def describe_language(language: Language, targets: Sequence[str]) -> LanguageRecord:
    """Return the manifest's record of `language`, and warn about the resources that it lacks."""
    _warn_of_missing_resources(language)
    if not language.is_declared:
        _warn_if_not_english(language, targets)
    source = "library" if language.user_function_words is None else "user"
    return LanguageRecord(
        code=language.code,
        declared=language.is_declared,
        function_words=None if language.function_words is None else source,
        lemmas=language.has_lemmas,
        scoring_version=SCORING_VERSION,
        lemminflect=language.rules.lemma_source == "lemminflect",
        stemmer=language.morphology.uses_stemmer,
        clitics=bool(language.rules.proclitics or language.rules.enclitics),
        contractions=any(" " in phrases.replace(" = ", "") for phrases in language.rules.equivalent_phrases),
        unspaced_script=any(map(has_unspaced_script, targets)),
    )


def _warn_of_shifted_rows(trials: pd.DataFrame) -> None:
    """Warn of participants whose responses are other trials' targets, as when a column is pasted one row off."""
    if "participant" not in trials:
        return
    is_other_target = (trials["verbatim"] == 0) & trials["response"].isin(trials["target"].unique())
    candidates = trials.loc[is_other_target, ["participant", "target", "response"]]
    counts = Counter(
        participant
        for participant, target, response in candidates.itertuples(index=False)
        if 2 * len(set(response.split()).intersection(target.split())) < len(set(response.split()))
    )
    if participants := [participant for participant, count in counts.items() if count >= MIN_SHIFTED_TRIAL_COUNT]:
        log.warning(
            "Several responses of %s repeat another trial's target exactly. Check that their rows are not shifted.",
            format_truncated_list(map(repr, participants)),
        )


def _warn_if_not_english(english: Language, targets: Sequence[str]) -> None:
    @cache
    def is_english(word: str) -> bool:
        return word.isdigit() or english.is_function_word(word) or english.morphology.is_known(word.partition("'")[0])

    non_english_targets = [
        target for target in targets if sum(map(is_english, target.split())) < MIN_ENGLISH_SHARE * len(target.split())
    ]
    if non_english_targets:
        log.warning(
            "%d of %d targets do not look English, such as %r. All the targets are scored as English. Name the "
            "language with --language, as in --language spa or --language eng.",
            len(non_english_targets),
            len(targets),
            non_english_targets[0],
        )


def _warn_of_missing_resources(language: Language) -> None:
    if language.function_words is None:
        log.warning(
            "There is no list of function words for %r, so content and function words are not scored. "
            "Give your own with --function-words FILE.",
            language.code,
        )
    if not language.has_lemmas:
        log.warning("There are no lemmas for %r, so a changed inflection counts as a substitution.", language.code)


def _mark_unintelligible_words(words: pd.DataFrame) -> pd.DataFrame:
    """Set the error type of unintelligible words to "unintelligible", and clear their corpus counts."""
    is_unintelligible = words["response_word"] == UNINTELLIGIBLE
    if is_unintelligible.any():
        words.loc[is_unintelligible, "error_type"] = "unintelligible"
        words.loc[
            is_unintelligible, words.columns.intersection(["response_word_count", "left_context", "right_context"])
        ] = None
    words.loc[words["aligned_word"] == UNINTELLIGIBLE, "aligned_type"] = "unintelligible"
    return words
