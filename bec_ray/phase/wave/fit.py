"""The wave fit from start to end: searches, and the verdict on what they find."""

from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice

import numpy as np
import pyarrow as pa
from threadpoolctl import ThreadpoolController

from bec_ray.imaging.camera import Camera
from bec_ray.pgpe import render, render_slopes
from bec_ray.phase.result import Reconstruction, Verdict
from bec_ray.phase.vortices import find_vortices, in_cloud, phase_gradient, vortex_table
from bec_ray.phase.wave.cutoff import Cloud, UnexplainedError, find_cloud
from bec_ray.phase.wave.likelihood import Likelihood
from bec_ray.phase.wave.search import Search

_ATTEMPTS, _ROUNDS, _ITERATIONS = 12, 80, 50  # their product bounds the time
_DAMPINGS = (0.22, 0.3, 0.15)  # too little leaves walls; too much melts a hot cloud
# The top shell is the faintest part of the density, and the part that a wrong phase cannot hide
# in. Residuals are therefore measured against its power.
_CONVERGED, _PROVEN = 1e-4, 0.05


@dataclass(frozen=True)
class _Fit:
    modes: np.ndarray
    excess: float


def fit_wave(
    image: np.ndarray, weights: np.ndarray | None, camera: Camera, seed: int
) -> Reconstruction:
    """Recover the field of a thermal cloud in a round harmonic trap.

    `weights` are the pixels' inverse variances up to a factor, 0 for a pixel to ignore, or None.
    """
    # The matrices are small, so BLAS threads only add waiting, and make results depend on them.
    with _thread_pools().limit(limits=1, user_api="blas"):
        try:
            usable, offset, unit = _standardise(image, weights)
            cloud = find_cloud(usable, weights, camera)
            solver = _Solver(cloud, seed)
            fit = solver.solve()
            verdict, reason = solver.judge(fit)
        except UnexplainedError as error:
            return Reconstruction.undetermined(image, str(error), "wave", camera.pixel_x0)
        expansion = cloud.expansion
        pixel_x0, modes = expansion.camera.pixel_x0, fit.modes * np.sqrt(unit)
        if abs(pixel_x0 / camera.pixel_x0 - 1) > 1e-3:
            reason += f" The image fixes the pixel at {pixel_x0:.5g} oscillator lengths."
        psi = render(modes, image.shape, pixel_x0, expansion.centre)
        slopes = render_slopes(modes, image.shape, pixel_x0, expansion.centre)
        return Reconstruction(
            image,
            psi,
            phase_gradient(psi, slopes),
            _vortices(modes, cloud, confidence=1.0 if verdict == "certified" else np.nan),
            verdict,
            reason,
            "wave",
            pixel_x0,
            centre=expansion.centre,
            details={
                "e_cut": cloud.count + 1,
                "background": offset + unit * expansion.background,
                "total": float(np.vdot(modes, modes).real),
                "residual": solver.residual(fit),
                "iterations": solver.iterations,
            },
        )


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _standardise(image: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, float, float]:
    """The image scaled to [0, 1], its offset and its unit. Ignored pixels copy a neighbour."""
    if min(image.shape) < 16:
        raise UnexplainedError(f"An image of {image.shape} pixels is too small to resolve a cloud.")
    if weights is not None:
        from scipy.ndimage import distance_transform_edt

        nearest = distance_transform_edt(weights == 0, return_distances=False, return_indices=True)
        image = image[tuple(nearest)]
    offset, unit = float(image.min()), float(np.ptp(image))
    if not unit > 0:
        raise UnexplainedError("The image is blank: it holds no cloud.")
    return (image - offset) / unit, offset, unit


class _Solver:
    def __init__(self, cloud: Cloud, seed: int) -> None:
        self.cloud, self.iterations = cloud, 0
        self._search, self._likelihood = Search(cloud), Likelihood(cloud)
        self._random = np.random.default_rng(seed)
        self._top = cloud.expansion.power[-1]
        # The right field leaves a χ² of `freedom`, and the noise is known from six shells only.
        self._acceptable = 1.4 * cloud.noise * self._likelihood.freedom + _CONVERGED * self._top

    def solve(self) -> _Fit:
        """Search from fresh starts until a field explains the image; else return the best."""
        fits: list[_Fit] = []
        for damping in islice(cycle(_DAMPINGS), _ATTEMPTS):
            fits.append(self._attempt(damping))
            best = min(fits, key=lambda fit: fit.excess)
            # Where noise is uneven, the same small excess twice is as low as it goes.
            twice = (
                sum(fit.excess < min(1.1 * best.excess, _PROVEN * self._top) for fit in fits) > 1
            )
            if best.excess <= self._acceptable or twice:
                break
        return best

    def _attempt(self, damping: float) -> _Fit:
        self._search.restart(self._random)
        threshold, fits = 5e-5 + 2 * self._search.noise_gap, []
        for done in range(1, _ROUNDS + 1):
            gap = self._search.wander(_ITERATIONS, damping)
            self.iterations += _ITERATIONS
            if gap < threshold or done % (_ROUNDS // 2) == 0:
                fits.append(self._refine())
                if fits[-1].excess <= self._acceptable or (threshold := threshold / 10) < 1e-8:
                    break
        return min(fits, key=lambda fit: fit.excess)

    def _refine(self) -> _Fit:
        modes = self._search.settle()
        excess = self._likelihood.excess(modes)[0]
        # The working grid is exact for a clean image; any other needs the true likelihood.
        if not self._search.is_exact and self._acceptable < excess < 10 * self._top:
            modes = self._likelihood.polish(modes, 300)
            excess = self._likelihood.excess(modes)[0]
        return _Fit(modes, excess)

    def residual(self, fit: _Fit) -> float:
        """The root of the summed squared residuals, over that of the squared density."""
        expansion = self.cloud.expansion
        return float(np.sqrt((fit.excess + expansion.unexplained) / expansion.power.sum()))

    def judge(self, fit: _Fit) -> tuple[Verdict, str]:
        residual = self.residual(fit)
        proven = fit.excess <= _PROVEN * self._top and self.cloud.contrast > 300 and residual < 0.02
        if not proven and not fit.excess <= self._acceptable:
            raise UnexplainedError(
                f"No field explained the image in {self.iterations} iterations: the best left a "
                f"residual of {residual:.1e}. Check the pixel size and the blur; the image may "
                "also be too noisy, cropped or coarse."
            )
        if not _is_generic(fit.modes):
            raise UnexplainedError(
                "The cloud is too cold or too regular for the wave fit: fields with other "
                "charges may have the same density."
            )
        field = f"A field with cutoff {self.cloud.count + 1} explains the image"
        if proven:
            return "certified", f"{field} to a residual of {residual:.0e}."
        return "estimated", f"{field} within its noise, which is too strong for a proof."


def _is_generic(modes: np.ndarray) -> bool:
    """Whether the top shell is spread over its modes, as a thermal field's is.

    A density fixes its field unless the field is a product, as of single vortices, when any
    factor may be conjugated. Such a field's top shell has one angular momentum, or one n_x.
    """
    count = len(modes)
    n_x = np.arange(count)
    top = modes[n_x, count - 1 - n_x]
    angular_momentum = np.diag(1j * np.sqrt(n_x[1:] * (count - n_x[1:])), -1)
    rotating = np.linalg.eigh(angular_momentum)[1].conj().T @ top
    largest_share = max(abs(top).max(), abs(rotating).max()) ** 2 / np.vdot(top, top).real
    return bool(count >= 8 and largest_share < 0.7)


def _vortices(modes: np.ndarray, cloud: Cloud, confidence: float) -> pa.Table:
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
    return vortex_table(x, y, found["charge"], confidence).filter(seen)
