"""What a command shows as it works: notes, complaints, and on a terminal a progress bar."""

import re
import sys
from collections.abc import Iterable

from bec_ray.core.errors import reworded
from bec_ray.core.progress import progress_bar as progress_bar

FLAGS: dict[str, str] = {}  # of the running command, by their keywords


def say(lines: Iterable[str]) -> None:
    """A note names an option as `keyword`. Without backticks it may be a table's column."""
    for line in lines:
        print(re.sub(r"`(\w+)`", lambda name: FLAGS.get(name[1], name[0]), line), flush=True)


def complain(lines: Iterable[str]) -> None:
    for line in lines:
        print(f"bec-ray: {reworded(line, FLAGS)}", file=sys.stderr)
