from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bec_ray.cli import options
from bec_ray.cli.commands.figures import write_figures


def phase(
    dataset: Annotated[Path, Argument(help="A simulated dataset, for the image of Figs. 1 and 4.")],
    out: Annotated[Path, Option(help="The folder for the figures.")],
    scores: Annotated[
        list[Path] | None,
        Option(help="Output of `bec-ray evaluate`, for Figs. 2 and 5; repeat for each method."),
    ] = None,
    model: Annotated[Path | None, Option(help="Weights for Figs. 1 and 4.")] = None,
    energy: Annotated[float, Option(help="The first image of this energy is shown.")] = 23,
    overwrite: options.Overwrite = False,
) -> None:
    """Figs. 1, 2, 4 and 5 of the paper on phase reconstruction.

    Scores with a background go into Fig. 2, and those without into Fig. 5.
    """
    from bec_ray.plots.networks import paper_figures

    write_figures(paper_figures(dataset, scores or [], model, energy), out, overwrite)
