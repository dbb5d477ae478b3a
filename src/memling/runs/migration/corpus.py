"""Older formats in the settings of reading a corpus."""

from memling.runs.migration.step import MigrationStep

_READING_STEP = MigrationStep(
    kinds=("lexicon", "segmentation", "pretrain", "ablate", "evaluate", "recall", "responses"),
    settings={"speaker_tags": "majority", "copies": "read", "child": None, "child_from": "header"},
    unrecorded={"encoding": "utf-8", "age_unit": None},
)
_NAMESAKES_STEP = MigrationStep(
    kinds=("lexicon", "segmentation", "choice", "production", "pretrain", "ablate", "recall", "responses"),
    from_format=3,
    settings={"namesakes": "same", "text_column": None},
)
# A submission reads no corpus and passes the default to the runs inside it, so these accept any `namesakes`.
_EVALUATION_STEP = MigrationStep(
    kinds=("evaluate", "checkpoints", "submit"),
    from_format=3,
    settings={"text_column": None},
    unrecorded={"namesakes": "same"},
)
STEPS = (_READING_STEP, _NAMESAKES_STEP, _EVALUATION_STEP)
