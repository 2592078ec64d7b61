from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bec_ray.cli import options
from bec_ray.cli.commands.figures import Sampling, write_figures
from bec_ray.cli.flags import Given

_SHOTS = 20_000


def sine_gordon(
    out: Annotated[Path, Option(help="The folder for the figures.")],
    given: Annotated[Given, Sampling.options() | Sampling.options("shots", default=_SHOTS)],
    overwrite: options.Overwrite = False,
) -> None:
    """Figs. 5, 6 and 7 and the theory band of Fig. 4a, of the paper on coupled 1D gases."""
    from bec_ray.plots.sine_gordon import FIGURES

    def draw(name: str) -> Any:
        compute, plot = FIGURES[name]
        return plot(compute(asked.shots, asked.seed))

    asked = Sampling(given.pop("shots", _SHOTS), **given)
    write_figures({name: partial(draw, name) for name in FIGURES}, out, overwrite)
