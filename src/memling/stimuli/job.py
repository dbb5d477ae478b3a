"""Auditing stimuli against a corpus, and designing new ones from it."""

from pathlib import Path
from typing import Any

import pandas as pd

from memling.corpus.ngrams import Ngrams
from memling.corpus.reading import read_corpus
from memling.corpus.words import Utterances
from memling.errors import InputError
from memling.files.columns import add_columns
from memling.files.inputs import CorpusArg, SentencesArg, TableArg
from memling.files.paths import PathArg
from memling.runs.arguments import check_argument_types
from memling.stimuli.audit import build_audit_table, warn_if_order_unknown
from memling.stimuli.design.builder import StimulusDesign, build_design
from memling.stimuli.design.exclusions import ExcludedPhrases
from memling.stimuli.design.plausibility import PlausibilityModel
from memling.stimuli.items import BANNARD_MATTHEWS, read_stimuli
from memling.stimuli.predictors import compute_predictors
from memling.stimuli.settings import AuditSettings, DesignSettings
lazy from memling.lexicon.lexicon import LexiconArg


@check_argument_types
def audit_stimuli(
    stimuli: TableArg | StimulusDesign | None,
    corpus: CorpusArg,
    *,
    lexicon: LexiconArg | None = None,
    memory: str | type | None = None,
    model: PathArg | None = None,
    config: PathArg | None = None,
    device: str = "auto",
    **overrides: Any,
) -> pd.DataFrame:
    """Return each stimulus's frequencies in a corpus. The column `flags` lists the checks that its item fails.

    Args:
        stimuli: A table with the columns `item`, `condition` and `text`, or None for the paper's 13 pairs.
        corpus: Files, directories or archives of plain text, CHAT or childes-db tables; or utterances.
        lexicon: A lexicon, for the columns `chunk_count` and `chunk_activation` and their averages.
        memory: Your own `Memory` class, or its name as "module:Class", if that class learned the lexicon.
        model: A language model, as for `score`, for the column `surprisal`.
        config: A TOML file of settings.
        device: "auto", "cpu", "cuda" or "cuda:N", for the model.
        overrides: Single settings, such as `tolerance=1.5` or `order=["frequent", "rare"]`.
    """
    settings = AuditSettings.resolve(None, config, overrides)
    source = stimuli.stimuli if isinstance(stimuli, StimulusDesign) else stimuli
    items = read_stimuli(BANNARD_MATTHEWS if source is None else source, settings.encoding, settings.factors)
    warn_if_order_unknown(items, settings)
    loaded_corpus = read_corpus(corpus, settings)
    table = build_audit_table(items, Ngrams(Utterances.from_lines(loaded_corpus.lines)), settings)
    for predictor_source in compute_predictors(table["target"].tolist(), loaded_corpus, lexicon, memory, model, device):
        table = add_columns(table, predictor_source.predictors)
    return table


@check_argument_types
def design_stimuli(
    corpus: CorpusArg,
    out: PathArg | None = None,
    *,
    exclude: SentencesArg | None = None,
    lists: PathArg | None = None,
    model: PathArg | None = None,
    config: PathArg | None = None,
    device: str = "auto",
    **overrides: Any,
) -> StimulusDesign:
    """Design stimuli that are suitable for children: by default, matched pairs of frequent and infrequent phrases.

    Args:
        corpus: Files, directories or archives of plain text, CHAT or childes-db tables; or utterances.
        out: A CSV file for the stimuli, ready for `run_recall`. A file with other content is never replaced.
        exclude: Words or phrases to exclude, or designed stimuli with an `exclude` column that marks some.
            Their items are replaced, and the others stay.
        lists: A directory in which to write a CSV file for each counterbalanced list.
        model: A language model, as for `score`. The stimuli that it finds plausible are preferred.
        config: A TOML file of settings.
        device: "auto", "cpu", "cuda" or "cuda:N", for the model.
        overrides: Single settings, such as `pairs=100`, `length=3` or `kind="scrambled"`.
    """
    settings = DesignSettings.resolve(None, config, overrides)
    if out is not None and Path(out).suffix.lower() != ".csv":
        raise InputError(f"{out}: the stimuli are written as CSV, so end the name in .csv.")
    exclusions = ExcludedPhrases(exclude, settings.encoding)
    plausibility_model = None if model is None else PlausibilityModel(model, device)
    # Commas mark clause boundaries, and do not affect the counts.
    loaded_corpus = read_corpus(corpus, settings.model_copy(update={"punctuation": True}))
    design = build_design(loaded_corpus, settings, exclusions, plausibility_model)
    design.write_files(None if out is None else Path(out), None if lists is None else Path(lists))
    return design
