"""The regressions of reading times on surprisal, as the BabyLM challenge scores them."""
