from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from bec_ray.cli import options, phases
from bec_ray.cli.flags import Given
from bec_ray.inference.config import EncodingConfig

if TYPE_CHECKING:
    import numpy as np

    from bec_ray.inference.solitons import SolitonFlags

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
    import numpy as np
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
    for number, name in enumerate(inputs.names):
        shots = (inputs.setting == number) & ~np.isnan(code.latent)
        line = f"{name}: {shots.sum()} shots"
        if shots.any():
            low, median, high = np.quantile(code.latent[shots], [0.1, 0.5, 0.9])
            line += f", ⟨cos φ⟩ {code.coherence[shots].mean():.3f}, median latent {median:+.2f}"
            line += f" (80% from {low:+.2f} to {high:+.2f}){_flags(found, shots) if found else ''}"
        print(line)
    for note in code.notes:
        print(note)
    if out:
        columns = {"shot": np.arange(len(code)), "setting": np.array(inputs.names)[inputs.setting]}
        columns |= code.columns()
        if found:
            columns |= {"soliton": found.flagged, "threshold": found.threshold}
        title = "Simulated shots" if inputs.simulated else None
        figure = code.plot(title, found.flagged if found else None)
        with staged_together(out) as drafts:
            table, arrays, picture = (drafts / name for name in _OUTPUTS)
            write_csv(pa.table(columns | inputs.columns(columns)), table)
            code.save(arrays)
            save_figure(figure, picture)
        print(f"Wrote {', '.join(_OUTPUTS)} to {out}.")
    raise Exit(2 if inputs.failures else 0)


def _flags(found: SolitonFlags, shots: np.ndarray) -> str:
    from bec_ray.inference.solitons import MIN_SHOTS, WEAK_Q

    if shots.sum() < MIN_SHOTS:
        return f"; soliton flags need {MIN_SHOTS} shots"
    weak = ", but at this coupling a frozen soliton looks like a thermal one"
    return f"; {found.flagged[shots].sum()} flagged{weak if found.q[shots][0] < WEAK_Q else ''}"
