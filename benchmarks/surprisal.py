"""Words' surprisal: the general job, and the challenge's two measures, each against a plain loop over Transformers.

The loops are also the references against which the tests check memling. Those of the challenge follow its protocol as
its own code does: one forward pass at a time, with logits at every position.
"""

import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import typer
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

from benchmarks.timing import print_ratio
from memling.evaluate.acquisition.curves import compute_context_surprisals
from memling.lm.loading import load_pretrained
from memling.lm.settings import SurprisalSettings
from memling.lm.surprisal.next_word import build_next_word_queries
from memling.lm.surprisal.words import measure_words

CPU = torch.device("cpu")


class ReferenceModel:
    """A model and its tokenizer, as Transformers loads them."""

    def __init__(self, directory: Path, kind: str) -> None:
        self.kind = kind
        self.model = (
            (AutoModelForCausalLM if kind == "causal" else AutoModelForMaskedLM).from_pretrained(directory).eval()
        )
        self.tokenizer = AutoTokenizer.from_pretrained(directory)

    @torch.inference_mode()
    def compute_logits(self, ids: list[int]) -> torch.Tensor:
        return self.model(input_ids=torch.tensor([ids])).logits[0]

    def predict_next_token(self, ids: list[int]) -> torch.Tensor:
        """The log-probabilities of the token after the last, or else of the first masked one."""
        if self.kind == "causal":
            return self.compute_logits(ids)[-1].log_softmax(0)
        return self.compute_logits(ids)[ids.index(self.tokenizer.mask_token_id) - (self.kind == "mntp")].log_softmax(0)

    def encode_text(self, text: str) -> list[int]:
        return self.tokenizer(text, add_special_tokens=False)["input_ids"]

    def compute_reading_surprisal(self, context: str, word: str) -> float:
        masks, surprisal = "" if self.kind == "causal" else 3 * self.tokenizer.mask_token, 0.0
        for index, piece in enumerate(self.encode_text(word)):
            spelling = self.tokenizer.decode(piece)
            target = self.encode_text(spelling)[0] if index else piece
            surprisal -= self.predict_next_token(self.tokenizer(context + masks)["input_ids"])[target].item()
            context += spelling
        return surprisal

    def compute_acquisition_surprisal(self, context: str, word: str) -> float:
        context = context.strip() + " "
        encoding = self.tokenizer(context + word, return_offsets_mapping=True)
        ids = encoding["input_ids"]
        in_word = [index for index, (_, stop) in enumerate(encoding["offset_mapping"]) if stop > len(context)]
        if self.kind == "causal":
            log_probs = self.compute_logits(ids[:-1]).log_softmax(1)
            return -sum(log_probs[index - 1, ids[index]].item() for index in in_word if index)
        rows = {index: [*ids[:index], self.tokenizer.mask_token_id, *ids[index + 1 :]] for index in in_word}
        return -sum(self.predict_next_token(row)[ids[index]].item() for index, row in rows.items())

    def compute_word_surprisals(self, words: Sequence[str], window: int, min_context: int | None = None) -> list[float]:
        """For a tokenizer that marks a space with Ġ. A causal model reads each window once."""
        tokenizer = self.tokenizer
        prefix_ids = [tokenizer.bos_token_id]
        suffix_ids = [] if self.kind == "causal" else [*[tokenizer.mask_token_id] * 3, tokenizer.eos_token_id]
        capacity = window - len(prefix_ids) - len(suffix_ids)
        pieces = [self.encode_text(f" {word}" if index else word) for index, word in enumerate(words)]
        ids = [token for word_ids in pieces for token in word_ids]
        start, first, window_log_probs, surprisals = 0, 0, None, []
        for word_ids in pieces:
            stop = start + len(word_ids)
            if stop - first > capacity:
                first, window_log_probs = max(0, start - (min_context or capacity // 2)), None
            if self.kind == "causal":
                window_log_probs = (
                    self.compute_logits(prefix_ids + ids[first : first + capacity]).log_softmax(1)
                    if window_log_probs is None
                    else window_log_probs
                )
                log_probs = window_log_probs[start - first : stop - first + 1]
            else:
                rows = [prefix_ids + ids[first:end] + suffix_ids for end in range(start, stop + 1)]
                log_probs = torch.stack([self.predict_next_token(row) for row in rows])
            before, after = log_probs[[0, -1]].exp() @ self.is_boundary
            before = before if self.is_boundary[word_ids[0]] else 1 - before
            surprisals.append(-float(log_probs[range(len(word_ids)), word_ids].sum() + (after / before).log()))
            start = stop
        return surprisals

    @cached_property
    def is_boundary(self) -> torch.Tensor:
        is_boundary = torch.zeros(self.model.config.vocab_size)
        is_boundary[[index for token, index in self.tokenizer.get_vocab().items() if token.startswith("Ġ")]] = 1
        is_boundary[self.tokenizer.eos_token_id] = 1
        return is_boundary


def compare_rates(job: str, words: int, run_memling: Callable[[], Any], reference: Callable[[], Any]) -> None:
    rates, results = [], []
    for function in (run_memling, reference):
        start = time.perf_counter()
        results.append(np.asarray(function()))
        rates.append(words / (time.perf_counter() - start))
    print_ratio(
        f"{job} (differences up to {np.abs(results[0] - results[1]).max():.0e})", "words", *rates, "a plain loop"
    )


def main(model: str, reading_file: Path, sentences: int = 20) -> None:
    """Time each job on sentences of the challenge's reading file. Where a loop is slow, it gets the first few."""
    pretrained = load_pretrained(model)
    reference = ReferenceModel(pretrained.directory, pretrained.kind)
    table = pd.read_csv(reading_file, keep_default_na=False)
    all_texts = [sentence.split() for sentence in table["sentence"].unique()]
    table = table[table["sentence"].isin(table["sentence"].unique()[:sentences])]
    pairs = list(zip(table["item"], table["word"], strict=True))
    previous = [pair for pair in zip(table["prev_item"], table["prev_word"], strict=True) if pair[0]]
    compare_rates(
        "Reading measure",
        len(pairs),
        lambda: build_next_word_queries(pretrained, pairs + previous, "tokenizer", str).compute_surprisals(
            pretrained, CPU
        ),
        lambda: [reference.compute_reading_surprisal(*pair) for pair in pairs + previous],
    )
    # The challenge's contexts share no beginnings, so only each sentence's longest is taken.
    longest_contexts = table.sort_values("context_length").drop_duplicates("sentence", keep="last")
    contexts = longest_contexts[["item", "word"]].rename(columns={"item": "context"})
    compare_rates(
        "Age of acquisition",
        len(contexts),
        lambda: compute_context_surprisals(pretrained, contexts, CPU),
        lambda: [reference.compute_acquisition_surprisal(*pair) for pair in contexts.itertuples(index=False)],
    )
    window = min(pretrained.max_tokens, 2048)
    if pretrained.kind == "causal":
        jobs = {"All sentences": all_texts, "One long text": [[word for text in all_texts for word in text]]}
    else:
        jobs = {"Sentences": all_texts[:sentences]}
    for job, texts in jobs.items():
        compare_rates(
            job,
            sum(map(len, texts)),
            lambda texts=texts: measure_words(pretrained, texts, SurprisalSettings(), CPU, str)["surprisal"],
            lambda texts=texts: [value for text in texts for value in reference.compute_word_surprisals(text, window)],
        )


if __name__ == "__main__":
    typer.run(main)
