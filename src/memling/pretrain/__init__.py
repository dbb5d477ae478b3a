"""Pre-training as in CogMemLM. Start with job.py, then data/preparation.py for the data and trainer.py for the loop."""
