from pathlib import Path
from typing import Annotated

from typer import Option

from bec_ray.cli import options, phases
from bec_ray.cli.commands.figures import Sampling, write_figures
from bec_ray.cli.flags import Given
from bec_ray.core.errors import InputError


def latent(
    out: Annotated[Path, Option(help="The folder for the figures.")],
    model: phases.Vae,
    given: Annotated[Given, Sampling.options()],
    restarts: Annotated[
        Path | None, Option(help="A folder from `tune vae`, for Fig. 2a.  [default: the model]")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Figs. 2, 3 and 4 of the paper on coupled 1D gases: the VAE, solitons and a quench."""
    from bec_ray.inference import vae_paper as paper
    from bec_ray.latent.model import load_model
    from bec_ray.latent.restarts import read_sigmas
    from bec_ray.plots import latent as plots

    vae, asked = load_model(**model), Sampling(**given)
    if vae.config.group_size > 1:
        raise InputError("These figures are of single shots. Give a model that is not grouped.")
    sigmas, start = read_sigmas(restarts) if restarts else None, (vae, asked.shots, asked.seed)
    figures = {
        "latent-fig2.png": lambda: plots.plot_latent_space(paper.latent_space(*start, sigmas)),
        "latent-fig3.png": lambda: plots.plot_cooling(paper.cooling(*start)),
        "latent-fig4.png": lambda: plots.plot_quench(paper.after_quench(*start)),
    }
    write_figures(figures, out, overwrite)
