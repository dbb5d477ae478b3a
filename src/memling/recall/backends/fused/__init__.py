"""The fast back end for the paper's LSTM. Read `PlainTrainer` and `LSTMModel` first.

It computes what they do, up to rounding: the output layer's products may be in bf16, and a GPU's others are in TF32.
It trains many models in one set of tensors (ensemble.py), on batches without padding (layout.py), with the gradients
written out (lstm.py, optimiser.py). On a GPU, two parts of a step are Triton kernels (kernels/). On a CPU, the whole
of a step of RMSprop is compiled (compiled/), unless `precision` is "fp32".
"""
