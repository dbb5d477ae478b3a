"""`recall code`: scoring people's responses, and analysing them as a study."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from memling.corpus.words import Utterances
from memling.errors import InputError
from memling.files.inputs import (
    CorpusArg,
    Fingerprint,
    SentencesArg,
    TableArg,
    compute_bytes_fingerprint,
    compute_fingerprint,
)
from memling.files.paths import PathArg, format_path
from memling.responses.manifest import FitRecord, StudyManifest, StudyRun
from memling.responses.reading.responses import read_language, read_responses
from memling.responses.reading.targets import join_clitics
from memling.responses.scoring.coding import Coded
from memling.responses.scoring.transcripts import describe_language, score_responses
from memling.responses.scoring.variants import read_variants
from memling.responses.settings import ResponseSettings
from memling.responses.text.notation import REMOVAL_COUNT_COLUMNS
from memling.runs.arguments import check_argument_types
from memling.runs.job import Job, resolve_settings, run_job
from memling.runs.results import attach_run
from memling.stimuli.items import read_stimuli
lazy from memling.corpus.ngrams import Ngrams
lazy from memling.corpus.reading import read_corpus
lazy from memling.lm.loading import list_model_files, resolve_model_directory
lazy from memling.lm.scoring.job import score
lazy from memling.responses.fit.recall_run import (
    build_stimuli_table,
    format_retest_advice,
    load_recall_trials,
    read_run_stimuli,
    score_models,
    select_matched_tests,
    select_study_targets,
)
lazy from memling.responses.fit.tables import build_fit_tables, compute_word_baselines, describe_fit
lazy from memling.responses.report import REPORT
lazy from memling.responses.scoring.pools import concatenate_pools, pool_trials
lazy from memling.responses.study import analyse_study


@check_argument_types
def code_responses(
    responses: TableArg,
    out: PathArg | None = None,
    *,
    stimuli: TableArg | None = None,
    participants: TableArg | None = None,
    variants: TableArg | None = None,
    function_words: SentencesArg | None = None,
    corpus: CorpusArg | None = None,
    run: PathArg | None = None,
    model: PathArg | None = None,
    config: PathArg | None = None,
    device: str = "auto",
    **overrides: Any,
) -> Coded:
    """Score people's transcribed repetitions, and code their errors as a model's are coded.

    Args:
        responses: A table with `response`, and either `target` or the `item` and `condition` of the stimuli. It may
            also have a column for each item or participant, or a sheet for each participant.
        out: A run directory for the tables, the analysis and a report.
        stimuli: The stimuli, which give the targets, the scored words and the factors. By default, those of `run`.
        participants: A table with a row for each participant, whose columns, such as `group` and `age`, are added.
        variants: A table of `form` and `variant`, for differences that are not errors.
        function_words: Your own list of function words.
        corpus: A corpus, for n-gram counts and habit slips, and for word frequency as a baseline of the fit.
        run: A recall run that was tested on the targets. Its fit to the people becomes the table `fit` of `out`.
        model: A language model, as for `score`, whose surprisal is a baseline of the fit.
        config: A TOML file of settings.
        device: Where the language model runs: "auto", "cpu", "cuda" or "cuda:N".
        overrides: Single settings, such as `columns={"response": "Transcription"}` or `language="spa"`.

    Returns:
        The tables `trials`, with a row for each response, and `words`, with a row for each word of its target.
        With `out`, the result's attribute `run` is that directory's `Run`.
    """
    settings = resolve_settings(ResponseSettings, None, config, overrides, out)
    if model is not None and (run is None or out is None):
        raise InputError("--model gives a baseline for the fit of a recall run's models, so it needs --run and --out.")
    if corpus is None:
        settings.check_without_corpus()
    sources = StudySources(responses, stimuli, participants, variants, function_words, corpus, run, model)
    study = ScoredStudy(sources, settings, out)
    return attach_run(study.coded, None if out is None else run_job(StudyJob(study, device), out))


@dataclass(frozen=True)
class StudySources:
    """The inputs of `code_responses`."""

    responses: TableArg
    stimuli: TableArg | None
    participants: TableArg | None
    variants: TableArg | None
    function_words: SentencesArg | None
    corpus: CorpusArg | None
    recall_run: PathArg | None
    language_model: PathArg | None


class ScoredStudy:
    """Reads a study's inputs and scores its responses. `output_directory` is used only in error messages."""

    def __init__(self, sources: StudySources, settings: ResponseSettings, output_directory: PathArg | None) -> None:
        self.sources = sources
        self.settings = settings
        self.model_trials = None if sources.recall_run is None else load_recall_trials(sources.recall_run)
        self.stimuli = None
        if sources.stimuli is not None:
            self.stimuli = read_stimuli(sources.stimuli, settings.encoding, settings.factors)
        elif sources.recall_run is not None and self.model_trials is not None:
            self.stimuli = read_run_stimuli(sources.recall_run, self.model_trials.words, settings)
        with _pause_garbage_collection():
            self.responses = read_responses(
                sources.responses, settings, self.stimuli, sources.participants, are_run_stimuli=sources.stimuli is None
            )
        targets = self.responses.targeted.trials["target"].unique().tolist()
        if sources.recall_run is not None and self.model_trials is not None:
            self.model_trials = select_study_targets(self.model_trials, targets)
            if self.model_trials.trials.empty:
                advice = format_retest_advice(sources.recall_run, sources.stimuli, output_directory)
                raise InputError(
                    f"The models in {format_path(sources.recall_run)} were tested on no target of "
                    f"{self.responses.name}. {advice}"
                )

        self.language = read_language(settings, sources.function_words)
        self.variants = read_variants(sources.variants, settings)
        self.ngrams: Ngrams | None = None
        self.corpus_fingerprints: list[Fingerprint] = []
        if sources.corpus is not None:
            corpus = read_corpus(sources.corpus, settings)
            self.ngrams = Ngrams(Utterances.from_lines(corpus.lines, self.language.split_words))
            self.corpus_fingerprints = corpus.fingerprints
        with _pause_garbage_collection():
            self.coded = score_responses(self.responses, settings, self.language, self.variants, self.ngrams)
        self.language_record = describe_language(self.language, targets)

    def compute_fingerprints(self) -> list[Fingerprint]:
        sources = self.sources
        tables = {
            "responses": sources.responses,
            "stimuli": None if self.stimuli is None else self.stimuli.source,
            "model": None if sources.recall_run is None else Path(sources.recall_run) / "trials.parquet",
            "participants": sources.participants,
            "variants": sources.variants,
        }
        fingerprints = [compute_fingerprint(role, table) for role, table in tables.items() if table is not None]
        if self.language.user_function_words is not None:
            word_list = "\n".join(sorted(self.language.user_function_words))
            fingerprints.append(
                compute_bytes_fingerprint("function words", "a list of function words", word_list.encode())
            )
        if sources.language_model is not None:
            model_files = list_model_files(resolve_model_directory(sources.language_model))
            fingerprints += [compute_fingerprint("language model", file) for file in model_files]
        return fingerprints + self.corpus_fingerprints


class StudyJob(Job[StudyRun]):
    """Stores the tables of a study. The constructor computes them, since the analysis can refuse the design."""

    run_class = StudyRun

    def __init__(self, study: ScoredStudy, device: str) -> None:
        self.study = study
        self.settings = settings = study.settings
        responses = study.responses
        self.tables = study.coded._asdict() | analyse_study(
            study.coded,
            responses.by,
            settings.score,
            responses.factors,
            covariates=settings.covariates,
            rater_top_mark=settings.rater_top_mark,
            missing_marks=settings.missing_marks,
        )
        self.tables["targets"] = build_stimuli_table(join_clitics(responses.targeted), responses.factors)
        if len(responses.unscored):
            self.tables["unscored"] = responses.unscored
        pools = [pool_trials("responses", study.coded)]
        self.fit_record: FitRecord | None = None
        if (model_trials := study.model_trials) is not None:
            matched_tests = select_matched_tests(model_trials.trials, study.coded.trials)
            pools.append(pool_trials("matched", model_trials, matched_tests))
            self.tables |= self._fit_models(model_trials.trials, device)
            self.fit_record = describe_fit(study.coded.trials, model_trials.trials, study.sources.language_model)
        self.tables |= concatenate_pools(pools)._asdict()
        self.inputs = study.compute_fingerprints()

    def execute(self, run: StudyRun) -> None:
        run.write_tables(self.tables)

    def finalize(self, run: StudyRun) -> None:
        responses, trials = self.study.responses, self.study.coded.trials
        run.finish(
            StudyManifest(
                device="CPU",
                missing=responses.count_unscored("missing"),
                excluded=responses.count_unscored("excluded"),
                factors=responses.factors,
                set_aside={column: int(trials[column].sum()) for column in REMOVAL_COUNT_COLUMNS},
                language=self.study.language_record,
                fit=self.fit_record,
            )
        )

    def write_report(self, run: StudyRun) -> None:
        REPORT.write(run)

    def _fit_models(self, model_trials: pd.DataFrame, device: str) -> dict[str, pd.DataFrame]:
        """Return the tables that compare the participants with the recall run's models and with the baselines."""
        study, targets = self.study, model_trials["target"].unique().tolist()
        log_probs = None
        if study.sources.language_model is not None:
            log_probs = score(study.sources.language_model, targets, by="word", device=device)["log_prob"]
        models = score_models(model_trials, study.responses.targeted, study.language, study.variants)
        baselines = compute_word_baselines(targets, study.ngrams, log_probs)
        return build_fit_tables(study.coded, models, baselines, study.settings.score)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Reading and scoring allocate many long-lived lists, which the cyclic collector would scan repeatedly."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
