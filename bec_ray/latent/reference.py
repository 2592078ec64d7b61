"""The simulated sets on which the VAE is measured: the paper's imaging, and 0.03 rad of noise."""

from typing import Literal

import numpy as np

from bec_ray.latent.inputs import Inputs
from bec_ray.sine_gordon.sampler import simulate
from bec_ray.sine_gordon.scan import Scan

Varied = Literal["nothing", "q", "both"]
FIT_NOISE_RAD = 0.03
QS = (0.5, 1.5, 2.0, 2.5, 3.0, 4.0, 6.0, 10.0)
SCANS = {
    "nothing": Scan(q=(3.0,) * 8, fit_noise_rad=FIT_NOISE_RAD),
    "q": Scan(q=QS, fit_noise_rad=FIT_NOISE_RAD),
    "both": Scan(q=QS, lambda_t_um=(10, 16, 25, 40), shots=500, fit_noise_rad=FIT_NOISE_RAD),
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
