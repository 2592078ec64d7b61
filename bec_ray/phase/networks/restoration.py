"""Undoing noise, blur and missing pixels, as far as the spectrum of a thermal cloud allows.

S is the power of the cloud's ripples, N that of the noise, and B the camera's transfer function.
"""

import numpy as np
from scipy import fft
from scipy.sparse.linalg import LinearOperator, cg

from bec_ray.imaging.camera import Camera
from bec_ray.imaging.defects import fill_nearest
from bec_ray.phase.networks.cloud import scale
from bec_ray.phase.observation import Cloud, Observation

_CLEAN = 1e-6  # noise, in the networks' unit of density, that is as good as none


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
    signal = 860 / cloud.radius**6 * np.exp(-((k / 1.42) ** 2) - (k / 3.4) ** 14)
    noise = (max(cloud.noise * scale(cloud), _CLEAN) * camera.pixel_x0) ** 2
    return signal, camera.transfer(k_x) * camera.transfer(k_y), noise


def _wavenumbers(shape: tuple[int, ...], pixel_x0: float) -> tuple[np.ndarray, np.ndarray]:
    """k_x and k_y per x₀, which broadcast to the entries of a real 2D Fourier transform."""
    along_y, along_x = fft.fftfreq(shape[0], pixel_x0), fft.rfftfreq(shape[1], pixel_x0)
    return 2 * np.pi * along_x, 2 * np.pi * along_y[:, None]


def _filtered(image: np.ndarray, response: np.ndarray) -> np.ndarray:
    filtered: np.ndarray = fft.irfft2(fft.rfft2(image) * response, image.shape)
    return filtered
