from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bec_ray.cli import options
from bec_ray.cli.commands.figures import check_shots, write_figures


def sine_gordon(
    out: Annotated[Path, Option(help="The folder for the figures.")],
    shots: Annotated[int, Option(help="Simulated shots behind each point or curve.")] = 20_000,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Figs. 5, 6 and 7 and the theory band of Fig. 4a, of the paper on coupled 1D gases."""
    from bec_ray.plots.sine_gordon import FIGURES

    def draw(name: str) -> Any:
        compute, plot = FIGURES[name]
        return plot(compute(shots, seed))

    check_shots(shots)
    write_figures({name: partial(draw, name) for name in FIGURES}, out, overwrite)
