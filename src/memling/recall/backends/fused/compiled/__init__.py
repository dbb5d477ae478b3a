"""A step of RMSprop for one LSTM on one CPU core, as loops that numba compiles.

On a CPU, PyTorch spends most of a step in starting small operations, and in passing over the logits many times.
Start with trainer.py, which has the step as a whole.
"""
