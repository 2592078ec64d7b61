from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bec_ray.cli import options


def thresholds(
    model: Annotated[Path, Argument(help="Weights, or the folder of a finished run.")],
    dataset: Annotated[Path, Argument(help="The dataset that it was trained on.")],
    out: Annotated[Path, Option(help="The weights to write, with the best thresholds.")],
    images: Annotated[int, Option(help="Validation images behind each score.")] = 100,
    half: Annotated[bool, Option("--half", help="Store the weights in float16.")] = False,
    actors: options.Actors = None,
    address: options.Address = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Choose the networks' vortex and border thresholds, on the rows that training held out."""
    from bec_ray.distributed.tune_thresholds import tune_thresholds

    best, scores = tune_thresholds(
        model,
        dataset,
        out,
        images=images,
        half=half,
        actors=actors,
        address=address,
        overwrite=overwrite,
    )
    for name, measure in (("vortex", "F₁ of the positions"), ("border", "watershed's colouring")):
        tried = ", ".join(f"{value:g}: {score:.3f}" for value, score in scores[name].items())
        print(f"{name} = {getattr(best, name):g}  ({measure} at {tried})")
    print(f"Wrote {out}")
