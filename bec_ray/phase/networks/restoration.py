"""The cloud in the networks' unit and on their grid, with noise, blur and missing pixels undone.

That goes as far as the spectrum of a thermal cloud allows. S is the power of the cloud's ripples,
N that of the noise, and B the camera's transfer function.
"""

from dataclasses import replace

import numpy as np
from scipy import fft
from scipy.sparse.linalg import LinearOperator, cg

from bec_ray.imaging.camera import Camera
from bec_ray.imaging.pixels import fill_nearest
from bec_ray.phase.networks.config import NetworksCalibration
from bec_ray.phase.observation import Cloud, Observation, UnexplainedError
from bec_ray.scenes.thermal import PIXEL_X0

# The networks see this times the density of a cloud of norm 1, which makes ρ₀ about 1.
DENSITY_SCALE = 100.0
_CLEAN = 1e-6  # noise, in the networks' unit of density, that is as good as none


def scale(cloud: Cloud) -> float:
    """From the image's unit to the networks'."""
    return DENSITY_SCALE / cloud.atoms


def exact_cloud(seen: Observation) -> Cloud:
    """The cloud with the moments of every pixel, its faint halo too, as the networks learnt it."""
    image, cloud, pixel_x0 = seen.filled, seen.cloud, seen.camera.pixel_x0
    profiles = [image.sum(axis) - cloud.background * image.shape[axis] for axis in (0, 1)]
    if (total := cloud.atoms / pixel_x0**2) > 1e-9 * abs(cloud.background) * image.size:
        x, y = (float(profile @ np.arange(len(profile))) / total for profile in profiles)
        offsets = (np.arange(n) - at for n, at in zip(image.shape[::-1], (x, y), strict=True))
        if (spread := sum(p @ d**2 for p, d in zip(profiles, offsets, strict=True))) > 0:
            return replace(cloud, centre=(x, y), radius=pixel_x0 * float(np.sqrt(spread / total)))
    raise UnexplainedError("No cloud stands out from the background.")


def resample(
    values: np.ndarray, start: tuple[float, float], spacing: float, shape: tuple[int, ...]
) -> np.ndarray:
    """`values` (..., rows, columns) on a grid of `shape`, from `start` = (column, row) on.

    Sinc interpolation is exact for a band-limited function that vanishes at the frame, and the
    networks' inputs would magnify the error of any lesser method.
    """
    if spacing == 1 and all(float(at).is_integer() for at in start):  # only a cut
        left, top = map(int, start)
        padding = [(max(-at, 0), length) for at, length in zip((top, left), shape, strict=True)]
        padded = np.pad(values, [(0, 0)] * (values.ndim - 2) + padding)
        return padded[..., max(top, 0) :, max(left, 0) :][..., : shape[0], : shape[1]]
    width = max(spacing, 1.0)
    down, across = (
        np.sinc((at + spacing * np.arange(new)[:, None] - np.arange(old)) / width) / width
        for at, new, old in zip(start[::-1], shape, values.shape[-2:], strict=True)
    )
    return down @ values @ across.T


def potential(size: int, centre: tuple[float, float]) -> np.ndarray:
    """V = r²/2 on a square of the networks' pixels, about `centre` = (column, row)."""
    x, y = ((np.arange(size, dtype=np.float32) - at) * PIXEL_X0 for at in centre)
    return (x**2 + y[:, None] ** 2) / 2


def descriptors(density: np.ndarray, radius: float) -> list[float]:
    """Logarithms of what sets one kind of cloud apart from another, on the networks' grid.

    They are its radius, the wavenumber √(∫|∇ρ|² / ∫ρ²) of its ripples, and its contrast, the root
    of ⟨r²⟩ ∫ρ² / (∫ρ)².
    """
    power = float((density**2).sum())
    slopes = sum(float((np.diff(density, axis=axis) ** 2).sum()) for axis in (0, 1))
    contrast = radius / PIXEL_X0 * np.sqrt(power) / abs(float(density.sum()))
    return np.log([radius, np.sqrt(slopes / power) / PIXEL_X0, contrast]).tolist()


def restore_density(image: np.ndarray, camera: Camera, cloud: Cloud) -> tuple[np.ndarray, float]:
    """The cloud's density in the networks' unit, and the root mean square error left in it.

    Wiener's filter is B S / (B² S + N), and it leaves an error of power S N / (B² S + N).
    """
    density = (image - cloud.background) * scale(cloud)
    if cloud.noise * scale(cloud) < _CLEAN and not camera.spread_x0:
        return density, 0.0
    signal, response, noise = _powers(image.shape, camera, cloud)
    share = signal / (response**2 * signal + noise)
    error = float(np.sqrt(noise * share.mean())) / camera.pixel_x0
    return _filtered(density, response * share), error


def noise_within(image: np.ndarray, pixel_x0: float, cloud: Cloud) -> float:
    """The white noise per pixel where the atoms are, from ripples too fine to be the cloud's.

    Counting noise shows there and not in the corners. It is 0 if the pixels are too coarse to tell.
    """
    beyond = np.hypot(*_wavenumbers(image.shape, pixel_x0)) > 5 * cloud.radius
    if beyond.mean() < 0.05:
        return 0.0
    ripples = _filtered(image - cloud.background, beyond)
    inside = cloud.distances(image.shape) * pixel_x0 < cloud.radius
    return float(np.sqrt(np.mean(ripples[inside] ** 2) / beyond.mean()))


def fill(seen: Observation, cloud: Cloud) -> tuple[np.ndarray, np.ndarray]:
    """The image as if all pixels had the cloud's usual weight, and its error in the networks' unit.

    A pixel that is missing, or has a share w < ½ of that weight, takes its likeliest value x. They
    minimise Σ N |F(k)|² / (B² S + N) + Σ (x − pixel)² w/(1 − w), with F the image's transform. The
    error is that of filling the same pixels of a random image with that spectrum.
    """
    assert seen.weights is not None
    shape, camera = seen.image.shape, seen.camera
    inside = cloud.distances(shape) * camera.pixel_x0 < 1.3 * cloud.radius
    share = seen.weights / np.median(seen.weights[inside] if inside.any() else 1).clip(1e-300)
    free = share < 0.5
    trust = share[free] / (1 - share[free])
    signal, response, noise = _powers(shape, camera, cloud)
    weights = noise / (response**2 * signal + noise)

    def pull(values: np.ndarray) -> np.ndarray:
        spread = np.zeros(shape)
        spread[free] = values
        return _filtered(spread, weights)[free] + trust * values

    def solve(whole: np.ndarray) -> np.ndarray:
        filled = fill_nearest(whole, seen.missing)
        system = LinearOperator((len(trust),) * 2, pull, dtype=float)
        excess, _ = cg(system, _filtered(filled, weights)[free], rtol=1e-7, maxiter=200)
        filled[free] -= excess
        return filled

    white = np.random.default_rng(0).standard_normal(shape)
    trial = _filtered(white, response * np.sqrt(signal) / camera.pixel_x0)
    return solve(seen.image - cloud.background) + cloud.background, abs(solve(trial) - trial)


def _powers(
    shape: tuple[int, ...], camera: Camera, cloud: Cloud
) -> tuple[np.ndarray, np.ndarray, float]:
    """S, B and N. S is a fit to simulated clouds, whose ripples end near k = 4 R."""
    k_x, k_y = _wavenumbers(shape, camera.pixel_x0)
    k = np.hypot(k_x, k_y) / cloud.radius
    height, width, end, steepness = NetworksCalibration.shipped().spectrum
    signal = height / cloud.radius**6 * np.exp(-((k / width) ** 2) - (k / end) ** steepness)
    noise = (max(cloud.noise * scale(cloud), _CLEAN) * camera.pixel_x0) ** 2
    return signal, camera.transfer(k_x) * camera.transfer(k_y), noise


def _wavenumbers(shape: tuple[int, ...], pixel_x0: float) -> tuple[np.ndarray, np.ndarray]:
    """k_x and k_y per x₀, which broadcast to the entries of a real 2D Fourier transform."""
    along_y, along_x = fft.fftfreq(shape[0], pixel_x0), fft.rfftfreq(shape[1], pixel_x0)
    return 2 * np.pi * along_x, 2 * np.pi * along_y[:, None]


def _filtered(image: np.ndarray, response: np.ndarray) -> np.ndarray:
    return fft.irfft2(fft.rfft2(image) * response, image.shape)
