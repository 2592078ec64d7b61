"""The flow fit of one image: its cores, their charges, the field, and what may be said of them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from bec_ray.core.vortices import LEAST_PROBABILITY, phase_gradient, vortex_table
from bec_ray.phase.flow.cloud import Cloud, NotACloudError, fit_cloud
from bec_ray.phase.flow.core_net import STRIDE
from bec_ray.phase.flow.cores import Cores
from bec_ray.phase.flow.finder import CoreMaps, find_cores
from bec_ray.phase.flow.frame import Frame, local_mean, resampler
from bec_ray.phase.flow.signs import Signs, find_signs
from bec_ray.phase.flow.velocity import Flow
from bec_ray.phase.methods import Evidence, Method
from bec_ray.phase.observation import Observation
from bec_ray.phase.result import Reconstruction

_PLAIN = 4.0  # standard deviations by which a core must stand out, for its absence to mean anything
_USUAL_WIDTHS = (2.0, 4.0)  # σ of that core in pixels, if none is given
_BUMP = 2.0  # the height of a wide, clipped bump, in mean deviations of the pixels around it
_LIFELIKE = 0.9  # the probability of a candidate by its shape, beyond which it is not dismissed
_ROUGHEST_COLD = 0.25  # ripples as a share of a core's depth; a thermal gas has more


class FlowFit(Method):
    """The vortices of any cloud, and their charges where a trapped one's image decides them."""

    name, needs_trap = "flow", False

    def shows(self, evidence: Evidence) -> bool:
        """A cold cloud's signature is cores that stand out from its ripples."""
        if evidence is Evidence.SIGNATURE:
            found = self.result
            return len(found.vortices) > 0 and found.details["roughness"] < _ROUGHEST_COLD
        return super().shows(evidence)

    def solve(self) -> Reconstruction:
        return _fit(self.observation, self.seed, self.min_probability, self.model)


def _fit(
    seen: Observation, seed: int, min_probability: float | None, model: str | None
) -> Reconstruction:
    """`seed` is for the annealing of the charges, and `min_probability` is 0.5 by default.

    The verdict is "undetermined" without a cloud, or if noise could hide even an empty core. The
    field is given only if every charge is known. docs/cold-condensates.md lists the `details`.
    """
    image, camera, core_pixels = seen.image, seen.camera, seen.core_pixels
    frame = Frame.of(seen)
    result = Reconstruction.undetermined(
        image, "The image shows no cloud.", "flow", camera.pixel_x0
    )
    unit = float(np.ptp(frame.values[frame.weights > 0])) if frame.weights.any() else 0.0
    if not 0 < unit < np.inf or min(image.shape) < STRIDE:
        return result
    frame = replace(frame, values=frame.values / unit)
    maps = find_cores(_unclipped(frame, seen.image / unit), core_pixels, model)
    if not maps.has_cloud:
        return result
    (places, chances), count = maps.cores, len(maps.likely)
    details = maps.details(unit) | {"omega": None, "c_nl": None, "balanced": False}
    result = replace(result, centre=maps.centre, details=details)
    if not count and (doubt := _doubt_of_absence(maps, core_pixels)):
        return replace(result, reason=doubt)
    table = vortex_table(places.real, places.imag, 0 * chances, 0.5, chances)
    result = replace(result, verdict="estimated", vortices=table, reason=_found(count))
    if count and seen.experiment.trapped:
        result = _with_charges(result, frame, maps, unit, seed, seen.rotation)
    elif count and seen.experiment.flight.tof_ms and not seen.experiment.trap.axial_hz:
        result = _because(result, "After a flight, their charges need `axial_hz`.")
    elif count:
        result = _because(result, "Charges from cores alone need a cloud in its harmonic trap.")
    least = LEAST_PROBABILITY if min_probability is None else min_probability
    listed = result.vortices["probability"].to_numpy() >= least
    return replace(result, vortices=result.vortices.filter(listed))


def _unclipped(frame: Frame, image: np.ndarray) -> Frame:
    """With a likely value for each pixel that was clipped at the top, and so is masked.

    Noise that has lost its bumps but kept its dips would pass for cores. A bump is taken to be
    the higher, the more of its pixels were clipped.
    """
    known = frame.weights > 0
    above = image[~known & np.isfinite(image) & (image > frame.values[known].max())]
    if not len(above):
        return frame
    clipped = ~known & (image == np.median(above))
    weights, values = frame.weights + clipped, np.where(clipped, image, frame.values)
    near = local_mean(clipped, weights, 4)
    spread = np.average(abs(values - local_mean(values, weights, 4)), weights=near * known + 1e-300)
    excess = _BUMP * spread * clipped * local_mean(clipped, weights, 1)
    return replace(frame, values=values + excess, weights=weights)


def _doubt_of_absence(maps: CoreMaps, core_pixels: float | None) -> str:
    """Why an image in which no core is likely does not show that there is none; or empty."""
    widths = (core_pixels / maps.frame.step,) if core_pixels else _USUAL_WIDTHS
    if not maps.is_bounded:
        return "The image shows neither a core, nor one cloud with its edge."
    if min(map(maps.contrast, widths)) < _PLAIN:
        return "Noise or ripples could hide even an empty core."
    if maps.candidates[1].max(initial=0) > _LIFELIKE:
        return "A dip has the shape of a core, but does not stand out from the ripples."
    return ""


def _found(count: int) -> str:
    if not count:
        return "The cloud shows no vortex, and an empty core would have stood out."
    return f"{count} core{'s' * (count > 1)}."


def _because(result: Reconstruction, reason: str) -> Reconstruction:
    return replace(result, reason=f"{result.reason} {reason}")


def _with_charges(
    result: Reconstruction, frame: Frame, maps: CoreMaps, unit: float, seed: int, rotation: int
) -> Reconstruction:
    """The likely cores, placed by the model of a trapped cloud, with the charges that it gives."""
    try:
        cloud = fit_cloud(frame, maps)
    except NotACloudError as error:
        return _because(result, f"Their charges are unknown. {error}")
    cores, z, found = cloud.cores, cloud.places, result.vortices
    chances = np.ones(len(z)) if cores.sharp else found["probability"].to_numpy()[: len(z)]
    doubtful = found.slice(len(found) if cores.sharp else len(z))

    def with_table(charges: ArrayLike, confidence: ArrayLike) -> Reconstruction:
        table = vortex_table(z.real, z.imag, charges, confidence, chances)
        return replace(result, vortices=pa.concat_tables([table, doubtful]))

    result = replace(
        result,
        reason=_found(len(z)),
        centre=(cores.cloud.centre.real, cores.cloud.centre.imag),
        details=result.details | _cloud_details(cloud, unit),
    )
    pixel_x0 = result.pixel_x0 * cores.frame.step
    signs = find_signs(cores, pixel_x0, np.random.default_rng(seed))
    known = signs.known
    # A vortex adds less angular momentum the further out it is.
    shares = (1 - abs(cores.cloud.scaled(z)).clip(0, 1) ** 2) ** 2
    momentum = (known * signs.flow.charges) @ shares
    sense = (-1 if momentum < 0 else 1) * (rotation or 1)
    result = replace(
        result, details=result.details | _balance_details(cores, signs, pixel_x0, sense)
    )
    if signs.flaw:
        reason = f"Their charges are unknown, because Bernoulli's balance fails: {signs.flaw}."
        return _because(with_table(0 * chances, 0.5), reason)
    flow = signs.flow * sense
    result = _because(with_table(known * flow.charges, signs.confidence), _support(signs, known))
    # A stated sense of rotation says nothing of charges that nearly cancel.
    result = replace(result, absolute=bool(rotation and abs(momentum) > shares.sum() / 2))
    if not known.all():
        return result
    if (~maps.visible & (abs(cores.cloud.scaled(maps.frame.image_places)) < 0.9)).any():
        return _because(result, "The field is unknown, since the mask could hide another vortex.")
    psi, gradient = _field(cores, flow, result.image.shape)
    return replace(result, psi=psi * np.sqrt(unit), phase_gradient=gradient / pixel_x0)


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
        "healing_pixels": cores.healing * step,
        "core_depth": cores.depth,
        "noise": cores.noise * cores.peak * step * unit,
        "roughness": cores.roughness,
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
