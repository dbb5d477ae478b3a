"""Small tasks, models and stored results that several of these tests use."""

import json
import shutil

import numpy as np
import pandas as pd
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import BertConfig, BertForMaskedLM, PreTrainedTokenizerFast

from memling.corpus import synthetic
from memling.evaluate.manifest import EvaluationRun
from memling.evaluate.results import TaskResult
from memling.evaluate.settings import EvaluateSettings
from memling.evaluate.tasks import Task
from memling.evaluate.tasks.pairs import MinimalPairs
from memling.runs.job import Job, run_job

PAIRS = synthetic.generate_pairs("subject_verb", 40, [], 0)


def format_json_lines(pairs, **fields):
    return "".join(json.dumps({"sentence_good": good, "sentence_bad": bad, **fields}) + "\n" for good, bad in pairs)


def copy_model_with_edits(directory, destination, **edits):
    """A copy of a model's directory, with keys changed in the JSON files that the keywords name."""
    shutil.copytree(directory, destination)
    for name, changes in edits.items():
        file = destination / f"{name}.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))
    return destination


def save_word_level_model(directory, words):
    """A random BERT whose tokenizer knows only these words."""
    specials = {"pad": "[PAD]", "unk": "[UNK]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]"}
    vocabulary = {token: index for index, token in enumerate([*specials.values(), *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    roles = {f"{role}_token": token for role, token in specials.items()}
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **roles).save_pretrained(directory)
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1, "intermediate_size": 8}
    BertForMaskedLM(BertConfig(vocab_size=len(vocabulary), **sizes)).save_pretrained(directory)
    return directory


def build_pair_items(correct, name="", **columns):
    texts = [f"{name} {row}" for row in range(len(correct))]
    items = {"row": np.arange(len(correct)), "sentence_good": texts, "sentence_bad": "bad"}
    return pd.DataFrame(items | {"correct": np.array(correct, float), "scored": True, "unknown_tokens": 0} | columns)


class StoredResultsJob(Job):
    """Saves the outcomes of `tasks` without a model, and leaves the run unfinished."""

    run_class, settings, inputs = EvaluationRun, EvaluateSettings(), ()

    def __init__(self, tasks, digest):
        self.tasks, self.digest = tasks, digest

    def execute(self, run):
        task_format = MinimalPairs()
        task_format.name = "pairs"
        for key, outcomes in self.tasks.items():
            items = outcomes if isinstance(outcomes, pd.DataFrame) else build_pair_items(outcomes, key)
            Task(*key.split("/"), task_format, (), "accuracy", 50.0).save_result(run, [self.digest], items)

    def finalize(self, run):
        pass

    def write_report(self, run):
        raise NotImplementedError


def write_evaluation_run(directory, tasks, digest="1"):
    """Write an evaluation whose tasks have these outcomes, each a table of items or a list of credits."""
    return run_job(StoredResultsJob(tasks, digest), directory, with_report=False).path


def build_result(key, items, task_format="pairs", metric="accuracy"):
    return TaskResult(*key.split("/"), task_format, metric, 50.0, ["1"], [], "items", items)
