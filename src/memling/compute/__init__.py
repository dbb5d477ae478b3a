"""Devices, distributed processes, matrix products, compilation and checkpoints."""
