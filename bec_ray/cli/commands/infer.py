from contextlib import nullcontext
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from bec_ray.cli import options, phases
from bec_ray.cli.flags import Given
from bec_ray.cli.progress import complain, say
from bec_ray.core.errors import InputError
from bec_ray.inference.config import InferenceConfig

if TYPE_CHECKING:
    from bec_ray.inference.infer import Inference


def infer(
    files: phases.Files,
    out: Annotated[
        Path | None,
        Option(help="A folder for states.csv, and each setting's .npz and .png.  [default: none]"),
    ] = None,
    *,
    reading: phases.Reading,
    given: Annotated[Given, InferenceConfig.options()],
    drift: Annotated[
        bool, Option("--drift", help="Also give the VAE decoder's drift, beside the theory's.")
    ] = False,
    decoder: phases.Vae,
    overwrite: options.Overwrite = False,
) -> None:
    """Find Q and λ_T at each setting, with 80% intervals, and test for a thermal state."""
    import pyarrow as pa

    from bec_ray.core.staging import staged_together
    from bec_ray.core.tables import columns_of, write_csv
    from bec_ray.inference.infer import try_infer

    if decoder and not drift:
        raise InputError("--model is used only for the decoder's drift. Add --drift, or remove it.")
    vae = None
    if decoder:
        from bec_ray.latent.model import load_model  # torch is slow to import

        vae = load_model(**decoder)
    inputs = phases.read(files, reading)
    stems = [f"setting-{number}" for number in range(len(inputs.names))]
    written = ["states.csv", *(stem + suffix for stem in stems for suffix in (".npz", ".png"))]
    if out:
        phases.check_outputs(files, out, written, overwrite)
    rows, failures = list[dict[str, Any]](), dict[str, list[str]]()
    with staged_together(out) if out else nullcontext() as drafts:
        for number, (name, stem) in enumerate(zip(inputs.names, stems, strict=True)):
            shots = inputs.phase[inputs.setting == number]
            state = try_infer(shots, inputs.pixel_um, inputs.psf_um, **given)
            if isinstance(state, str):
                failures.setdefault(state, []).append(name)
                continue
            say([name, indent(state.summary(), "  ")])
            rows.append({"setting": number, "name": name} | state.row())
            if drafts:
                _save(state, drafts / stem, f"Simulated: {name}" if inputs.simulated else name)
            if drift and state.verdict == "thermal":
                try:
                    print(indent(state.drift(vae).summary(), "  "))
                except InputError as error:
                    failures.setdefault(str(error), []).append(name)
        if drafts and rows:
            scan = inputs.values(taken=rows[0])
            table = columns_of([row | scan[row["setting"]] for row in rows])
            write_csv(pa.table(table), drafts / "states.csv")
    if out and rows:
        print(f"Wrote states.csv, and each setting's .npz and .png, to {out}.")
    # A mistake in the flags fails every setting alike, and is said once.
    complain(
        [
            cause if len(names) == len(stems) else f"{'; '.join(names)}: {cause}"
            for cause, names in failures.items()
        ]
    )
    raise Exit(2 if failures or inputs.failures else 0)


def _save(state: Inference, stem: Path, title: str) -> None:
    from bec_ray.plots.style import save_figure

    state.save(stem.with_suffix(".npz"))
    save_figure(state.plot(title), stem.with_suffix(".png"))
