"""The wave fit from start to end: which search an image needs, and the verdict on its answer."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.random import default_rng
from threadpoolctl import ThreadpoolController

from bec_ray.imaging.camera import Camera
from bec_ray.imaging.defects import fill_nearest
from bec_ray.pgpe import render, render_slopes
from bec_ray.phase.result import Reconstruction, Verdict
from bec_ray.phase.vortices import (
    LEAST_CONFIDENCE,
    find_vortices,
    in_cloud,
    phase_gradient,
    vortex_table,
)
from bec_ray.phase.wave.background import smooth_background
from bec_ray.phase.wave.confidence import confidence
from bec_ray.phase.wave.cutoff import Cloud, UnexplainedError, find_cliff, survey
from bec_ray.phase.wave.exact import ExactSolver, is_generic
from bec_ray.phase.wave.faint import find_faint_cliff, looks_thermal
from bec_ray.phase.wave.locate import locate
from bec_ray.phase.wave.noise import Noise, measure_noise
from bec_ray.phase.wave.noisy import NoisyFit, fit_noisy

_SHARP = 300  # the least contrast of a cliff at which a residual can prove a field
# Without and with hidden ripples, since the lifted search goes on from searches that agree less.
_LEAST_AGREEMENT = {False: 0.76, True: 0.35}
_ROUGH_MISFIT, _WORST_MISFIT = 1.3, 1.5  # χ² per degree of freedom
# Where the optics are slightly misstated, all searches may find the field, and it still fits badly.
_UNANIMOUS, _WORST_UNANIMOUS_MISFIT = 0.98, 3.0
_LEAST_CLARITY = 3.7  # below it, independent searches agree on fields that are wrong
_TOO_REGULAR = (
    "The cloud is too cold or too regular for the wave fit: fields with other charges may have "
    "the same density."
)


@dataclass(frozen=True)
class Field:
    """An answer in the standardised image's unit. `noisy` is None if it is proven."""

    cloud: Cloud
    modes: np.ndarray
    verdict: Verdict
    reason: str
    details: dict[str, Any]
    noisy: NoisyFit | None = None


def fit_wave(
    image: np.ndarray, weights: np.ndarray | None, camera: Camera, seed: int
) -> Reconstruction:
    """Recover the field of a thermal cloud in a round harmonic trap.

    `weights` are the pixels' inverse variances up to a factor, 0 for a pixel to ignore, or None.
    """
    fit = WaveFit(image, weights, camera, seed)
    return fit.proven() or fit.estimated()


class WaveFit:
    """The two stages apart: `proven` is quick on any image, and `estimated` takes seconds."""

    def __init__(
        self, image: np.ndarray, weights: np.ndarray | None, camera: Camera, seed: int
    ) -> None:
        self._image, self._weights, self._camera, self._seed = image, weights, camera, seed
        self._cliff: Cloud | None = None
        self._refusal: UnexplainedError | None = None

    def proven(self) -> Reconstruction | None:
        with _one_thread():
            try:
                field = self._prove()
            except UnexplainedError as error:
                self._refusal, field = error, None
            return self._result(field) if field else None

    def is_plainly_thermal(self) -> bool:
        """Whether the cloud is far from any cold one. To be called once `proven` has given None."""
        with _one_thread():
            try:
                return looks_thermal(self._faint[0], most_halo=1.5)
            except UnexplainedError as error:
                self._refusal = error
                return False

    def estimated(self) -> Reconstruction:
        """To be called once `proven` has given None."""
        with _one_thread():
            try:
                return self._result(self.estimate())
            except UnexplainedError as error:
                pixel_x0 = self._camera.pixel_x0
                return Reconstruction.undetermined(self._image, str(error), "wave", pixel_x0)

    def _prove(self) -> Field | None:
        self._usable, self._offset, self._unit = _standardise(self._image, self._weights)
        camera = self._camera
        # Weighted fits are slow, and only an image that could be proven repays them.
        weights = self._weights if _corner_noise(self._usable) < 0.002 else None
        self._cliff = find_cliff(self._usable, weights, camera)
        if self._cliff is None or self._cliff.contrast < _SHARP:
            background = smooth_background(self._usable, camera.pixel_x0)
            if background is not None:
                self._usable = self._usable - background
                self._offset += self._unit * float(background.max())
                self._cliff = find_cliff(self._usable, weights, camera)
        cloud = self._cliff
        # Whether the pixels are points or areas shows in so clean an image, so both are tried.
        for other in (None, replace(camera, binned=not camera.binned)):
            cloud = cloud if other is None else find_cliff(self._usable, weights, other)
            if cloud is None or cloud.contrast < _SHARP:
                break
            solver = ExactSolver(cloud, self._seed)
            if solver.is_proven(fit := solver.solve()):
                if not is_generic(fit.modes):
                    raise UnexplainedError(_TOO_REGULAR)
                residual = solver.residual(fit)
                reason = f"{_explains(cloud)} to a residual of {residual:.0e}."
                details = {"residual": residual, "iterations": solver.iterations}
                return Field(cloud, fit.modes, "certified", reason, details)
        return None

    @cached_property
    def _faint(self) -> tuple[Cloud, Noise]:
        if self._refusal is not None:
            raise self._refusal
        wide = survey(self._usable, self._camera, self._cliff)
        if self._weights is not None:
            wide = wide.inpainted(self._weights == 0)
        noise = measure_noise(wide, self._weights)
        return find_faint_cliff(wide, noise.mean, self._cliff), noise

    def estimate(self) -> Field:
        cloud, noise = self._faint
        # A top mode's occupation, over the noise in the atoms of a unit area.
        clarity = (cloud.occupation or 0) / noise.typical**0.5 / self._camera.pixel_x0
        if clarity < _LEAST_CLARITY:
            bearable = noise.share * clarity / _LEAST_CLARITY
            raise UnexplainedError(
                f"The noise is {noise.share:.0%} of the density, and this cloud's phase needs it "
                f"under about {bearable:.0%}. Image more atoms, or with more light."
            )
        profile, random = noise.profile(cloud.expansion, self._weights), default_rng(self._seed)
        if self._cliff is None or self._cliff.count != cloud.count:
            cloud = locate(cloud, profile, random)
        fit = fit_noisy(cloud, profile, random)
        worst = _WORST_UNANIMOUS_MISFIT if fit.agreement > _UNANIMOUS else _WORST_MISFIT
        if fit.agreement < _LEAST_AGREEMENT[fit.blurred] or fit.misfit > worst:
            raise UnexplainedError(
                f"No field explained the image: independent searches agree to {fit.agreement:.2f}, "
                f"and the best leaves χ² = {fit.misfit:.1f} per degree of freedom. The image is "
                "too noisy or blurred, or the pixel size or the blur is wrong."
            )
        if not is_generic(fit.modes):
            raise UnexplainedError(_TOO_REGULAR)
        agree = f"independent searches agree to {fit.agreement:.2f}"
        reason = f"{_explains(fit.cloud)} within its noise of {noise.share:.1%}, and {agree}."
        if fit.misfit > _ROUGH_MISFIT or fit.agreement < _LEAST_AGREEMENT[False]:
            reason = (
                f"The field is only rough: {agree}, and the best leaves χ² = "
                f"{fit.misfit:.1f} per degree of freedom. Go by each vortex's confidence."
            )
        details = {"noise": noise.share, "agreement": fit.agreement, "misfit": fit.misfit}
        details["iterations"] = fit.iterations
        return Field(fit.cloud, fit.modes, "estimated", reason, details, fit)

    def _result(self, field: Field) -> Reconstruction:
        expansion, shape, reason = field.cloud.expansion, self._image.shape, field.reason
        pixel_x0, modes = expansion.camera.pixel_x0, field.modes * np.sqrt(self._unit)
        if abs(pixel_x0 / self._camera.pixel_x0 - 1) > 1e-3:
            reason += f" The image fixes the pixel at {pixel_x0:.5g} oscillator lengths."
        psi = render(modes, shape, pixel_x0, expansion.centre)
        slopes = render_slopes(modes, shape, pixel_x0, expansion.centre)
        details = {
            "e_cut": field.cloud.count + 1,
            "background": self._offset + self._unit * expansion.background,
            "total": float(np.vdot(modes, modes).real),
            "binned": expansion.camera.binned,
        }
        return Reconstruction(
            self._image,
            psi,
            phase_gradient(psi, slopes),
            _rated(field),
            field.verdict,
            reason,
            "wave",
            pixel_x0,
            centre=expansion.centre,
            details=details | field.details,
        )


def _explains(cloud: Cloud) -> str:
    return f"A field with cutoff {cloud.count + 1} explains the image"


def _one_thread() -> AbstractContextManager[object]:
    """The matrices are small, so BLAS threads only add waiting, and change the rounding."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _standardise(image: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, float, float]:
    """The image scaled to [0, 1], its offset and its unit. Ignored pixels copy a neighbour."""
    if min(image.shape) < 16:
        raise UnexplainedError(f"An image of {image.shape} pixels is too small to resolve a cloud.")
    if weights is not None:
        image = fill_nearest(image, weights == 0)
    offset, unit = float(image.min()), float(np.ptp(image))
    if not unit > 0:
        raise UnexplainedError("The image is blank: it holds no cloud.")
    return (image - offset) / unit, offset, unit


def _corner_noise(image: np.ndarray) -> float:
    """The noise in the quietest corner, from fourth differences, which hardly see a cloud."""
    ends = np.s_[:12], np.s_[-12:]
    return min(float(np.diff(image[y, x], 4).std()) for y in ends for x in ends) / np.sqrt(70)


def _rated(field: Field) -> pa.Table:
    found = field_vortices(field.modes, field.cloud)
    if field.noisy is None:
        return found
    x, y, charge = (found[name].to_numpy() for name in ("x", "y", "charge"))
    (column, row), camera = field.cloud.expansion.centre, field.cloud.expansion.camera
    chance = confidence(field.noisy, (x - column) * camera.pixel_x0, (y - row) * camera.pixel_x0)
    return vortex_table(x, y, charge * (chance >= LEAST_CONFIDENCE), chance)


def field_vortices(modes: np.ndarray, cloud: Cloud) -> pa.Table:
    """The field's vortices in the image's pixels, found on a grid 0.05 to 0.1 lengths fine."""
    expansion = cloud.expansion
    pixel_x0, (rows, columns) = expansion.camera.pixel_x0, expansion.image.shape
    step = 1 / np.ceil(pixel_x0 / 0.1) if pixel_x0 > 0.05 else np.floor(0.1 / pixel_x0)
    centre, reach = np.array(expansion.centre), (np.sqrt(2 * cloud.count) + 2) / pixel_x0
    corner, side = np.floor(centre - reach), int(2 * reach / step) + 2
    psi = render(modes, (side, side), pixel_x0 * step, tuple((centre - corner) / step))
    found = in_cloud(find_vortices(psi), abs(psi) ** 2, pixel_x0 * step)
    x, y = corner[:, None] + step * np.array([found["x"], found["y"]])
    seen = (x >= 0) & (x <= columns - 1) & (y >= 0) & (y <= rows - 1)
    return vortex_table(x, y, found["charge"]).filter(seen)
