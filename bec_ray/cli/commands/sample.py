from pathlib import Path
from typing import Annotated

from typer import Option

from bec_ray.cli import options
from bec_ray.cli.flags import Given
from bec_ray.core.errors import InputError
from bec_ray.sine_gordon.scan import Scan


def sample(
    out: Annotated[Path, Option(help="The dataset to write: a new folder of Parquet files.")],
    keys: Annotated[Given, Scan.options()],
    compute: options.OnRay,
    config: options.ConfigFile = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Simulate the relative phase of two coupled 1D gases.

    Each combination of the values given, as in --q 1,2.5,4, is one setting of the dataset.
    """
    from bec_ray.cli.progress import progress_bar
    from bec_ray.distributed.generate import sample_dataset

    if {"ideal", "psf_um"} <= keys.keys():
        raise InputError("An ideal field has no blur. Give --ideal or --psf-um, not both.")
    scan = Scan.load(config, **keys)
    with progress_bar("Sampling") as progress:
        sample_dataset(scan, out, overwrite=overwrite, progress=progress, **compute)
    print(f"Wrote {scan.rows} simulated shots of {scan.pixels} pixels to {out}.")
    for number, setting in enumerate(scan.settings[:20]):
        hold = "" if setting.hold_ms is None else f", {setting.hold_ms:g} ms after the quench"
        print(f"  setting {number}: Q = {setting.q:.4g}, λ_T = {setting.lambda_t_um:.4g} µm{hold}")
    if len(scan.settings) > 20:
        print(f"  … and {len(scan.settings) - 20} more")
