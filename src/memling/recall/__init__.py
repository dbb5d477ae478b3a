"""Sentence recall, after Freudenthal, Pine and Bannard (2022).

models/lstm.py is the paper's model. A run goes from job.py through grid.py, which distributes the models over
processes, to the training loop in trainer.py. retest.py evaluates a finished run on new stimuli, and backends/ has
faster trainers that compute the same.
"""
