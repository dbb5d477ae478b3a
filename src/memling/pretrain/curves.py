"""Averaging the steps of the table `training` into the points of a learning curve."""

import pandas as pd

POINTS_PER_STAGE = 60


def assign_curve_points(steps: pd.DataFrame) -> pd.Series[int]:
    """Return for each step the index of the point of its stage's curve into which it is averaged."""
    stages = steps.groupby("stage")["step"]
    return (stages.cumcount() * POINTS_PER_STAGE // stages.transform("size")).rename("point")
