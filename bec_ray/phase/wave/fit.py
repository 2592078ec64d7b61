"""The wave fit from start to end: which search an image needs, and the verdict on its answer."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.random import default_rng
from threadpoolctl import ThreadpoolController

from bec_ray.core.vortices import (
    LEAST_CONFIDENCE,
    find_vortices,
    in_cloud,
    phase_gradient,
    places_of,
    vortex_table,
)
from bec_ray.pgpe import render, render_slopes
from bec_ray.phase.methods import Evidence, Method
from bec_ray.phase.observation import Cloud, UnexplainedError, moments
from bec_ray.phase.result import Reconstruction, Verdict
from bec_ray.phase.wave.confidence import WaveCalibration
from bec_ray.phase.wave.cutoff import (
    ExpandedCloud,
    find_cutoff,
    fit_faint_cutoff,
    looks_thermal,
    survey,
)
from bec_ray.phase.wave.exact import ExactSolver, is_generic
from bec_ray.phase.wave.noise import Noise, measure_noise, smooth_background
from bec_ray.phase.wave.noisy import NoisyFit, fit_noisy, fit_quickly, locate

if TYPE_CHECKING:
    from bec_ray.phase.wave.anywhere import Answer
    from bec_ray.phase.wave.picture import Picture

_LIGHT, _HEAVY = 0.06, 0.075  # noise in which short searches may do, and only a sharp cutoff helps
_HIDING = 0.13  # a blur, in x₀
_HOPELESS = 0.003  # the noise of a pixel as wide as the cloud's radius, for the general fit
_SHARP = 300  # the least contrast of a cutoff at which a residual can prove a field
_TOO_REGULAR = (
    "The cloud is too cold or too regular for the wave fit: fields with other charges may have "
    "the same density."
)


@dataclass(frozen=True)
class Field:
    """An answer in the standardised image's unit. `noisy` is None if it is proven."""

    cloud: ExpandedCloud
    modes: np.ndarray
    verdict: Verdict
    reason: str
    details: dict[str, Any]
    noisy: NoisyFit | None = None


class _Prepared(NamedTuple):
    """The image is `offset` + `unit` × this one, which spans 0 to 1 and has no missing pixel."""

    image: np.ndarray
    weights: np.ndarray | None  # for a proof
    offset: float
    unit: float
    start: Cloud
    cut: ExpandedCloud | None  # if a cutoff is plain to see


def _stage[T](work: Callable[[WaveFit], T]) -> cached_property[T]:
    """A cached property that keeps a refusal too, so that no search is run twice."""

    def once(fit: WaveFit) -> T:
        if refusal := vars(fit).get(key := f"{work.__name__}_refusal"):
            raise refusal
        try:
            return work(fit)
        except UnexplainedError as error:
            vars(fit)[key] = error
            raise

    return cached_property(once)


class WaveFit(Method):
    """The whole field of a thermal cloud.

    A sharp cutoff in a round trap allows a proof, and helps through much noise. The general fit
    needs neither.
    """

    name, needs_trap = "wave", False

    @property
    def objection(self) -> str:
        experiment = self.observation.experiment
        if experiment.flight.tof_ms and not experiment.growth:
            return 'After a flight it needs a round trap of known frequency. Use method "flow".'
        return super().objection

    def shows(self, evidence: Evidence) -> bool:
        """By the ripples and the halo, which show a thermal gas even where no search succeeds."""
        with _one_thread():
            with suppress(UnexplainedError):
                if evidence is Evidence.PROOF:
                    return self._proven is not None
                cloud = self._faint[0]
                if evidence is Evidence.CONSISTENCY or looks_thermal(cloud, most_halo=1.5):
                    return True
            with suppress(UnexplainedError):
                if evidence is not Evidence.PROOF and self._invites_general:
                    return self.result.verdict != "undetermined"
        return False

    def solve(self) -> Reconstruction:
        """The quickest way that settles the field, or else the first that gives a rough one."""
        with _one_thread():
            if proven := self._proven:
                return self._result(proven)
            with suppress(UnexplainedError):
                noise = self._faint[1].share
                if not self._is_blurred and noise < _LIGHT and (quick := self._quick()):
                    return self._result(quick)
                if noise > _HEAVY or self._is_blurred:
                    return self._result(self.estimate)
            with suppress(UnexplainedError):
                if self.general.fit.settled:
                    return self.general.describe(self.undetermined(""))
            try:
                return self._result(self.estimate)
            except UnexplainedError:
                if self._is_round and not self._invites_general:
                    raise
            return self.general.describe(self.undetermined(""))

    @property
    def _is_round(self) -> bool:
        return self.observation.experiment.trapped and self.observation.experiment.trap.round

    @property
    def _is_blurred(self) -> bool:
        """So much that ripples are hidden, by a blur that is not a pupil's."""
        return self.observation.camera.psf_x0 > _HIDING and not self.observation.experiment.pupil_um

    @_stage
    def _picture(self) -> Picture:
        from bec_ray.phase.wave.picture import Picture  # a clean image need not wait for scipy

        seen = self.observation
        return Picture.of(seen, seen.scaled[0], seen.experiment.growth or 1)

    @property
    def _invites_general(self) -> bool:
        return (
            self._picture.speckled
            and self._picture.noise * self._picture.pixel < _HOPELESS * self._picture.size
        )

    @_stage
    def general(self) -> Answer:
        from bec_ray.phase.wave.anywhere import Answer

        if not self._invites_general:
            raise UnexplainedError(
                "The density shows no speckles of a thermal gas well above its noise."
            )
        return Answer.of(self.observation, self._picture, self.seed, self.guided)

    @_stage
    def _prepared(self) -> _Prepared:
        """A smooth background is looked for only where a uniform one leaves no sharp cutoff."""
        seen, start = self.observation, self.observation.cloud
        image, offset, unit = seen.scaled
        # Weighted fits are slow, and only an image that could be proven repays them.
        weights = seen.weights if seen.white_noise < 0.002 * unit else None
        look = find_cutoff if seen.white_noise < 0.0045 * unit else lambda *_: None
        cut = look(image, weights, seen.camera, start)
        if (cut is None or cut.contrast < _SHARP) and (
            background := smooth_background(image, seen.camera.pixel_x0)
        ) is not None:
            image, offset = image - background, offset + unit * float(background.max())
            centre, radius = moments(image, seen.camera.pixel_x0)
            start = replace(start, centre=centre, radius=radius)
            cut = look(image, weights, seen.camera, start)
        return _Prepared(image, weights, offset, unit, start, cut)

    @_stage
    def _proven(self) -> Field | None:
        if not self._is_round:
            return None
        camera, (image, weights, _, _, start, cloud) = self.observation.camera, self._prepared
        # Whether the pixels are points or areas shows in so clean an image, so both are tried.
        for other in (None, replace(camera, binned=not camera.binned)):
            cloud = cloud if other is None else find_cutoff(image, weights, other, start)
            if cloud is None or cloud.contrast < _SHARP:
                break
            solver = ExactSolver(cloud, self.seed)
            if solver.is_proven(fit := solver.solve()):
                if not is_generic(fit.modes):
                    raise UnexplainedError(_TOO_REGULAR)
                residual = solver.residual(fit)
                reason = f"{_explains(cloud)} to a residual of {residual:.0e}."
                details = {"residual": residual, "iterations": solver.iterations}
                return Field(cloud, fit.modes, "certified", reason, details)
        return None

    @_stage
    def _faint(self) -> tuple[ExpandedCloud, Noise]:
        if not self._is_round:
            raise UnexplainedError("A sharp cutoff needs a gas in a round harmonic trap.")
        seen, prepared = self.observation, self._prepared
        _ = self._proven  # a cloud that is too regular for a proof is so for an estimate too
        wide = survey(prepared.image, seen.camera, prepared.start, prepared.cut)
        if seen.weights is not None:
            wide = wide.inpainted(seen.missing)
        noise = measure_noise(wide, seen.weights)
        return fit_faint_cutoff(wide, noise.mean, prepared.cut), noise

    def _quick(self) -> Field | None:
        cloud, noise = self._faint
        profile = noise.profile(cloud.expansion, self.observation.weights)
        fit = fit_quickly(cloud, profile, default_rng(self.seed))
        return self._judged(fit, noise) if fit else None

    @_stage
    def estimate(self) -> Field:
        (cloud, noise), seen, cut = self._faint, self.observation, self._prepared.cut
        limits = WaveCalibration.shipped()
        signal_to_noise = (cloud.occupation or 0) / noise.typical**0.5 / seen.camera.pixel_x0
        if signal_to_noise < limits.least_signal_to_noise:
            bearable = noise.share * signal_to_noise / limits.least_signal_to_noise
            raise UnexplainedError(
                f"The noise is {noise.share:.0%} of the density, and this cloud's phase needs it "
                f"under about {bearable:.0%}. Image more atoms, or with more light."
            )
        profile, random = noise.profile(cloud.expansion, seen.weights), default_rng(self.seed)
        if cut is None or cut.count != cloud.count:
            cloud = locate(cloud, profile, random)
        return self._judged(fit_noisy(cloud, profile, random), noise)

    def _judged(self, fit: NoisyFit, noise: Noise) -> Field:
        limits = WaveCalibration.shipped()
        if limits.refuses(fit):
            raise UnexplainedError(
                f"No field explained the image: independent searches agree to {fit.agreement:.2f}, "
                f"and the best leaves χ² = {fit.misfit:.1f} per degree of freedom. The image is "
                "too noisy or blurred, or the pixel size or the blur is wrong."
            )
        if not is_generic(fit.modes):
            raise UnexplainedError(_TOO_REGULAR)
        agree = f"independent searches agree to {fit.agreement:.2f}"
        reason = f"{_explains(fit.cloud)} within its noise of {noise.share:.1%}, and {agree}."
        if fit.misfit > limits.rough_misfit or fit.agreement < limits.least_agreement:
            reason = (
                f"The field is only rough: {agree}, and the best leaves χ² = "
                f"{fit.misfit:.1f} per degree of freedom. Go by each vortex's confidence."
            )
        details = {"noise": noise.share, "agreement": fit.agreement, "misfit": fit.misfit}
        details["iterations"] = fit.iterations
        return Field(fit.cloud, fit.modes, "estimated", reason, details, fit)

    def _result(self, field: Field) -> Reconstruction:
        seen, offset, unit = self.observation, self._prepared.offset, self._prepared.unit
        expansion, shape, reason = field.cloud.expansion, seen.image.shape, field.reason
        pixel_x0, modes = expansion.camera.pixel_x0, field.modes * np.sqrt(unit)
        if abs(pixel_x0 / seen.camera.pixel_x0 - 1) > 1e-3:
            reason += f" The image fixes the pixel at {pixel_x0:.5g} oscillator lengths."
        psi = render(modes, shape, pixel_x0, expansion.centre)
        slopes = render_slopes(modes, shape, pixel_x0, expansion.centre)
        details = {
            "e_cut": field.cloud.count + 1,
            "background": offset + unit * expansion.background,
            "total": float(np.vdot(modes, modes).real),
            "binned": expansion.camera.binned,
        }
        return Reconstruction(
            seen.image,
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


def _explains(cloud: ExpandedCloud) -> str:
    return f"A field with cutoff {cloud.count + 1} explains the image"


def _one_thread() -> AbstractContextManager[object]:
    """The matrices are small, so BLAS threads only add waiting, and change the rounding."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _rated(field: Field) -> pa.Table:
    found = field_vortices(field.modes, field.cloud)
    if field.noisy is None:
        return found
    z, expansion = places_of(found), field.cloud.expansion
    at = (z - complex(*expansion.centre)) * expansion.camera.pixel_x0
    chance = WaveCalibration.shipped().confidence(field.noisy, at.real, at.imag)
    charge = found["charge"].to_numpy() * (chance >= LEAST_CONFIDENCE)
    return vortex_table(z.real, z.imag, charge, chance)


def field_vortices(modes: np.ndarray, cloud: ExpandedCloud) -> pa.Table:
    """The field's vortices in the image's pixels, found on a grid 0.05 to 0.1 lengths fine."""
    expansion = cloud.expansion
    pixel_x0, (rows, columns) = expansion.camera.pixel_x0, expansion.image.shape
    step = 1 / np.ceil(pixel_x0 / 0.1) if pixel_x0 > 0.05 else np.floor(0.1 / pixel_x0)
    centre, reach = np.array(expansion.centre), (np.sqrt(2 * cloud.count) + 2) / pixel_x0
    corner, side = np.floor(centre - reach), int(2 * reach / step) + 2
    psi = render(modes, (side, side), pixel_x0 * step, tuple((centre - corner) / step))
    found = find_vortices(psi)
    inside = in_cloud(places_of(found), abs(psi) ** 2, pixel_x0 * step)
    x, y = corner[:, None] + step * np.array([found["x"], found["y"]])
    seen = (x >= 0) & (x <= columns - 1) & (y >= 0) & (y <= rows - 1)
    return vortex_table(x, y, found["charge"]).filter(seen & inside)
