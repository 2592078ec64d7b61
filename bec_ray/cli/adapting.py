"""What `adapt` and `tune adapt` do before their training, and after it."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from bec_ray.adaptation.config import EFFORT, AdaptConfig
from bec_ray.cli import options
from bec_ray.cli.flags import Given
from bec_ray.cli.progress import progress_bar, say

if TYPE_CHECKING:
    from bec_ray.adaptation.run import Adaptation

Keys = Annotated[Given, options.simulating(AdaptConfig, EFFORT)]
Shots = Annotated[
    Path | None, Option(help="A folder of your shots, for their noise, fringes and outline.")
]


def begin(config: Path | None, keys: Given, out: Path, shots: Path | None) -> Adaptation:
    settings = AdaptConfig.of(config, **keys)
    from bec_ray.adaptation.run import Adaptation
    from bec_ray.plots.planning import draw_likeness
    from bec_ray.plots.style import save_figure

    job = Adaptation.open(settings, out, shots)
    say([job.task.lab.summary])
    if job.real:
        say(job.real.notes)
        if not (picture := job.folder / "shots.png").exists():
            simulated, pixel = [shot.image for shot in job.examples], job.examples[0].pixel
            save_figure(
                draw_likeness(job.real.images, simulated, pixel, job.task.lab.density), picture
            )
        say([f"Compare your {len(job.real.images)} shots with the simulated ones in {picture}"])
    return job


def finish(job: Adaptation, weights: Path, address: str | None, ray: bool | None = None) -> None:
    from bec_ray.distributed.fan_out import map_tasks

    with progress_bar("Calibrating and scoring") as progress:
        job.finish(weights, partial(map_tasks, ray=ray, address=address), progress)
