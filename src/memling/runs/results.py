"""The attribute `run` of a result that is a DataFrame or a named tuple."""

from functools import cache
from typing import Any

import pandas as pd

from memling.runs.run import Run


def attach_run[Result: pd.DataFrame | tuple[Any, ...]](result: Result, run: Run | None) -> Result:
    """Return `result` with the attribute `run`, which is None for a job without an output directory.

    The attribute is neither a column nor a field, so it does not affect saving or unpacking. A DataFrame that is
    derived from the result, even by `copy`, does not have it.
    """
    if isinstance(result, tuple):
        result = _create_subclass(type(result))(*result)
    # Bypass `DataFrame.__setattr__`, which would assign to a column named "run".
    object.__setattr__(result, "run", run)
    return result


@cache
def _create_subclass(tuple_class: Any) -> Any:
    """Return a subclass of a named tuple whose instances accept attributes, and can be copied and pickled."""

    def reduce_to_arguments(result: Any) -> tuple[Any, ...]:
        return attach_run, (tuple_class(*result), result.run)

    return type(tuple_class.__name__, (tuple_class,), {"run": None, "__reduce__": reduce_to_arguments})
