"""The memory lexicon of CogMemLM: how it is learned, and how it shapes text.

Start with memories/cogmemlm.py (the paper's rule). Then read memory.py (the interface), learning.py (the stages) and
shaping.py (the coarse and fine views). backends/ has the compiled equivalents, which `backend="plain"` bypasses, and
evaluation/ has the tests of a learner.
"""
