from pathlib import Path
from typing import Annotated

from typer import Option

from bec_ray.cli import options
from bec_ray.cli.flags import Given
from bec_ray.distributed.options import Compute
from bec_ray.pgpe.config import SimulationConfig


def simulate(
    out: Annotated[Path, Option(help="The dataset to write: a folder of Parquet files.")],
    gas: Annotated[Given, SimulationConfig.options()],
    compute: Annotated[Given, Compute.options("ray", "actors", "address")],
    config: options.ConfigFile = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Simulate a thermal 2D Bose gas, on every core or on Ray. By default it is the paper's gas."""
    from bec_ray.cli.progress import progress_bar
    from bec_ray.cli.reports import print_ensembles
    from bec_ray.distributed.generate import simulate as run

    settings = SimulationConfig.load(config, **gas)
    with progress_bar("Simulating") as progress:
        run(settings, out, overwrite=overwrite, progress=progress, **{"ray": None} | compute)
    print(f"Wrote {settings.rows} simulated snapshots to {out} (C_nl = {settings.coupling:.6g}).")
    print_ensembles(out, settings)
