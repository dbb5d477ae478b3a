"""The formats of tasks. A new format is one module here, and one line in `FORMATS`."""

from memling.evaluate.tasks.acquisition import AgeOfAcquisition
from memling.evaluate.tasks.base import Candidate, Task, TaskFormat
from memling.evaluate.tasks.blimp import Blimp, Blimp2023, Pairs2026
from memling.evaluate.tasks.clams import Clams
from memling.evaluate.tasks.classification import Classification, Glue2026
from memling.evaluate.tasks.comps import Comps
from memling.evaluate.tasks.continuations import Continuations
from memling.evaluate.tasks.entity_tracking import EntityTracking
from memling.evaluate.tasks.ewok import Ewok
from memling.evaluate.tasks.global_piqa import GlobalPiqa
from memling.evaluate.tasks.pairs import PAIR, MinimalPairs
from memling.evaluate.tasks.ranking import Ranking
from memling.evaluate.tasks.reading import ReadingTimes
from memling.evaluate.tasks.zorro import Zorro

__all__ = ["FORMATS", "PAIR", "Candidate", "Ranking", "Task", "TaskFormat"]

FORMATS: dict[str, type[TaskFormat]] = {
    "glue_2026": Glue2026,
    "reading": ReadingTimes,
    "classification": Classification,
    "zorro": Zorro,
    "clams": Clams,
    "blimp_2023": Blimp2023,
    "blimp": Blimp,
    "pairs_2026": Pairs2026,
    "pairs": MinimalPairs,
    "ewok": Ewok,
    "entity_tracking": EntityTracking,
    "comps": Comps,
    "global_piqa": GlobalPiqa,
    "continuations": Continuations,
    "acquisition": AgeOfAcquisition,
}
"""A file belongs to the first format that recognises it."""
