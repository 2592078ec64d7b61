"""Absorption imaging: counted atoms, their shadow, a lens on the light, pixels and photons."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

_WAVENUMBER = 2 * np.pi / 0.78  # of the probe, per µm
_SHADOW_UM = 0.2  # the RMS size of one atom's shadow, with its recoil

Range = tuple[float, float]


@dataclass(frozen=True)
class Camera:
    """Each image draws its settings from these ranges. A count of 0 means no noise of that kind.

    `atoms` (imaged, at the cloud's typical density) and `photons` are per µm². `fringes` is the
    depth of each of three patterns, which move between the two frames, and `dust` the number of
    specks. A share `eight_bit` of the images is clipped at both ends and rounded to 256 greys.
    """

    aperture: Range
    defocus_um: float = 0
    atoms: float = 0
    photons: Range = (0, 0)
    fringes: Range = (0, 0)
    dust: int = 0
    eight_bit: float = 0


CAMERAS = {
    "clean": Camera((0.5, 0.7), eight_bit=0.5),
    "counted": Camera((0.35, 0.55), 1.5, 20, (1500, 5000), (0, 0.02), eight_bit=0.25),
    "noisy": Camera((0.25, 0.4), 3, 8, (400, 1500), (0.02, 0.06), dust=3, eight_bit=0.5),
}


def photograph(
    density: np.ndarray,
    axis: np.ndarray,
    pixels: tuple[np.ndarray, np.ndarray],
    camera: Camera,
    random: np.random.Generator,
) -> np.ndarray:
    """The optical density ln(probe/atoms) on the `pixels`, whose centres are (x, y) in µm.

    `density` is in units of its typical value, on the periodic square of `axis`. There the
    optical density is 0.5 to 1.5, and the probe is detuned by up to a tenth of a linewidth.
    """
    step, pixel = axis[1] - axis[0], pixels[0][1] - pixels[0][0]
    k = 2 * np.pi * fft.fftfreq(len(axis), step)
    k2 = k**2 + k[:, None] ** 2
    if camera.atoms:
        counts = random.poisson(density * camera.atoms * step**2) / (camera.atoms * step**2)
        density = fft.ifft2(fft.fft2(counts) * np.exp(-k2 * _SHADOW_UM**2 / 2)).real
    shadow = np.exp(-random.uniform(0.5, 1.5) * density * (1 + 1j * random.uniform(-0.2, 0.2)) / 2)
    pupil = (k2 < (random.uniform(*camera.aperture) * _WAVENUMBER) ** 2) * np.exp(
        -1j * random.uniform(-1, 1) * camera.defocus_um * k2 / (2 * _WAVENUMBER)
    )
    photons = random.uniform(*camera.photons) * pixel**2

    def frame(light: np.ndarray) -> np.ndarray:
        intensity = abs(fft.ifft2(fft.fft2(light) * pupil)) ** 2
        seen = _binned(intensity, axis, pixels).clip(1e-4)
        if not photons:
            return seen
        return np.maximum(random.poisson(seen * photons) + random.normal(0, 3, seen.shape), 1)

    first, second = _probes(axis + 1j * axis[:, None], camera, random)
    image = np.log(frame(second) / frame(first * shadow))
    if random.random() < camera.eight_bit:
        image = np.rint(255 * np.clip(image / np.quantile(image, random.uniform(0.95, 1)), 0, 1))
    return image.astype(np.float32)


@dataclass(frozen=True)
class IdealCamera:
    """It blurs the counted density itself, as a detuned or saturating probe nearly does.

    `atoms` are imaged per µm² at a density of 1, and `noise` is white, per pixel. A `lens` acts on
    the light instead, with the aperture 0.21 λ/`blur_um`. `defocus_um` takes either sign, at a
    tenth of a linewidth's detuning. `fringes` is as for `Camera`.
    """

    atoms: float
    blur_um: float
    noise: float
    lens: bool = False
    defocus_um: float = 0
    fringes: Range = (0, 0)

    def __call__(
        self,
        density: np.ndarray,
        axis: np.ndarray,
        pixels: tuple[np.ndarray, np.ndarray],
        random: np.random.Generator,
    ) -> np.ndarray:
        """As `photograph`: a density of 1 has an optical density of 0.5 to 1.5."""
        step = axis[1] - axis[0]
        if self.lens:
            aperture = 0.21 * 2 * np.pi / _WAVENUMBER / self.blur_um
            optics = Camera((aperture, aperture), self.defocus_um, self.atoms, fringes=self.fringes)
            image = photograph(density, axis, pixels, optics, random)
            gain = image.sum() / _binned(density, axis, pixels).sum()
        else:
            counts = random.poisson(density * self.atoms * step**2) / (self.atoms * step**2)
            k = 2 * np.pi * fft.fftfreq(len(axis), step)
            k2, gain = k**2 + k[:, None] ** 2, random.uniform(0.5, 1.5)
            delay = random.choice([-1, 1]) * self.defocus_um * k2 / (2 * _WAVENUMBER)
            transfer = np.exp(-k2 * self.blur_um**2 / 2) * (np.cos(delay) + 0.2 * np.sin(delay))
            plane, probe = axis + 1j * axis[:, None], Camera((1, 1), fringes=self.fringes)
            first, second = abs(_probes(plane, probe, random)) ** 2
            seen = gain * fft.ifft2(fft.fft2(counts) * transfer).real + np.log(second / first)
            image = _binned(seen, axis, pixels)
        return (image + random.normal(0, gain * self.noise, image.shape)).astype(np.float32)


def _binned(
    values: np.ndarray, axis: np.ndarray, pixels: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """The mean over each pixel."""
    k, pixel = 2 * np.pi * fft.fftfreq(len(axis), axis[1] - axis[0]), pixels[0][1] - pixels[0][0]
    across, down = (
        np.sinc(k * pixel / (2 * np.pi)) * np.exp(1j * np.outer(centres - axis[0], k))
        for centres in pixels
    )
    return (down @ fft.fft2(values, norm="forward") @ across.T).real


def _probes(plane: np.ndarray, camera: Camera, random: np.random.Generator) -> np.ndarray:
    """The probe's amplitude in the two frames: a plane wave, stray reflections and dust rings."""
    light = np.ones((2, *plane.shape), complex)

    def add(wave: np.ndarray) -> None:
        phases = random.uniform(0, 2 * np.pi) + random.normal(0, 0.7, 2)
        light[:] += wave * np.exp(1j * phases)[:, None, None]

    for _ in range(3):
        tilt = 2 * np.pi / random.uniform(3, 15) * np.exp(2j * np.pi * random.random())
        add(random.uniform(*camera.fringes) / 2 * np.exp(1j * (tilt * plane).real))
    for _ in range(camera.dust):
        squared = abs(plane - complex(*random.uniform(-25, 25, 2))) ** 2 / random.uniform(2, 5) ** 2
        add(random.uniform(0.02, 0.08) * np.exp((1j - 0.1) * squared))
    return light
