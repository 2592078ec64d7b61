from pathlib import Path
from typing import Annotated

from typer import Option

from bec_ray.cli import options
from bec_ray.core.errors import check_integer


def sine_gordon(
    out: Annotated[Path, Option(help="The folder for the figures.")],
    shots: Annotated[int, Option(help="Simulated shots behind each point or curve.")] = 20_000,
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Figs. 5, 6 and 7 and the theory band of Fig. 4a, of the paper on coupled 1D gases."""
    from bec_ray.cli.progress import progress_bar
    from bec_ray.core.staging import refuse_existing
    from bec_ray.plots.sine_gordon import FIGURES
    from bec_ray.plots.style import save_figure

    check_integer("shots", shots, at_least=100, at_most=200_000)
    for name in FIGURES:
        refuse_existing(out / name, overwrite)
    with progress_bar("Drawing") as progress:
        for done, (name, (compute, plot)) in enumerate(FIGURES.items()):
            progress(done, len(FIGURES))
            save_figure(plot(compute(shots, seed or 0)), out / name, overwrite=overwrite)
    print(f"Wrote {', '.join(FIGURES)} to {out}.")
