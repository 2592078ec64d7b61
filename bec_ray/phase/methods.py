"""The methods behind `reconstruct`, and how "auto" chooses among them."""

from dataclasses import replace

import numpy as np

from bec_ray.phase.result import Reconstruction
from bec_ray.phase.settings import ReconstructionConfig
from bec_ray.phase.wave.fit import WaveFit, fit_wave

_ROUGHEST_COLD = 0.25  # ripples as a share of a core's depth; a thermal gas has more


def solve(
    image: np.ndarray, weights: np.ndarray | None, config: ReconstructionConfig
) -> Reconstruction:
    """Apply the configured method to an image that is cropped to its cloud."""
    camera = config.camera()
    if weights is not None and not weights.any():
        reason = "No pixel is usable: all are NaN, masked or of weight 0."
        return Reconstruction.undetermined(image, reason, config.method, camera.pixel_x0)
    if config.method == "flow" or (config.method == "auto" and not config.trapped):
        return _flow(image, weights, config)
    if not config.trapped:
        reason = 'After a time of flight the cloud no longer fits its trap. Use method "flow".'
        return Reconstruction.undetermined(image, reason, config.method, camera.pixel_x0)
    if config.method == "networks":
        return _networks(image, weights, config)
    if config.method == "wave":
        return fit_wave(image, weights, camera, config.seed)
    return _by_evidence(image, weights, config)


def _by_evidence(
    image: np.ndarray, weights: np.ndarray | None, config: ReconstructionConfig
) -> Reconstruction:
    """Each method tests its own model against the image. The strongest evidence is tried first.

    Unless the cloud is plainly thermal, a cold cloud's cores come before a field that is merely
    likely, since the wave fit's residual can prefer wrong charges there.
    """
    wave = WaveFit(image, weights, config.camera(), config.seed)
    if proven := wave.proven():
        return proven
    if wave.is_plainly_thermal():
        return wave.estimated()
    cold = _flow(image, weights, config)
    if len(cold.vortices) and cold.details["roughness"] < _ROUGHEST_COLD:
        return cold
    if (thermal := wave.estimated()).verdict != "undetermined":
        return thermal
    if cold.verdict != "undetermined":
        return cold
    reason = f"As a thermal gas: {thermal.reason} As a cold condensate: {cold.reason}"
    return replace(cold, method="auto", reason=reason)


def _flow(
    image: np.ndarray, weights: np.ndarray | None, config: ReconstructionConfig
) -> Reconstruction:
    from bec_ray.phase.flow.fit import fit_flow  # a clean thermal image never needs it

    return fit_flow(
        _masked(image, weights),
        weights,
        config.camera(),
        seed=config.seed,
        trapped=config.trapped,
        rotation=config.rotation,
        core_pixels=config.core_pixels,
        min_probability=config.min_probability,
    )


def _networks(
    image: np.ndarray, weights: np.ndarray | None, config: ReconstructionConfig
) -> Reconstruction:
    from bec_ray.phase.networks.method import apply_networks  # torch is slow to import

    return apply_networks(
        _masked(image, weights),
        config.camera(),
        model=config.model,
        colouring=config.colouring,
        seed=config.seed,
    )


def _masked(image: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return image if weights is None else np.where(weights > 0, image, np.nan)
