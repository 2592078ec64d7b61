"""What a command shows as it works: notes, complaints, and on a terminal a progress bar."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of (done, total) that moves the bar."""
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    with Progress(
        *Progress.get_default_columns(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        disable=not sys.stderr.isatty(),
        transient=True,
    ) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def say(lines: Iterable[str]) -> None:
    for line in lines:
        print(line, flush=True)


def complain(lines: Iterable[str]) -> None:
    for line in lines:
        print(f"bec-ray: {line}", file=sys.stderr)
