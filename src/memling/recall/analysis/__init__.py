"""From the models' responses to the paper's tables and figures. Nothing here needs PyTorch."""
