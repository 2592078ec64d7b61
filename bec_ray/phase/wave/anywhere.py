"""The general fit of one observation, from its picture to a reconstruction."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bec_ray.core.vortices import phase_gradient
from bec_ray.phase.observation import Observation, UnexplainedError
from bec_ray.phase.result import Reconstruction
from bec_ray.phase.wave.general import GeneralFit, fit_general
from bec_ray.phase.wave.odds import GeneralCalibration, find_zeros
from bec_ray.phase.wave.picture import Picture
from bec_ray.phase.wave.posterior import Posterior
from bec_ray.phase.wave.release import Flight, Release
from bec_ray.phase.wave.spectrum import survey_modes


@dataclass(frozen=True)
class Answer:
    """`margin` is the nats by which the `release` beats that of the conjugate field."""

    seen: Observation
    fit: GeneralFit
    release: Release | None = None
    margin: float = 0.0

    @classmethod
    def of(cls, seen: Observation, picture: Picture, seed: int, guided: bool) -> Self:
        experiment = seen.experiment
        posterior = Posterior(*survey_modes(picture, experiment.has_scale))
        trapped = posterior.modes.kind == "oscillator"
        guide = _guide if guided and trapped and not posterior.hides else None
        return cls.released(seen, fit_general(posterior, np.random.default_rng(seed), guide))

    @classmethod
    def released(cls, seen: Observation, fit: GeneralFit) -> Self:
        """With the field at release, if the experiment says how the gas flew."""
        experiment, posterior = seen.experiment, fit.posterior
        tof_ms, axial_hz, atoms = (
            experiment.flight.tof_ms,
            experiment.trap.axial_hz,
            experiment.gas.atoms,
        )
        if not (posterior.modes.kind == "oscillator" and tof_ms and axial_hz and atoms):
            return cls(seen, fit)
        axial = 2e-3 * np.pi * axial_hz * tof_ms / _time(seen)
        flight = Flight(posterior, _time(seen), axial, atoms * experiment.coupling)
        release, margin = flight.solve(fit.best.field)
        best = posterior.polish(posterior.project(release.flown), 0)
        return cls(seen, replace(fit, best=best), release, margin)

    @property
    def _centre(self) -> np.ndarray:
        """The trap's (y, x) in the picture's frame."""
        shift = self.release.shift if self.release else 0
        return np.array([axis.centre for axis in self.fit.posterior.axes]) + shift

    def describe(self, blank: Reconstruction) -> Reconstruction:
        fit, limits, (_, offset, unit) = self.fit, GeneralCalibration.shipped(), self.seen.scaled
        posterior, picture, shape = fit.posterior, fit.posterior.picture, blank.image.shape
        agree = f"independent searches agree on {fit.agreement:.0%} of the cloud"
        if posterior.hides and not fit.settled:  # a wall then costs little, and goes unnoticed
            raise UnexplainedError(
                f"The lens cuts off the cloud's finest ripples, and {agree}. Use a finer lens, or "
                "let the cloud expand."
            )
        zeros = find_zeros(fit)
        vortices = limits.table(zeros, picture.pixels(zeros.places, shape))
        signed = np.count_nonzero(vortices["charge"].to_numpy())
        if signed <= limits.least_signed * len(vortices) or limits.refuses(fit):
            raise UnexplainedError(
                f"No field explained the image: {agree}, and the best leaves χ² = {fit.misfit:.1f} "
                "per point. The image is too noisy or blurred, the blur is wrong, or the gas is "
                "not flat."
            )
        amplitudes = fit.best.modes * np.sqrt(unit * picture.usual)

        def rendered(*slopes: bool) -> np.ndarray:
            axes = zip(posterior.axes, picture.axes, slopes, strict=True)
            down, across = (axis.functions(x, slope) for axis, x, slope in axes)
            return picture.upright(down.T @ amplitudes @ across, shape)

        psi, d_dx, d_dy = rendered(False, False), rendered(False, True), rendered(True, False)
        cos, sin = np.cos(picture.angle), np.sin(picture.angle)
        slopes = np.array([cos * d_dx - sin * d_dy, sin * d_dx + cos * d_dy])
        y, x = self._centre
        centre = picture.pixels(complex(x, y), shape)
        details = {
            "modes": posterior.modes.kind,
            "cutoff_width": posterior.modes.width,
            "optical_density": float(posterior.depth),
            "background": float(offset + unit * (picture.level + picture.usual * posterior.level)),
            "total": float((abs(psi) ** 2).sum() * blank.pixel_x0**2),
            "noise": picture.noise,
            "agreement": fit.agreement,
            "misfit": fit.misfit,
        }
        noise = f"its noise of {picture.noise:.1%}"
        reason = f"A thermal field explains the image within {noise}, and {agree}."
        if not fit.settled:
            reason = f"Whole regions may have their charges reversed: {agree}."
        result = replace(
            blank,
            psi=psi,
            phase_gradient=phase_gradient(psi, slopes) * picture.pixel / blank.pixel_x0,
            vortices=vortices,
            verdict="estimated",
            reason=reason,
            centre=(float(centre.real), float(centre.imag)),
            details=details,
        )
        return self._flown(result, limits) if self.seen.experiment.flight.tof_ms else result

    def _flown(self, result: Reconstruction, limits: GeneralCalibration) -> Reconstruction:
        """The chirp of the expansion has a sign, so only an absolute field gets it."""
        if self.release is None or self.margin < limits.least_margin:
            why = (
                "The flight hides the overall sign"
                if self.release
                else "The sign needs `axial_hz` and `atoms`"
            )
            return replace(
                result, reason=f"{result.reason} {why}, so psi lacks the expansion's flow."
            )
        seen, picture = self.seen, self.fit.posterior.picture
        time, growth, shape = _time(seen), seen.experiment.growth or 1, result.psi.shape
        centre = result.centre or (0, 0)
        offsets = [np.arange(n) - at for n, at in zip(shape[::-1], centre, strict=True)]
        places = np.array(np.meshgrid(*offsets)) * picture.pixel
        return replace(
            result,
            psi=result.psi * np.exp(0.5j * time * (places**2).sum(axis=0)),
            phase_gradient=result.phase_gradient + time / growth * places,
            absolute=True,
            reason=f"{result.reason} The flight gives the overall sign.",
            details=result.details | {"margin": self.margin},
        )


def _time(seen: Observation) -> float:
    """Of the flight, in 1/ω."""
    return float(np.sqrt((seen.experiment.growth or 1) ** 2 - 1))


def _guide(density: np.ndarray, error: float, pixel_x0: float, view: int) -> np.ndarray:
    from bec_ray.phase.guide import guess_phase  # which loads torch

    return guess_phase(density, error, pixel_x0, view)
