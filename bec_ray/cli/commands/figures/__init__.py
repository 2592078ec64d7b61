"""Draw the figures of the two papers, from simulated data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bec_ray.cli.progress import progress_bar
from bec_ray.core.config import Config
from bec_ray.core.options import option
from bec_ray.core.staging import refuse_existing

if TYPE_CHECKING:
    from bec_ray.plots.style import Figure


@dataclass(frozen=True)
class Sampling(Config):
    shots: int = option(5000, "Shots behind each point or curve.", at_least=100, at_most=200_000)
    seed: int = option(0, "The same seed gives the same output.")


def write_figures(figures: Mapping[str, Callable[[], Figure]], out: Path, overwrite: bool) -> None:
    """Draw each figure into the file of its name. One that exists is refused before any work."""
    from bec_ray.plots.style import save_figure

    for name in figures:
        refuse_existing(out / name, overwrite)
    with progress_bar("Drawing") as progress:
        for done, (name, draw) in enumerate(figures.items()):
            progress(done, len(figures))
            save_figure(draw(), out / name, overwrite=overwrite)
    print(f"Wrote {', '.join(sorted(figures))} to {out}.")
