"""Just-in-time compilation with numba, with an on-disk cache wherever one can be written."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache


class _RecoveringCache(FunctionCache):  # type: ignore[misc]
    """Discards an index that an earlier version wrote, if it names an argument class that no longer exists.

    numba unpickles the index before it checks whether the source file has changed.
    """

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except AttributeError, ImportError:
            self.flush()
            return None


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator like `numba.njit(cache=True, **options)` that also works on a read-only file system."""

    def create_dispatcher(function: Callable[..., Any]) -> Any:
        dispatcher = njit(**options)(function)
        # If neither the package directory nor the user's cache directory is writable, each process compiles.
        with suppress(RuntimeError):
            dispatcher._cache = _RecoveringCache(function)
        return dispatcher

    return create_dispatcher
