"""Memory-limited models of language learning.

The public names load on first use, so that `import memling` is instant and the lexicon needs no PyTorch.
"""

lazy from memling.ablation.job import ablate
lazy from memling.babylm.job import submit
lazy from memling.corpus.datasets import DATASETS
lazy from memling.corpus.downloads import fetch
lazy from memling.corpus.job import corpus_stats, corpus_table, count_phrases, export_corpus
lazy from memling.errors import InputError
lazy from memling.evaluate.job import evaluate_model
lazy from memling.lexicon.evaluation.job import choose_words, generate_language, score_production, score_segmentation
lazy from memling.lexicon.job import learn_lexicon, shape_corpus, trace_lexicon
lazy from memling.lexicon.lexicon import Lexicon
lazy from memling.lm.scoring.job import score
lazy from memling.lm.surprisal.job import word_surprisals
lazy from memling.pretrain.estimate import estimate_pretraining
lazy from memling.pretrain.job import pretrain_model
lazy from memling.recall.analysis.matching import pool_errors
lazy from memling.recall.analysis.prediction import predict_errors
lazy from memling.recall.job import estimate_recall, run_recall
lazy from memling.recall.retest import recall_test
lazy from memling.recall.saved_models import recall_model, recall_say
lazy from memling.responses.job import code_responses
lazy from memling.runs.progress import show_progress
lazy from memling.runs.run import Run
lazy from memling.stimuli.job import audit_stimuli, design_stimuli
lazy from memling.workflows.compare.job import compare
lazy from memling.workflows.demo.job import demo
lazy from memling.workflows.report import write_report

__all__ = [
    "DATASETS",
    "InputError",
    "Lexicon",
    "Run",
    "ablate",
    "audit_stimuli",
    "choose_words",
    "code_responses",
    "compare",
    "corpus_stats",
    "corpus_table",
    "count_phrases",
    "demo",
    "design_stimuli",
    "estimate_pretraining",
    "estimate_recall",
    "evaluate_model",
    "export_corpus",
    "fetch",
    "generate_language",
    "learn_lexicon",
    "pool_errors",
    "predict_errors",
    "pretrain_model",
    "recall_model",
    "recall_say",
    "recall_test",
    "run_recall",
    "score",
    "score_production",
    "score_segmentation",
    "shape_corpus",
    "show_progress",
    "submit",
    "trace_lexicon",
    "word_surprisals",
    "write_report",
]
