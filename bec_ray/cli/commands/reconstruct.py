from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from bec_ray.cli import options
from bec_ray.cli.flags import Given
from bec_ray.distributed.options import Compute
from bec_ray.phase.settings import KEYS


def reconstruct(
    inputs: Annotated[
        list[Path],
        Argument(metavar="FILE_OR_FOLDER...", help="Images, folders of them, or datasets."),
    ],
    out: Annotated[Path, Option(help="The folder for results, pictures and tables.")],
    config: options.ConfigFile = None,
    *,
    keys: Annotated[Given, KEYS],
    compute: Annotated[Given, Compute.options("ray", "actors", "address")],
    pictures: Annotated[bool, Option(help="Draw a picture of each shot.")] = True,
    watch: options.Watch = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Recover the phase, flow and signed vortices from density images or raw frames.

    A second run into the same folder keeps the finished shots and does the rest.
    """
    from functools import partial

    from bec_ray.cli.batches import Printer
    from bec_ray.cli.progress import say
    from bec_ray.core.errors import InputError
    from bec_ray.distributed.fan_out import map_tasks
    from bec_ray.phase.batch import reconstruct_files
    from bec_ray.phase.summary import Entry, charge_note

    if watch and any(compute.values()):
        raise InputError("--watch works on this machine. Remove --ray, --actors and --address.")
    mapper = partial(map_tasks, **({"ray": False} if watch else compute))
    with Printer("Reconstructing", Entry.describe, lambda entry: entry.verdict) as printer:
        shots = reconstruct_files(
            inputs, out, config, pictures=pictures, overwrite=overwrite, watch=watch,
            listener=printer, processes=mapper, **keys,
        )  # fmt: skip
    totals = printer.totals
    if totals["failed"] < totals.total():
        counts = ", ".join(f"{count} {verdict}" for verdict, count in totals.most_common())
        say([f"Results are in {out}: {counts}. {charge_note(shots)}".strip()])
    raise Exit(2 if totals["failed"] else 0)
