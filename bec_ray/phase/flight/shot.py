"""From a shot and the network's maps to the `Model` that is fitted: its grid, unit and noise."""

from dataclasses import replace

import numpy as np
from scipy import fft
from scipy.ndimage import map_coordinates, maximum_filter, uniform_filter

from bec_ray.core.flows import WallFlow
from bec_ray.phase.flight.maps import Maps
from bec_ray.phase.flight.model import Model, Problem, Release, State, squared_wave_numbers
from bec_ray.phase.flow.frame import Frame, local_mean

_ABSORBED = 1.3  # the atoms' noise over what a fit leaves of it
_UNMODELLED = 0.005  # µm²: the least such noise, which stands for the model's own errors
# Of the logarithms. A joint fit with the phonons would bias the blur, so it is held closely.
_MU_ERROR, _BLUR_ERROR = 0.1, 0.01
_MARGIN = 0.9  # of the grid around the cloud, in distances that sound would travel in flight
_FRINGE = 10.0  # times the noise's power, which noise alone reaches in one mode of e¹⁰
_AROUND = "wrap", "mirror"  # the edges of a real image's spectrum


def first_model(
    frame: Frame, pixel_um: float, maps: Maps, release: Release, mu: float
) -> tuple[Model, float, float]:
    """The model of a whole image, with the offset and the unit of its `image`.

    `mu` is the chemical potential. A blur that is no more than a pixel's is taken as not known.
    """
    step, rows, columns = 0.95 / mu**0.5, *np.nonzero(maps.amplitude > 0.2)
    axes = []
    for along, first in ((columns, maps.origin.real), (rows, maps.origin.imag)):
        width = np.ptp(along) * maps.step + 2 * _MARGIN * release.time * mu**0.5
        count = fft.next_fast_len(int(width / step), real=True)
        middle = first + maps.step * (along.min() + along.max()) / 2
        axes.append(middle + step * (np.arange(count) - (count - 1) / 2))
    x, y = axes
    at = maps.pixels(x + 1j * y[:, None])
    amplitude = map_coordinates(maps.amplitude, [at.imag, at.real], order=3).clip(0)
    stated = frame.blur > 0.3
    frame = frame.cropped(complex(x[0], y[0]) / pixel_um, complex(x[-1], y[-1]) / pixel_um)
    frame = frame.binned(int(1.2 * maps.step / pixel_um))
    pixel, places = frame.step * pixel_um, frame.image_places * pixel_um
    cloud = local_mean(frame.values, frame.weights, 1.5 * maps.step / pixel)
    offset = float(np.quantile(cloud[frame.weights > 0], 0.05))
    atoms = (np.where(frame.weights > 0, frame.values, cloud) - offset).sum() * pixel**2
    unit = float(abs(atoms) / ((amplitude**2).sum() * step**2))
    image = np.where(frame.weights > 0, frame.values - offset, 0) / unit
    blur = max(frame.blur * pixel if stated else np.hypot(maps.blur, pixel / 12**0.5), 0.65 * step)
    finest = np.diff(np.diff(image, 2, 0), 2, 1) / 6
    white = float(np.median(finest**2)) / 0.455 + 1e-5
    prior = [(0, 0.3), (0, 0.1), (np.log(mu), _MU_ERROR), (np.log(blur), _BLUR_ERROR)]
    model = Model(
        image.astype(np.float32),
        frame.weights.clip(0, 1).astype(np.float32),
        (places[0].real, places[:, 0].imag),
        amplitude.astype(np.float32),
        (x, y),
        WallFlow(amplitude),
        release,
        mu,
        np.array(prior),
        white,
        15 * white + 0.01,
        (cloud - offset) / unit,
    )
    return model, offset, unit


def with_noise_of(model: Model, state: State) -> Model:
    """With the noise that this state leaves: a white part, the atoms' blurred one, and fringes.

    Fringes must show beside the cloud, so that they cannot excuse a wrong fit of the gas.
    """
    predicted = Problem(model, state).image(state, model.pixel_axes)
    known, density = model.weights > 0, predicted - predicted.min()
    passed = model.transfer(squared_wave_numbers(known.shape, model.pixel))

    def spectrum(share: np.ndarray) -> np.ndarray:
        waves = fft.rfft2((model.image - predicted) * share)
        return np.asarray(abs(waves) ** 2 / ((share**2).sum() + 1e-9))

    def noise(power: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest levels, by steps that keep them positive, and their spectrum."""
        parts, levels = np.array([1 + 0 * passed, passed]), np.ones(2)
        for _ in range(30):
            expected = levels @ parts[:, used] + 1e-12
            pull = parts[:, used] / expected
            levels *= (pull @ (power[used] / expected)) / pull.sum(axis=1)
        return levels, levels[0] + levels[1] * passed

    beside, plain = spectrum(known * np.exp(-((density / 0.2) ** 2))), passed >= 0
    for _ in range(2):
        plain = ~maximum_filter(beside > _FRINGE * noise(beside, plain)[1], 3, mode=_AROUND)
    power = spectrum(known)
    (white, atoms), expected = noise(power, plain)
    return replace(
        model,
        density=density,
        white=white + 1e-5,
        counting=_ABSORBED * atoms / density[known].mean() + _UNMODELLED / model.pixel**2,
        fringes=~plain
        * (np.maximum(power, uniform_filter(power, 3, mode=_AROUND)) - expected).clip(0),
    )
