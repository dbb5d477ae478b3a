"""A submission to the BabyLM challenge of 2026. The challenge's tasks and tracks are in `evaluate.challenge`."""
