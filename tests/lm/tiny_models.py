"""Tiny random models with a word-level tokenizer, and their scores by their own forward pass."""

import json

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import memling
from memling.lm.model_files import save_pretrained
from memling.lm.models.base import TransformerConfig
from memling.lm.models.families import FAMILIES
from memling.lm.tokenizer_files import SPECIAL_TOKENS, save_tokenizer
from tests.lm.reference import compute_log_likelihood

WORDS = "the a dog cat dogs cats runs run sees big and".split()
VOCABULARY = {token: index for index, token in enumerate([*SPECIAL_TOKENS, *WORDS])}
SENTENCES = ["the dog runs", "the dog sees a big cat", "the dogs run and run", "a cat", "the cat sees the dog"]
SIZES = {"vocab_size": len(VOCABULARY), "hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
SIZES |= {"num_key_value_heads": 2, "intermediate_size": 16, "max_position_embeddings": 128, "initializer_range": 0.3}
SIZES |= {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}


def build_tokenizer(template="<s> $A"):
    tokenizer = Tokenizer(models.WordLevel(VOCABULARY, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=[("<s>", 0), ("</s>", 2)])
    return tokenizer


def build_model(model_type="llama", **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **SIZES | options)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def save_model(model, directory, **save_options):
    model.save_pretrained(directory, **save_options)
    save_tokenizer(directory, build_tokenizer(), 128)
    return directory


def save_native_model(directory, architecture):
    sizes = TransformerConfig(len(VOCABULARY), layers=2, width=16, heads=2, inner_width=16, max_tokens=32)
    model = FAMILIES[architecture].model_class(sizes)
    torch.manual_seed(0)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    kind = "causal" if architecture == "llama" else "masked"
    save_pretrained(directory, model, build_tokenizer("<s> $A </s>"), kind)
    return kind


def update_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def encode_sentence(sentence, start_id=0):
    return [start_id, *(VOCABULARY[word] for word in sentence.split())]


def assert_parity(directory, model, sentences=SENTENCES, **settings):
    expected = [compute_log_likelihood(model, encode_sentence(sentence)) for sentence in sentences]
    assert memling.score(directory, sentences, **settings)["log_prob"].tolist() == pytest.approx(expected, abs=1e-3)
