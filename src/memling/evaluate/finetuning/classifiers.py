"""The classifiers that fine-tuning trains.

That of BabyLM 2023 has the head that Transformers gives the model. That of 2026 has the challenge's head, on the last
hidden state of an example's last token. The challenge pads each batch on the left, and here the same function is
computed without most of that padding.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, Literal

import numpy as np
import torch
from tokenizers import Encoding
from torch import Tensor, nn

from memling.corpus.lines import expand_ranges
from memling.errors import InputError
from memling.lm.loading import Pretrained
from memling.lm.models.base import INITIALIZER_RANGE, Encoder, Transformer
from memling.lm.models.layers import apply_dropout
from memling.lm.models.modernbert import ModernBert
from memling.pretrain.data.packing import pack_best_fit
lazy from memling.lm.transformers_model import load_model


class Classifier(nn.Module):
    """Maps a micro-batch, sorted by descending length, to logits. `batch_length` is the whole batch's padded length."""

    cpu_micro_batch_tokens = 2048


def encode_packed(encoder: Encoder, examples: Sequence[Encoding], token: Literal["first", "last"]) -> Tensor:
    """Return the last hidden state of one token of each example. The last layer computes only those tokens."""
    lengths = np.array([len(example) for example in examples])
    row_length = lengths[0]
    starts, rows = pack_best_fit(lengths, np.arange(len(lengths)), row_length)
    slots = expand_ranges(starts, lengths)
    ids = np.full(rows * row_length, encoder.config.pad_id)
    ids[slots] = [token_id for example in examples for token_id in example.ids]
    positions = np.zeros(rows * row_length, np.int64)
    positions[slots] = expand_ranges(np.zeros_like(lengths), lengths)
    selected = starts if token == "first" else starts + lengths - 1
    arrays = [ids.reshape(rows, -1), selected, positions.reshape(rows, -1)]
    return encoder(*(torch.from_numpy(array).to(encoder.device) for array in arrays))


def create_classifier(pretrained: Pretrained, class_count: int) -> Classifier:
    """Return the classifier of 2023. Its head is initialised from PyTorch's global generator."""
    if isinstance(pretrained.model, Encoder):
        return PackedClassifier(deepcopy(pretrained.model).cpu(), class_count).requires_grad_()
    auto_class = "AutoModelForSequenceClassification"
    model = load_model(
        auto_class, pretrained.directory, pretrained.trust_remote_code, new_head=True, num_labels=class_count
    )
    if pretrained.kind == "causal" and model.config.model_type == "roberta":
        raise InputError(
            f"The model in {pretrained.directory} cannot be fine-tuned. RoBERTa classifies a text from its first "
            "token, which in a causal model sees none of the text. Leave the fine-tuning tasks out with --suites."
        )
    return PaddedClassifier(model)


class PackedClassifier(Classifier):
    """For memling's encoders. The examples are packed into rows."""

    def __init__(self, encoder: Encoder, class_count: int) -> None:
        super().__init__()
        self.encoder = encoder
        width = encoder.config.width
        # ModernBERT keeps its pre-trained head, where RoBERTa gets a new one.
        self.dense = None if isinstance(encoder, ModernBert) else nn.Linear(width, width)
        self.output = nn.Linear(width, class_count)
        for layer in filter(None, (self.dense, self.output)):
            nn.init.normal_(layer.weight, std=INITIALIZER_RANGE)
            nn.init.zeros_(layer.bias)

    def forward(self, examples: Sequence[Encoding], batch_length: int) -> Tensor:
        states = encode_packed(self.encoder, examples, "first")
        if self.dense is None:
            return self.output(self.encoder.apply_head_transform(states))
        rate = self.encoder.config.dropout if self.training else 0.0
        hidden = self.dense(apply_dropout(states, rate)).tanh()
        return self.output(apply_dropout(hidden, rate))


class PaddedClassifier(Classifier):
    """For a Transformers model. The examples are padded to the longest of their micro-batch."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        if model.config.pad_token_id is None:
            model.config.pad_token_id = model.config.eos_token_id

    def forward(self, examples: Sequence[Encoding], batch_length: int) -> Tensor:
        def pad_rows(rows: list[list[int]], pad_value: int) -> Tensor:
            return torch.tensor(
                [row + [pad_value] * (len(rows[0]) - len(row)) for row in rows], device=self.model.device
            )

        inputs = {
            "input_ids": pad_rows([example.ids for example in examples], self.model.config.pad_token_id),
            "attention_mask": pad_rows([example.attention_mask for example in examples], 0),
        }
        if getattr(self.model.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = pad_rows([example.type_ids for example in examples], 0)
        return self.model(**inputs).logits


HEAD_DROPOUT = 0.1
PaddingEffect = Literal["none", "later_positions", "other"]


def create_last_token_classifier(pretrained: Pretrained, class_count: int) -> Classifier:
    """Return the classifier of 2026. Its head is initialised from PyTorch's global generator."""
    head = nn.Sequential(
        nn.LayerNorm(pretrained.width, elementwise_affine=False),
        nn.Linear(pretrained.width, pretrained.width),
        nn.GELU(),
        nn.LayerNorm(pretrained.width, elementwise_affine=False),
        nn.Dropout(HEAD_DROPOUT),
        nn.Linear(pretrained.width, class_count),
    )
    if isinstance(pretrained.model, Encoder):
        return PackedLastTokenClassifier(deepcopy(pretrained.model).cpu(), head).requires_grad_()
    return LeftPaddedClassifier(
        load_model("AutoModel", pretrained.directory, pretrained.trust_remote_code, new_head=True), head
    )


def has_rotary_positions(pretrained: Pretrained) -> bool:
    """Whether the model accepts longer inputs than it was pre-trained on, as the challenge then gives it."""
    if isinstance(pretrained.model, Transformer):
        return not hasattr(pretrained.model, "position_embeddings")
    return any(key.endswith(("rope_theta", "rope_parameters")) for key in pretrained.model.model.config.to_dict())


class LastTokenClassifier(Classifier):
    # Smaller groups are closer in length, and so have less padding.
    cpu_micro_batch_tokens = 512


class PackedLastTokenClassifier(LastTokenClassifier):
    """For memling's models. Padding would change none of their states, so the examples are packed into rows."""

    def __init__(self, encoder: Encoder, head: nn.Module) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, examples: Sequence[Encoding], batch_length: int) -> Tensor:
        return self.head(encode_packed(self.encoder, examples, "last"))


class LeftPaddedClassifier(LastTokenClassifier):
    """For a Transformers model. A micro-batch is padded only to its own longest example, if the result is the same."""

    def __init__(self, model: Any, head: nn.Module) -> None:
        super().__init__()
        self.model, self.head = model.eval(), head
        model.config.use_cache = False
        self.pad_id = getattr(model.config, "pad_token_id", None) or 0
        self.padding_effect = self._find_padding_effect()
        for module in model.modules():
            for name, child in module.named_children():
                if type(child) is nn.Dropout:
                    setattr(module, name, FastDropout(child.p).eval())

    def forward(self, examples: Sequence[Encoding], batch_length: int) -> Tensor:
        return self.head(
            self._compute_last_states([example.ids for example in examples], batch_length, self.padding_effect)
        )

    def _compute_last_states(self, rows: list[list[int]], batch_length: int, effect: PaddingEffect) -> Tensor:
        """Return the last tokens' states as in a batch padded to `batch_length`, assuming that padding has `effect`."""
        length = batch_length if effect == "other" else max(map(len, rows))
        inputs = {
            "input_ids": torch.tensor([[self.pad_id] * (length - len(row)) + row for row in rows]),
            "attention_mask": torch.tensor([[0] * (length - len(row)) + [1] * len(row) for row in rows]),
        }
        if effect == "later_positions":
            inputs["position_ids"] = torch.arange(batch_length - length, batch_length)[None]
        return self.model(**{name: tensor.to(self.model.device) for name, tensor in inputs.items()})[0][:, -1]

    @torch.no_grad()
    def _find_padding_effect(self) -> PaddingEffect:
        """Left padding has no effect on RoBERTa and rotary models, and shifts the positions of GPT-2 and BERT."""
        rows, batch_length = [[5, 6, 7, 8]], 7
        padded = self._compute_last_states(rows, batch_length, "other")
        cheaper_effects: tuple[PaddingEffect, ...] = ("none", "later_positions")
        for effect in cheaper_effects:
            try:
                if torch.allclose(self._compute_last_states(rows, batch_length, effect), padded, rtol=1e-4, atol=1e-5):
                    return effect
            except TypeError:  # The model takes no position ids.
                break
        return "other"


class FastDropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return apply_dropout(input, self.p if self.training else 0.0)
