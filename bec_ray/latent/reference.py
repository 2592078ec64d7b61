"""The simulated sets on which the VAE is measured, and the models trained on them on first use.

The reference sets have the paper's imaging. Other imaging gets the like of a shipped model.
"""

import tempfile
from functools import cache
from typing import Any, Literal

import numpy as np

from bec_ray.core.caches import user_cache
from bec_ray.core.errors import InputError
from bec_ray.core.progress import progress_bar
from bec_ray.core.staging import staged
from bec_ray.latent.config import VaeConfig
from bec_ray.latent.inputs import Inputs
from bec_ray.latent.model import SHIPPED, LatentModel, load_model, read_model
from bec_ray.latent.shots import MIN_PIXELS
from bec_ray.latent.task import prepare_task
from bec_ray.sine_gordon.sampler import simulate
from bec_ray.sine_gordon.scan import Scan
from bec_ray.training.run import train

Varied = Literal["nothing", "q", "both"]
FIT_NOISE_RAD = 0.03
QS = (0.5, 1.5, 2.0, 2.5, 3.0, 4.0, 6.0, 10.0)
SCANS = {
    "nothing": Scan(q=(3.0,) * 8, fit_noise_rad=FIT_NOISE_RAD),
    "q": Scan(q=QS, fit_noise_rad=FIT_NOISE_RAD),
    "both": Scan(q=QS, lambda_t_um=(10, 16, 25, 40), shots=500, fit_noise_rad=FIT_NOISE_RAD),
}
_RECIPE = 1  # in the files' names: raise it when the training changes
_LENGTH_UM, _MOST_PIXELS = 70, 128  # of the training's shots. The model then takes any length.
# How much a shot says about Q depends on the imaging, so no β suits all: one neuron is kept open.
_CONFIGS: dict[str, dict[str, Any]] = {
    "single": {"latents": 1, "beta": 2.0, "warm_up": 0.5, "free_nats": 0.5},
    "grouped": {"group_size": 32, "beta": 1.5, "training": {"steps": 1000, "batch_size": 512}},
}


def reference_set(varied: Varied, seed: int) -> Inputs:
    """The shots that `bec-ray sample` gives for `SCANS[varied]` and this seed."""
    return simulated_inputs(SCANS[varied], seed)


def simulated_inputs(scan: Scan, seed: int) -> Inputs:
    shots = [simulate(each, scan.shots, seed, stream=n) for n, each in enumerate(scan.settings)]
    return Inputs(
        phase=np.concatenate([each.phase for each in shots]),
        setting=np.repeat(np.arange(len(shots)), scan.shots),
        names=[f"Q = {each.q:g}, λ_T = {each.lambda_t_um:g} µm" for each in scan.settings],
        pixel_um=scan.pixel_um,
        psf_um=scan.psf_um,
        simulated=True,
    )


def model_for(
    model: LatentModel, pixels: int, pixel_um: float, psf_um: float | None
) -> LatentModel:
    """`model` if it suits these shots. A shipped one that does not is replaced; others refuse."""
    shipped = next((name for name in SHIPPED if model is load_model(name)), None)
    if shipped is None or psf_um is None or not model.mismatch(pixels, pixel_um, psf_um):
        model.check(pixels, pixel_um, psf_um)
        return model
    if not 0.1 <= pixel_um <= 10 or psf_um > min(20, pixels * pixel_um / 2):
        raise InputError(
            "A model can be made for pixels of 0.1 to 10 µm, and a blur of up to 20 µm and half a "
            f"shot; got {pixel_um:g} and {psf_um:g} µm. Check that both are in µm."
        )
    return _trained_once(shipped, float(f"{pixel_um:.3g}"), float(f"{round(psf_um, 3):.2g}"))


@cache
def _trained_once(name: str, pixel_um: float, psf_um: float) -> LatentModel:
    file = (
        user_cache() / "bec-ray" / f"{name}-{_RECIPE}-pixel{pixel_um:g}-blur{psf_um:g}.safetensors"
    )
    if not file.exists():
        config = VaeConfig.from_dict(_CONFIGS[name])
        with (
            staged(file, overwrite=True) as draft,
            tempfile.TemporaryDirectory() as folder,
            progress_bar("Training a VAE for this imaging, once") as progress,
        ):
            prepared = prepare_task(config, _shots(name, pixel_um, psf_um))
            weights = train(*prepared, folder, progress=progress)
            assert weights is not None
            draft.write_bytes(weights.read_bytes())
    return read_model(file, str(file))


def _shots(name: str, pixel_um: float, psf_um: float) -> Inputs:
    """The shipped models' settings, through this imaging."""
    pixels = int(np.clip(round(_LENGTH_UM / pixel_um), MIN_PIXELS, _MOST_PIXELS))
    grouped = name == "grouped"
    scan = Scan(
        q=QS, lambda_t_um=(10, 16, 25, 40) if grouped else 25, shots=512 if grouped else 2048,
        pixels=pixels, pixel_um=pixel_um, psf_um=psf_um, fit_noise_rad=FIT_NOISE_RAD,
    )  # fmt: skip
    return simulated_inputs(scan, seed=1000)
