"""A progress bar on standard error, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Status(NamedTuple):
    """The share of a job that is done, and one line on where it stands."""

    share: float
    text: str


@contextmanager
def progress_bar(wanted: bool) -> Iterator[Callable[[Status, float], None]]:
    """Yield a function that shows a status and the share of the time limit that is spent."""
    if not (wanted and sys.stderr and sys.stderr.isatty()):
        yield lambda status, time_share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=1.0)

        def report(status: Status, time_share: float) -> None:
            # Rich stops its clock on a full bar, and a run can outlast its own forecast.
            share = min(max(status.share, time_share), 0.99)
            bar.update(task, completed=share, description=status.text)

        yield report
