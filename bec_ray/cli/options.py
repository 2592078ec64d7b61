"""Flags that several commands share."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bec_ray.cli.flags import Given
from bec_ray.core.config import Config
from bec_ray.core.experiment import OPTICS
from bec_ray.core.options import Options
from bec_ray.distributed.options import Compute

ConfigFile = Annotated[
    Path | None, Option("--config", help="A TOML file of these settings. Flags override it.")
]
Dataset = Annotated[Path, Argument(help="A dataset from `bec-ray simulate`.")]
OnRay = Annotated[Given, Compute.options("actors", "address")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output.")]
Seed = Annotated[int, Option(help="The same seed gives the same output.")]
Watch = Annotated[
    bool, Option("--watch", help="Go on with each shot that the camera writes, until Ctrl-C.")
]


def simulating(config: type[Config], *more: str) -> Options:
    """The flags of a command that simulates a lab. Its file may hold any other key of a lab."""
    gas = "species", "scattering_length_a0", "photons", "imaged_fraction"
    needed = "axial_hz", "atoms", "box_um", "ring_um", "numerical_aperture"
    return (
        config.options("", OPTICS, *more)
        | config.options(*needed, group="", unset="")
        | config.options(*gas, group="The gas and the probe")
    )


def with_training[Trained: Any](config: Trained, training: Given) -> Trained:
    """A model's config, with the flags that were given in its table `training`."""
    return replace(config, training=replace(config.training, **training))
