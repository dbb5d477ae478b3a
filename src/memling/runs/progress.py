"""Progress on standard error, with the time remaining. It is silent outside `show_progress`."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import cache

lazy from rich import progress as rich_progress
lazy from rich.console import Console

log = logging.getLogger("memling")
"""Python shows only warnings by default. So `info` is for progress, and how input was read is a `warning`."""

Advance = Callable[[float], None]
FIRST_LOG_SECONDS, LOG_EVERY_SECONDS = 3, 30
WARM_UP_SHARE = 0.05
"""A first step below this share of the work is not timed, since it may include compiling and loading."""

_is_shown = ContextVar("is_shown", default=False)


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if _is_shown.get():
            _get_console().print(record.getMessage())


@cache
def _get_console() -> Console:
    """Return the console that bars and log messages share. It looks up `sys.stderr` at each write."""
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def show_progress() -> Iterator[None]:
    """Show progress bars and notices for the jobs that run inside the block."""
    token = _is_shown.set(True)
    handler, level = _ConsoleHandler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        _is_shown.reset(token)


@contextmanager
def track_progress(task: str, total: float, done: float = 0) -> Iterator[Advance]:
    """Yield a function that takes each amount of work as it is finished."""
    if not _is_shown.get():
        yield lambda amount: None
        return
    console = _get_console()
    if console.is_terminal or console.is_jupyter:
        columns = (
            rich_progress.TextColumn("{task.description}", markup=False),
            rich_progress.BarColumn(),
            rich_progress.TaskProgressColumn(),
            rich_progress.TimeRemainingColumn(elapsed_when_finished=True),
        )
        with rich_progress.Progress(*columns, console=console, redirect_stdout=False, speed_estimate_period=300) as bar:
            task_id = bar.add_task(task, total=total, completed=int(done))
            yield lambda amount: bar.advance(task_id, amount)
    else:
        yield _create_progress_logger(console, task, total, done)


def _create_progress_logger(console: Console, task: str, total: float, initial: float) -> Advance:
    """Return a function that prints a line periodically, for a log file in which a bar cannot be redrawn."""
    start = time.monotonic()
    last_logged = start - LOG_EVERY_SECONDS + FIRST_LOG_SECONDS
    done, is_first = initial, True

    def advance(amount: float) -> None:
        nonlocal done, last_logged, start, initial, is_first
        done += amount
        if is_first and amount < WARM_UP_SHARE * total:
            start, initial = time.monotonic(), done
            last_logged = start - LOG_EVERY_SECONDS + FIRST_LOG_SECONDS
        is_first = False
        if (now := time.monotonic()) - last_logged >= LOG_EVERY_SECONDS and done > initial:
            last_logged = now
            remaining = timedelta(seconds=round((now - start) * (total - done) / (done - initial)))
            console.print(f"{task}: {done / total:.0%}, {remaining} left")

    return advance


def advance_by_share(advance: Advance, size: float, share: float) -> None:
    """Report that `share` of a subtask of this `size` is finished."""
    advance(share * size)
