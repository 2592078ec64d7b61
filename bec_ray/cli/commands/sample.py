from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bec_ray.cli import options
from bec_ray.core.errors import InputError


def _scanned(text: str) -> Any:
    return Option(metavar="X[,X…]", help=text)


def sample(
    out: Annotated[Path, Option(help="The dataset to write: a new folder of Parquet files.")],
    q: Annotated[list[str] | None, _scanned("The coupling Q = λ_T / l_J.")] = None,
    lambda_t_um: Annotated[
        list[str] | None, _scanned("The thermal coherence length.  [default: 25]")
    ] = None,
    tunnel_hz: Annotated[
        list[str] | None, _scanned("J/2π. With the next two, in place of Q and λ_T.")
    ] = None,
    density_per_um: Annotated[list[str] | None, _scanned("The linear density of one gas.")] = None,
    temperature_nk: Annotated[list[str] | None, _scanned("The temperature.")] = None,
    species: Annotated[str | None, Option(help="The isotope.  [default: Rb87]")] = None,
    shots: Annotated[int | None, Option(help="Shots at each setting.  [default: 1000]")] = None,
    pixels: Annotated[int | None, Option(help="Pixels along the gas.  [default: 35]")] = None,
    pixel_um: Annotated[float | None, Option(help="The size of a pixel.  [default: 2]")] = None,
    psf_um: Annotated[float | None, Option(help="σ of the Gaussian blur.  [default: 3]")] = None,
    ideal: Annotated[
        bool, Option("--ideal", help="The field itself, with no blur or binning.")
    ] = False,
    fit_noise_rad: Annotated[float | None, Option(help="Noise added to each phase.")] = None,
    temperature_scatter: Annotated[
        float | None, Option(help="Relative scatter of T between shots.")
    ] = None,
    density_scatter: Annotated[
        float | None, Option(help="Relative scatter of n between shots.")
    ] = None,
    density_drop: Annotated[
        float | None, Option(help="The fraction by which n is lower at the ends.")
    ] = None,
    solitons_per_shot: Annotated[
        float | None, Option(help="Fast cooling: the mean number of frozen solitons.")
    ] = None,
    hold_ms: Annotated[list[str] | None, _scanned("Quench from J = 0: the times after it.")] = None,
    sound_um_per_ms: Annotated[
        float | None, Option(help="The speed of sound, for a quench.  [default: 2]")
    ] = None,
    seed: options.Seed = None,
    config: options.ConfigFile = None,
    actors: options.Actors = None,
    address: options.Address = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Simulate the relative phase of two coupled 1D gases.

    Each combination of the values given, as in --q 1,2.5,4, is one setting of the dataset.
    """
    flags = dict(locals())
    from bec_ray.cli.progress import progress_bar
    from bec_ray.distributed.sample import sample_dataset
    from bec_ray.sine_gordon.scan import Scan

    if ideal and psf_um is not None:
        raise InputError("An ideal field has no blur. Give --ideal or --psf-um, not both.")
    given = {
        name: parse_numbers(name, value) if isinstance(value, list) else value
        for name, value in flags.items()
        if name in Scan.__dataclass_fields__ and value is not False
    }
    scan = Scan.load(config, **given)
    with progress_bar("Sampling") as progress:
        sample_dataset(
            scan, out, actors=actors, address=address, overwrite=overwrite, progress=progress
        )
    print(f"Wrote {scan.rows} simulated shots of {scan.pixels} pixels to {out}.")
    for number, setting in enumerate(scan.settings[:20]):
        hold = "" if setting.hold_ms is None else f", {setting.hold_ms:g} ms after the quench"
        print(f"  setting {number}: Q = {setting.q:.4g}, λ_T = {setting.lambda_t_um:.4g} µm{hold}")
    if len(scan.settings) > 20:
        print(f"  … and {len(scan.settings) - 20} more")


def parse_numbers(name: str, texts: list[str]) -> tuple[float, ...]:
    try:
        return tuple(float(part) for text in texts for part in text.split(","))
    except ValueError:
        raise InputError(
            f"--{name.replace('_', '-')} takes numbers with commas between them, such as 1,2.5,4; "
            f"got {','.join(texts)!r}."
        ) from None
