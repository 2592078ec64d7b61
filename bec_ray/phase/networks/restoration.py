"""Undoing noise, blur and missing pixels, as far as the spectrum of a thermal cloud allows.

S is the power of the cloud's ripples, N that of the noise, and B the blur's response.
"""

import numpy as np
from scipy import fft, ndimage
from scipy.sparse.linalg import LinearOperator, cg

from bec_ray.imaging.camera import Camera
from bec_ray.phase.networks.cloud import Cloud

_CLEAN = 1e-6  # noise, in the networks' unit of density, that is as good as none


def restore_density(image: np.ndarray, camera: Camera, cloud: Cloud) -> tuple[np.ndarray, float]:
    """The cloud's density in the networks' unit, and the root mean square error left in it.

    Wiener's filter is B S / (B² S + N), and it leaves an error of power S N / (B² S + N).
    """
    density = (image - cloud.background) * cloud.scale
    if cloud.noise * cloud.scale < _CLEAN and not camera.psf_x0:
        return density, 0.0
    signal, response, noise = _powers(image.shape, camera, cloud)
    share = signal / (response**2 * signal + noise)
    error = float(np.sqrt(noise * share.mean())) / camera.pixel_x0
    return _filtered(density, response * share), error


def blur(image: np.ndarray, camera: Camera) -> np.ndarray:
    """What the camera records of a density that is uniform near the frame."""
    return _filtered(image, _response(image.shape, camera))


def noise_within(image: np.ndarray, pixel_x0: float, cloud: Cloud) -> float:
    """The white noise per pixel where the atoms are, from ripples too fine to be the cloud's.

    Counting noise shows there and not in the corners. It is 0 if the pixels are too coarse to tell.
    """
    beyond = _wavenumbers(image.shape, pixel_x0) > 5 * cloud.radius
    if beyond.mean() < 0.05:
        return 0.0
    ripples = _filtered(image - cloud.background, beyond)
    inside = cloud.distances(image.shape) * pixel_x0 < cloud.radius
    return float(np.sqrt(np.mean(ripples[inside] ** 2) / beyond.mean()))


def fill_roughly(image: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Each missing pixel takes the value of the nearest one that is not."""
    nearest = ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True)
    filled: np.ndarray = image[tuple(nearest)]
    return filled


def fill(
    image: np.ndarray, missing: np.ndarray, camera: Camera, cloud: Cloud
) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest values of the missing pixels, and a map of their error in the networks' unit.

    The values minimise Σ |F(k)|² / (B² S + N) over the image's transform F. The error is that of
    filling the same pixels of a random image with that spectrum.
    """
    signal, response, noise = _powers(image.shape, camera, cloud)
    weights = noise / (response**2 * signal + noise)

    def pull(values: np.ndarray) -> np.ndarray:
        spread = np.zeros(image.shape)
        spread[missing] = values
        return _filtered(spread, weights)[missing]

    def solve(whole: np.ndarray) -> np.ndarray:
        filled = fill_roughly(whole, missing)
        system = LinearOperator((int(missing.sum()),) * 2, pull, dtype=float)
        filled[missing] -= cg(system, _filtered(filled, weights)[missing], rtol=1e-7, maxiter=200)[
            0
        ]
        return filled

    white = np.random.default_rng(0).standard_normal(image.shape)
    trial = _filtered(white, response * np.sqrt(signal) / camera.pixel_x0)
    return solve(image - cloud.background) + cloud.background, abs(solve(trial) - trial)


def _powers(
    shape: tuple[int, ...], camera: Camera, cloud: Cloud
) -> tuple[np.ndarray, np.ndarray, float]:
    """S, B and N. S is a fit to simulated clouds, whose ripples end near k = 4 R."""
    k = _wavenumbers(shape, camera.pixel_x0) / cloud.radius
    signal = 860 / cloud.radius**6 * np.exp(-((k / 1.42) ** 2) - (k / 3.4) ** 14)
    noise = (max(cloud.noise * cloud.scale, _CLEAN) * camera.pixel_x0) ** 2
    return signal, _response(shape, camera), noise


def _response(shape: tuple[int, ...], camera: Camera) -> np.ndarray:
    return np.exp(-0.5 * (_wavenumbers(shape, camera.pixel_x0) * camera.psf_x0) ** 2)


def _wavenumbers(shape: tuple[int, ...], pixel_x0: float) -> np.ndarray:
    """|k| per x₀, at each entry of a real 2D Fourier transform."""
    along_y, along_x = fft.fftfreq(shape[0], pixel_x0), fft.rfftfreq(shape[1], pixel_x0)
    return 2 * np.pi * np.hypot(along_x, along_y[:, None])


def _filtered(image: np.ndarray, response: np.ndarray) -> np.ndarray:
    filtered: np.ndarray = fft.irfft2(fft.rfft2(image) * response, image.shape)
    return filtered
