"""The flow fit of one image: its cores, their charges, the field, and what may be said of them."""

from dataclasses import replace
from typing import Any

import numpy as np

from bec_ray.imaging.camera import Camera
from bec_ray.phase.flow.cloud import Cloud, NotACloudError, fit_cloud
from bec_ray.phase.flow.cores import Cores
from bec_ray.phase.flow.detection import MOST_CORES, NARROWEST, plain_share
from bec_ray.phase.flow.frame import Frame, resampler
from bec_ray.phase.flow.signs import Signs, find_signs
from bec_ray.phase.flow.velocity import Flow
from bec_ray.phase.result import Reconstruction
from bec_ray.phase.vortices import phase_gradient, vortex_table

_NOISIEST = 0.2  # of the peak density, over a core's width
_CHANCE_DIP = 20  # the χ² that noise alone may give to each dip, when a whole cloud is searched
# A thermal gas is rougher than the first. Up to the second, as after flight, a cloud is still
# taken for cold if enough of its dips are plainly cores.
_SMOOTH, _RIPPLED, _LEAST_PLAIN = 0.25, 0.55, 0.36


def fit_flow(
    image: np.ndarray,
    weights: np.ndarray | None,
    camera: Camera,
    *,
    seed: int,
    trapped: bool = True,
    rotation: int = 0,
) -> Reconstruction:
    """Find the vortices of a cold condensate, and their charges where the image decides them.

    Args:
        image: (rows, columns), in any unit, on a uniform or smooth background.
        weights: each pixel's inverse variance up to a factor, 0 to ignore it; None for equal ones.
        camera: the pixel size and the blur. Unless `trapped`, only their ratio is used.
        seed: seeds the annealing of the charges.
        trapped: whether the cloud is a 2D gas in a harmonic trap. If not, no charge is given.
        rotation: +1 or −1 if the cloud's sense of rotation is known. It fixes the overall sign.

    The verdict is "estimated" if cores are found, and otherwise "undetermined". The field is given
    only if every charge is known. docs/cold-condensates.md lists the `details`.
    """
    frame = Frame.of(image, weights, camera)
    unit = float(np.ptp(frame.values[frame.weights > 0])) if frame.weights.any() else 0.0
    try:
        if not 0 < unit < np.inf:
            raise NotACloudError("The image shows no cloud.")
        cloud = fit_cloud(
            replace(frame, values=frame.values / unit), camera.pixel_x0 if trapped else None
        )
    except NotACloudError as error:
        return Reconstruction.undetermined(image, str(error), "flow", camera.pixel_x0)
    cores, z = cloud.cores, cloud.places
    result = replace(
        Reconstruction.undetermined(image, _objection(cores, trapped), "flow", camera.pixel_x0),
        centre=(cores.cloud.centre.real, cores.cloud.centre.imag),
        details=_cloud_details(cloud, unit),
    )
    if result.reason:
        return result
    found = f"{len(z)} core{'s' * (len(z) > 1)} in a smooth cloud."
    result = replace(
        result, verdict="estimated", vortices=vortex_table(z.real, z.imag, 0 * z.real, 0.5)
    )
    if not trapped:
        return replace(
            result, reason=f"{found} Charges need a cloud that is imaged in its harmonic trap."
        )
    pixel_x0 = camera.pixel_x0 * cores.frame.step
    signs = find_signs(cores, pixel_x0, np.random.default_rng(seed))
    known = signs.known
    # A vortex adds less angular momentum the further out it is.
    momentum = (known * signs.flow.charges) @ (1 - abs(cores.cloud.scaled(z)).clip(0, 1) ** 2) ** 2
    sense = (-1 if momentum < 0 else 1) * (rotation or 1)
    result = replace(
        result, details=result.details | _balance_details(cores, signs, pixel_x0, sense)
    )
    if signs.flaw:
        reason = (
            f"{found} Their charges are unknown, because Bernoulli's balance fails: {signs.flaw}."
        )
        return replace(result, reason=reason)
    flow = signs.flow * sense
    vortices = vortex_table(z.real, z.imag, known * flow.charges, signs.confidence)
    result = replace(result, vortices=vortices, reason=f"{found} {_support(signs, known)}")
    if not known.all():
        return result
    psi, gradient = _field(cores, flow, image.shape)
    return replace(result, psi=psi * np.sqrt(unit), phase_gradient=gradient / pixel_x0)


def _objection(cores: Cores, trapped: bool) -> str:
    """Why these are not the cores of a cold cloud; empty if they are."""
    if len(cores.places) and cores.noise / cores.width > _NOISIEST:
        return "The image is too noisy to tell cores from ripples."
    # A blur dims a core more than the longer ripples, against which it is measured.
    roughness = cores.roughness * np.sqrt(cores.healing / cores.width)
    if roughness > _SMOOTH and (
        roughness > _RIPPLED or plain_share(cores, trapped=trapped) < _LEAST_PLAIN
    ):
        return "The cloud is too rough for a cold condensate, as a thermal gas is."
    signal = (cores.weights * (cores.envelope - cores.model) ** 2).sum()
    if signal < _CHANCE_DIP * (len(cores.places) + 1) or cores.width < 0.85 * NARROWEST:
        return "The cloud is smooth, and shows no resolved vortex."
    if len(cores.places) >= MOST_CORES:
        return f"The cloud has {MOST_CORES} dips or more, which is beyond the flow fit."
    return ""


def _support(signs: Signs, known: np.ndarray) -> str:
    if len(known) == 1:
        return "Bernoulli's balance is met. The sign of a lone vortex does not show in the density."
    if not known.any():
        return signs.doubt
    if signs.omega is not None:
        turning = f"They turn as one pattern of like charges, at {signs.omega:.2f} trap frequencies"
        return f"{turning}, and Bernoulli's balance is met."
    hidden = "" if known.all() else "; sound hides the rest, and so the phase"
    return (
        f"They are in motion, and Bernoulli's balance gives {known.sum()} of their charges{hidden}."
    )


def _cloud_details(cloud: Cloud, unit: float) -> dict[str, Any]:
    cores = cloud.cores
    step = cores.frame.step
    return {
        "background": cloud.background * unit,
        "peak": cores.peak * unit,
        "semi_axes_pixels": [float(length) for length in cores.cloud.semi_axes],
        "healing_pixels": cores.healing * step if len(cores.places) else None,
        "core_depth": cores.depth if len(cores.places) else None,
        "noise": cores.noise * cores.peak * step * unit,
        "roughness": cores.roughness,
        "omega": None,
        "c_nl": None,
        "balanced": False,
    }


def _balance_details(cores: Cores, signs: Signs, pixel_x0: float, sense: int) -> dict[str, Any]:
    balance = signs.balance
    evidence = {"trap": balance.trap, "stiffening": balance.stiffening, "misfit": balance.misfit}
    if signs.flaw:
        return evidence | {"rigid_log_odds": signs.rigid_odds}
    atoms = float((cores.model + cores.residual).sum()) / cores.peak * pixel_x0**2
    return evidence | {
        "rigid_log_odds": signs.rigid_odds,
        "balanced": True,
        "omega": signs.omega and sense * signs.omega,
        "c_nl": balance.peak_energy * atoms,
        "trap_aspect": balance.aspect,
    }


def _field(cores: Cores, flow: Flow, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """ψ without the blur, and ∇φ per pixel of the frame, on the image's pixels."""
    frame = cores.frame
    rows, columns = frame.values.shape
    x, y = np.arange(columns), np.arange(rows)
    # Far outside the outline, the envelope is only smoothed noise.
    envelope = np.clip(cores.fine_envelope(), 0, 30 * cores.outline)
    psi = np.sqrt(envelope * cores.draw(cores.sizes, 0.0)) * np.exp(1j * flow.phase(x, y))
    velocity = flow.velocity(x, y)
    down, across = (
        resampler((np.arange(length) - corner) / frame.step, own)
        for length, corner, own in zip(
            shape, (frame.origin.imag, frame.origin.real), (rows, columns), strict=True
        )
    )
    fields = down @ np.array([psi, 1j * psi * velocity.real, 1j * psi * velocity.imag]) @ across.T
    return fields[0], phase_gradient(fields[0], fields[1:])
