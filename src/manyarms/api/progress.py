"""A progress bar for simulations."""

import contextlib
from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from manyarms.core.policy import Algorithm
from manyarms.simulation.runner import Watcher


class _Silence:
    def compiling(self, algorithm: Algorithm) -> None:
        pass

    def progress(self, steps_done: int, steps: int) -> None:
        pass


class _Bar:
    def __init__(self, bar: Progress, title: str) -> None:
        self._bar, self._title = bar, title
        self._task = bar.add_task(title, total=None)
        self._announced: set[str] = set()

    def compiling(self, algorithm: Algorithm) -> None:
        if algorithm.id not in self._announced:
            self._announced.add(algorithm.id)
            self._bar.console.print(f"Compiling {algorithm.id} (first use only)", style="dim", markup=False)

    def progress(self, steps_done: int, steps: int) -> None:
        self._bar.update(self._task, completed=steps_done, total=steps)


@contextlib.contextmanager
def watching(title: str, shown: bool) -> Iterator[Watcher]:
    """Show a bar on standard error while the block runs, if that is a terminal."""
    if not shown:
        yield _Silence()
        return
    console = Console(stderr=True, highlight=False)
    columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        yield _Bar(bar, title)
