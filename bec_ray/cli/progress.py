"""What a command shows as it works: notes, complaints, and on a terminal a progress bar."""

import sys
from collections.abc import Iterable

from bec_ray.core.errors import reworded
from bec_ray.core.progress import progress_bar as progress_bar

FLAGS: dict[str, str] = {}  # of the running command, by their keywords


def say(lines: Iterable[str]) -> None:
    for line in lines:
        print(line, flush=True)


def complain(lines: Iterable[str]) -> None:
    for line in lines:
        print(f"bec-ray: {reworded(line, FLAGS)}", file=sys.stderr)
