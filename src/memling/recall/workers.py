"""Worker processes that exit with their parent process, even if it is killed by SIGKILL."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import psutil
from joblib import Parallel, delayed
from joblib.externals.loky import get_reusable_executor

POLL_SECONDS = 0.2
MALLOC_TUNABLES = "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"


def run_in_workers(function: Callable[..., None], calls: Sequence[tuple[object, ...]], worker_count: int) -> None:
    """Call `function` with each tuple of arguments in `calls`, in `worker_count` processes."""
    with _disable_malloc_caches():
        parallel = Parallel(worker_count, batch_size=1, initializer=_exit_with_parent, initargs=(os.getpid(),))
        parallel(delayed(function)(*arguments) for arguments in calls)
    # joblib would keep the workers, and their memory, for five minutes.
    get_reusable_executor(reuse=True).shutdown(kill_workers=True)


def _exit_with_parent(parent_id: int) -> None:
    def poll_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_id)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=poll_parent, daemon=True).start()


@contextmanager
def _disable_malloc_caches() -> Iterator[None]:
    """Start workers without glibc's caches of small blocks, which pin freed arrays and double a worker's memory."""
    if "GLIBC_TUNABLES" in os.environ:
        yield
        return
    os.environ["GLIBC_TUNABLES"] = MALLOC_TUNABLES
    try:
        yield
    finally:
        del os.environ["GLIBC_TUNABLES"]
