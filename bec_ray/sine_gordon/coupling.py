"""Q from the coherence factor, with the imaging taken into account."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.optimize import brentq

from bec_ray.core.errors import InputError, check_number
from bec_ray.core.estimates import Estimate
from bec_ray.sine_gordon.phases import as_phases
from bec_ray.sine_gordon.sampler import simulate
from bec_ray.sine_gordon.setting import Setting
from bec_ray.sine_gordon.statistics import coherence_factor
from bec_ray.sine_gordon.transfer import ground_state

_NODES = (0.8, 1.3, 1.7, 2.1, 2.6, 3.2, 4.0, 5.5, 8.0, 13.0, 25.0, 50.0, 100.0)
_STREAM = 2**31  # shares no random numbers with simulated data that it may be used on


def q_from_coherence(coherence: float, **imaging: Any) -> float:
    """The Q at which a thermal gas shows this ⟨cos φ⟩; `imaging` are fields of `Setting`.

    It is 0 for a coherence of 0 or less, and infinite above that of Q = 100.

    >>> round(q_from_coherence(0.6399, psf_um=None), 2)
    3.0
    """
    check_number("coherence", coherence, at_least=-1, at_most=1)
    if "psf_um" not in imaging:
        raise InputError("psf_um is required: the blur's σ in µm, or None for an ideal field.")
    setting = Setting(q=1.0, **imaging)
    if setting.hold_ms is not None or setting.solitons_per_shot:
        raise InputError("Q follows from ⟨cos φ⟩ only in equilibrium. Leave out the protocol.")
    ideal_of = _calibration(setting)
    if coherence <= 0:
        return 0.0
    if coherence >= ideal_of.x[-1]:
        return math.inf
    ideal = float(ideal_of(coherence))
    return float(brentq(lambda q: ground_state(q).coherence - ideal, 0, 2 * _NODES[-1]))


def estimate_q(
    phases: np.ndarray, *, lambda_t_um: float, pixel_um: float, psf_um: float | None, **options: Any
) -> Estimate:
    """Q and its 80% interval from the shots' ⟨cos φ⟩, for a thermal state of known λ_T.

    `options` are other fields of `Setting`, such as `fit_noise_rad`. The interval holds the
    sampling error alone, not that of λ_T or the blur.
    """
    checked = as_phases(phases)
    imaging = {"lambda_t_um": lambda_t_um, "pixel_um": pixel_um, "psf_um": psf_um, **options}
    found = coherence_factor(checked)
    values = found.value, found.low, found.high
    return Estimate(
        *(q_from_coherence(value, pixels=checked.shape[1], **imaging) for value in values)
    )


@lru_cache(maxsize=32)
def _calibration(setting: Setting) -> PchipInterpolator:
    """The ideal field's ⟨cos φ⟩ against the measured one, which is nearly a straight line."""
    ideal = np.array([0.0, *(ground_state(q).coherence for q in _NODES)])
    varies = setting.temperature_scatter or setting.density_scatter or setting.density_drop
    if setting.psf_um is None and not varies:
        return PchipInterpolator(ideal * math.exp(-(setting.fit_noise_rad**2) / 2), ideal)
    measured = [0.0]
    for q in _NODES:
        # Shots scatter less as Q rises, and cost more.
        shots = max(512, int(6e6 / (setting.pixels * max(1.0, q / 3))))
        node = replace(setting, q=q)
        measured.append(
            np.cos(simulate(node, shots, stream=_STREAM).phase, dtype=np.float32).mean(dtype=float)
        )
    # Under heavy fit noise the last nodes can differ by less than their sampling error.
    rising = np.diff(np.maximum.accumulate(measured), prepend=-1.0) > 0
    return PchipInterpolator(np.array(measured)[rising], ideal[rising])
