"""A Llama whose logits are scaled, with the tensors and the `model_type` of a plain one."""

from transformers import LlamaForCausalLM


class ScaledLlama(LlamaForCausalLM):
    def forward(self, *args, **kwargs):
        outputs = super().forward(*args, **kwargs)
        outputs.logits = 3 * outputs.logits
        return outputs
