from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from bec_ray.cli import options, phases
from bec_ray.cli.flags import Given
from bec_ray.inference.config import EncodingConfig

_OUTPUTS = ("latent.csv", "latent.npz", "latent.png")


def encode(
    files: phases.Files,
    out: Annotated[
        Path | None, Option(help="A folder for latent.csv, .npz and .png.  [default: only print]")
    ] = None,
    *,
    reading: phases.Reading,
    keys: Annotated[Given, EncodingConfig.options()],
    solitons: Annotated[
        bool, Option("--solitons", help="Flag the shots that hold a frozen soliton.")
    ] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Place each shot of two coupled 1D gases along the VAE's active neuron."""
    import pyarrow as pa

    from bec_ray.core.staging import staged_together
    from bec_ray.core.tables import write_csv
    from bec_ray.inference.encode import encode as encode_shots
    from bec_ray.latent.model import load_model
    from bec_ray.plots.style import save_figure

    if out:
        phases.check_outputs(files, out, _OUTPUTS, overwrite)
    vae = load_model(keys.pop("model", None))
    inputs = phases.read(files, reading, vae.config.channels)
    code = encode_shots(
        inputs.phase, inputs.pixel_um, inputs.psf_um, setting=inputs.setting, model=vae
    )
    found = code.flag_solitons(**keys) if solitons else None
    print(code.summary(inputs.names, found))
    if out:
        columns = code.columns(inputs.names, found)
        title = "Simulated shots" if inputs.simulated else None
        figure = code.plot(title, found.flagged if found else None, inputs.names)
        with staged_together(out) as drafts:
            table, arrays, picture = (drafts / name for name in _OUTPUTS)
            write_csv(pa.table(columns | inputs.columns(columns)), table)
            code.save(arrays)
            save_figure(figure, picture)
        print(f"Wrote {', '.join(_OUTPUTS)} to {out}.")
    raise Exit(2 if inputs.failures else 0)
