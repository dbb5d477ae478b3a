"""A causal model written for Transformers 4. `config.traits` selects what version 5 cannot load."""

import json

import torch
from torch import nn
from transformers import PretrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput, CausalLMOutput


class LegacyConfig(PretrainedConfig):
    model_type = "legacy"

    def __init__(self, vocab_size=16, traits=(), **kwargs):
        super().__init__(**kwargs)
        self.vocab_size = vocab_size
        self.traits = list(traits)
        self.max_sequence_length = 64

    def to_json_string(self, use_diff=True):
        return json.dumps(vars(self))


class LegacyModel(PreTrainedModel):
    config_class = LegacyConfig
    base_model_prefix = "body"

    def __init__(self, config):
        super().__init__(config)
        self.embedding = nn.Embedding(config.vocab_size, 8)
        self.mixer = nn.Linear(8, 8)
        decay = torch.linspace(1, 0.1, config.max_sequence_length)
        if "tensor_attribute" in config.traits:
            self.decay = decay
        else:
            self.register_buffer("decay", decay, persistent="non_persistent_buffer" not in config.traits)
        if "no_post_init" not in config.traits:
            self.post_init()

    def _init_weights(self, module):
        pass

    def forward(self, input_ids, attention_mask=None):
        states = self.embedding(input_ids) * self.decay[: input_ids.shape[1], None]
        if "dropout" in self.config.traits:
            states = nn.functional.dropout(states, 0.5)
        return BaseModelOutput(last_hidden_state=self.mixer(states.cumsum(1)).tanh())


class LegacyForCausalLM(PreTrainedModel):
    config_class = LegacyConfig
    base_model_prefix = "body"
    _tied_weights_keys = ["lm_head.weight"]

    def __init__(self, config):
        super().__init__(config)
        self.body = LegacyModel(config)
        self.lm_head = nn.Linear(8, config.vocab_size, bias=False)
        if "no_post_init" not in config.traits:
            self.post_init()

    def _init_weights(self, module):
        pass

    def get_input_embeddings(self):
        return self.body.embedding

    def get_output_embeddings(self):
        return self.lm_head

    def forward(self, input_ids, attention_mask=None):
        return CausalLMOutput(logits=self.lm_head(self.body(input_ids).last_hidden_state))
