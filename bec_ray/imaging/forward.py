"""The forward model: the one place where an image of a 2D gas is formed.

    field → flight → atoms, counted → shadow in the probe → lens → pixels → photons → density

It is batched, differentiable, and runs on any device. Lengths have any one unit, with ħ = m = 1.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, fft

from bec_ray.core.errors import InputError
from bec_ray.core.experiment import Experiment
from bec_ray.core.units import find_species
from bec_ray.gpe import Field, fly
from bec_ray.gpe.field import interpolate
from bec_ray.imaging import artefacts

Value = float | Tensor  # one for all images, or (images, 1, 1)
PEAK_OPTICAL_DENSITY = 1.5  # of a simulation whose imaged fraction is not given
_BANDS = 12  # of the noise's spectrum in `log_prob`, each a factor 2 in power
_DARKEST = 1e-9  # of the probe


@dataclass(frozen=True, eq=False)
class ForwardModel:
    """From atoms per unit area on a periodic grid, `step` apart, to a camera's estimate of them.

    A stage whose setting is None is left out. Images are (..., rows, columns).

    Attributes:
        flight, coupling, axial, slow: the time of flight, g̃, ω_z and the regime, for `gpe.fly`.
        imaged_fraction: the share f of the atoms that the probe sees.
        counted: 1 if the imaged atoms have their shot noise, and 0 if not.
        cross_section: σ₀. Without it the cloud is thin, and the lens acts on the density itself.
        alpha, saturation, detuning: α, s = I/I_sat and δ = 2Δ/Γ. The transmission T obeys
            f n σ₀ = −α (1 + δ²) ln T + s (1 − T), and the light's amplitude is T^((1 + iδ)/2).
        aperture: the highest wave number of that amplitude that the pupil passes, 2π NA/λ.
        defocus, astigmatism: the pupil's phase is −(defocus k² + astigmatism (k_x² − k_y²))/2.
            A distance z from the focus gives defocus = zλ/2π.
        blur: σ of a Gaussian that acts on the intensity.
        axes: the pixels' x and y, from the middle of the grid; by default the grid's own points.
        pixel: the side of the square that a pixel averages over; 0 for the value at its centre.
        stray_light: the share of the probe that passes the atoms by, which caps the density.
        photons, read_noise: the probe's count in a pixel (it may vary over the frame), and the
            RMS that each frame gains. A pixel that counts no light is NaN.
        fringes, dust: how much the probe differs between the two frames; see `artefacts`.
        dead_pixels: the share of pixels that read no atoms.
        white_noise: the RMS of Gaussian noise that is added last, as a density.
    """

    step: float
    flight: Value = 0.0
    coupling: Value = 0.0
    axial: Value = 1.0
    slow: bool = False
    imaged_fraction: Value = 1.0
    counted: Value | None = None
    cross_section: Value | None = None
    alpha: Value = 1.0
    saturation: Value | None = None
    detuning: Value = 0.0
    aperture: Value | None = None
    defocus: Value = 0.0
    astigmatism: Value = 0.0
    blur: Value | None = None
    axes: tuple[Tensor, Tensor] | None = None
    pixel: float = 0.0
    stray_light: Value = 0.0
    photons: Value | None = None
    read_noise: Value = 0.0
    fringes: Value | None = None
    dust: Value | None = None
    dead_pixels: Value | None = None
    white_noise: Value | None = None

    @classmethod
    def of(cls, experiment: Experiment, field: Field) -> Self:
        """The model of an experiment, for a field in the trap with |ψ|² in atoms per µm²."""
        optics, noise, gas = experiment.optics, experiment.noise, experiment.gas
        if optics.pixel_um is None:
            raise InputError("An image needs pixel_um, the size of a pixel at the atoms.")
        species, flight = find_species(gas.species), experiment.flight.tof_ms * gas.um2_per_ms
        k = 2 * math.pi / species.wavelength_um
        densest = experiment.cross_section_um2 * float(field.density.max())
        wanted = experiment.absorption(PEAK_OPTICAL_DENSITY, optics.saturation)
        sides = (len(at) * field.step / optics.pixel_um for at in (field.x, field.y))
        counts = (max(int(side + 1e-6), 2) for side in sides)
        x, y = ((torch.arange(n).double() - (n - 1) / 2) * optics.pixel_um for n in counts)
        return cls(
            field.step,
            flight=flight,
            coupling=experiment.coupling if flight else 0.0,
            axial=experiment.axial,
            slow=experiment.flight.slow,
            imaged_fraction=optics.imaged_fraction or wanted / max(densest, wanted),
            counted=1.0 if noise.counted else None,
            cross_section=experiment.cross_section_um2,
            alpha=optics.alpha,
            saturation=optics.saturation or None,
            detuning=experiment.detuning,
            aperture=optics.numerical_aperture and k * optics.numerical_aperture,
            defocus=optics.defocus_um / k,
            blur=optics.psf_um or None,
            axes=(x, y),
            pixel=optics.pixel_um * optics.binned,
            photons=noise.photons,
            read_noise=noise.read_noise,
            fringes=noise.fringes or None,
            dust=noise.dust or None,
            dead_pixels=noise.dead_pixels or None,
        )

    def density(self, gas: Field | Tensor) -> Tensor:
        """The atoms that the probe meets: a field after its flight, or a density as it is."""
        if isinstance(gas, Tensor):
            return gas
        if not isinstance(self.flight, Tensor) and not self.flight:
            return gas.density
        flight, coupling, axial = (
            value.reshape(-1) if isinstance(value, Tensor) else value
            for value in (self.flight, self.coupling, self.axial)
        )
        return fly(gas, flight, coupling=coupling, axial=axial, slow=self.slow).density

    def mean(self, gas: Field | Tensor) -> Tensor:
        """The image without any noise or flaw."""
        signal = self._signal(self.density(gas), None)
        return signal if self.cross_section is None else self._estimate(signal, 1.0)

    def sample(self, gas: Field | Tensor, random: np.random.Generator | None = None) -> Tensor:
        """One shot of each gas, from torch's generator. A `random` draws all but the artefacts."""
        density, excess = self.density(gas), None
        if self.counted is not None:
            cell = self.imaged_fraction * self.step**2
            excess = self.counted * (_poisson(density.clamp(min=0) * cell, random) / cell - density)
        image = self._signal(density, excess)
        if self.cross_section is not None:
            image = self._detect(image, random)
        if self.white_noise is not None:
            image = image + self.white_noise * _normal(image, random)
        if self.dead_pixels is not None:
            count, shape, device = _frames(image)
            dead = artefacts.dead_pixels(count, shape, self.dead_pixels, device)
            image = image.masked_fill(dead.reshape(image.shape), 0)
        return image

    def log_prob(self, image: Tensor, gas: Field | Tensor) -> Tensor:
        """ln p(image | gas), for each image, as a Gaussian. Pixels that are NaN are left out.

        The atoms' noise passes the lens and the photons' does not, so the spectrum near a place is
        S(k) = n |H(k)|²/(f × a pixel's area) + w, with H the thin cloud's transfer and w the white
        variance. The residual is split into bands of like |H|, each weighed at each place.
        """
        mean = self.mean(gas)
        seen = image.isfinite()
        residual = torch.where(seen, image.nan_to_num() - mean, 0)
        white = self._white_variance(mean)
        if self.counted is None:
            terms = residual**2 / white + (2 * math.pi * white).log()
            return -0.5 * (terms * seen).sum((-2, -1))
        power = self._atom_spectrum(mean)
        level = (power.amax((-2, -1), keepdim=True) / (power + 1e-30)).log2().clamp(max=_BANDS - 1)
        waves, terms = fft.fft2(residual), torch.zeros_like(residual)
        # An atom's noise is spread by the square of its image, so it reaches beyond the cloud.
        spread = fft.fft2(fft.ifft2(power.sqrt()).real ** 2)
        atoms = fft.ifft2(fft.fft2(mean) * spread / (spread[..., :1, :1] + 1e-30)).real.clamp(min=0)
        for band in range(_BANDS):
            weight = (1 - (level - band).abs()).clamp(min=0).detach()
            share = weight.mean((-2, -1), keepdim=True)
            typical = (weight * power).mean((-2, -1), keepdim=True) / (share + 1e-30)
            variance = atoms * typical + white
            part = fft.ifft2(waves * weight.sqrt()).real
            terms = terms + part**2 / variance + share * (2 * math.pi * variance).log()
        return -0.5 * (terms * seen).sum((-2, -1))

    def optical_density(self, density: Tensor) -> Tensor:
        """−ln T just behind the atoms."""
        column = self._section * density
        depth = column / (self._linear + (0 if self.saturation is None else self.saturation))
        if self.saturation is not None:
            # The equation is concave, so Newton's steps rise to its root from the thin limit.
            for _ in range(6):
                left = self.saturation * (-depth).exp()
                error = self._linear * depth + self.saturation - left - column
                depth = depth - error / (self._linear + left)
        return depth

    @property
    def _linear(self) -> Value:
        return self.alpha * (1 + self.detuning**2)

    @property
    def _section(self) -> Value:
        assert self.cross_section is not None
        return self.cross_section * self.imaged_fraction

    def _slope(self, transmission: Tensor | float) -> Value:
        """The change of the density with the optical density."""
        saturation = 0 if self.saturation is None else self.saturation
        return (self._linear + saturation * transmission) / self._section

    def _signal(self, density: Tensor, excess: Tensor | None) -> Tensor:
        """The share of the probe in each pixel, or a thin cloud's density there.

        The atoms' `excess` over their mean acts to first order. Otherwise the shadow of an atom
        would depend on the size of the grid's cell that holds it.
        """
        k_x, k_y = _wave_numbers(density, self.step, self.step)
        if self.cross_section is None:
            density = density if excess is None else density + excess
            if self.aperture is not None:
                density = fft.ifft2(fft.fft2(density) * self._thin_pupil(k_x, k_y)).real
            return self._on_pixels(density)
        depth = self.optical_density(density)
        light = (-depth).exp()
        change = None if excess is None else -excess / self._slope(light)
        if self.aperture is None:
            change = None if change is None else light * change
        else:
            pupil, rate = self._pupil(k_x, k_y), (1 + 1j * self.detuning) / 2
            shadow = (-rate * depth).exp()
            amplitude = fft.ifft2(fft.fft2(shadow) * pupil)
            light = amplitude.real**2 + amplitude.imag**2
            if change is not None:
                scattered = fft.ifft2(fft.fft2(shadow * rate * change) * pupil)
                change = 2 * (amplitude.conj() * scattered).real
        light = self._on_pixels(light).clamp(min=_DARKEST)
        if change is not None:
            light = light * (self._on_pixels(change) / light).clamp(-8, 8).exp()
        return light + self.stray_light * (1 - light)

    def _pupil(self, k_x: Tensor, k_y: Tensor) -> Tensor:
        assert self.aperture is not None
        squared = k_x**2 + k_y**2
        phase = -(self.defocus * squared + self.astigmatism * (k_x**2 - k_y**2)) / 2
        return (squared <= self.aperture**2) * (1j * phase).exp()

    def _thin_pupil(self, k_x: Tensor, k_y: Tensor) -> Tensor:
        return ((1 + 1j * self.detuning) * self._pupil(k_x, k_y)).real

    def _on_pixels(self, values: Tensor) -> Tensor:
        """The Gaussian blur and the pixels' area, from the Fourier series of the grid's values."""
        if self.blur is not None or self.pixel:
            k_x, k_y = _wave_numbers(values, self.step, self.step)
            waves = fft.rfft2(values) * self._damping(k_x[: len(k_x) // 2 + 1], k_y)
            values = fft.irfft2(waves, values.shape[-2:])
        if self.axes is None:
            return values
        return interpolate(values, self.step, *self.axes)

    def _damping(self, k_x: Tensor, k_y: Tensor) -> Tensor:
        blur = 0.0 if self.blur is None else self.blur
        across, down = (
            torch.sinc(k * self.pixel / (2 * math.pi)) * (-0.5 * (k * blur) ** 2).exp()
            for k in (k_x, k_y)
        )
        return across * down

    def _detect(self, light: Tensor, random: np.random.Generator | None) -> Tensor:
        for strength, flaw in ((self.fringes, artefacts.fringes), (self.dust, artefacts.dust)):
            if strength is not None:
                light = light * (strength * flaw(*_frames(light)).reshape(light.shape)).exp()
        if self.photons is None:
            return self._estimate(light, 1.0)
        atoms, probe = (
            (_poisson(self.photons * frame, random) + self.read_noise * _normal(frame, random))
            / self.photons
            for frame in (light, torch.ones_like(light))
        )
        return torch.where((atoms > 0) & (probe > 0), self._estimate(atoms, probe), math.nan)

    def _estimate(self, atoms: Tensor, probe: Tensor | float) -> Tensor:
        """What a calibrated lab makes of the two frames, each as a share of the mean probe."""
        column = self._linear * (probe / atoms).log()
        if self.saturation is not None:
            column = column + self.saturation * (probe - atoms)
        return column / self._section

    def _white_variance(self, mean: Tensor) -> Tensor:
        if self.white_noise is None and (self.photons is None or self.cross_section is None):
            raise InputError("A likelihood needs the camera's noise: photons or white_noise.")
        variance = torch.zeros_like(mean) + (0 if self.white_noise is None else self.white_noise**2)
        if self.photons is not None and self.cross_section is not None:
            for light in ((-self.optical_density(mean)).exp(), 1.0):
                count = self.photons * light
                relative = (count + self.read_noise**2) / count**2
                variance = variance + self._slope(light) ** 2 * relative
        return variance

    def _atom_spectrum(self, image: Tensor) -> Tensor:
        """The power of the atoms' noise at unit density, with the aliases that the pixels fold."""
        assert self.counted is not None
        x, y = (self.step,) * 2 if self.axes is None else (float(a[1] - a[0]) for a in self.axes)
        own_x, own_y = _wave_numbers(image, x, y)
        reach, power = math.ceil((max(x, y) / self.step - 1) / 2), torch.zeros_like(own_x + own_y)
        for i in range(-reach, reach + 1):
            for j in range(-reach, reach + 1):
                k_x, k_y = own_x + 2 * math.pi * i / x, own_y + 2 * math.pi * j / y
                transfer = self._damping(k_x, k_y)
                if self.aperture is not None:
                    transfer = transfer * self._thin_pupil(k_x, k_y)
                on_grid = torch.maximum(k_x.abs(), k_y.abs()) <= 1.00001 * math.pi / self.step
                power = power + on_grid * transfer**2
        return self.counted**2 * power / (self.imaged_fraction * x * y)


def _frames(images: Tensor) -> tuple[int, tuple[int, int], torch.device]:
    rows, columns = images.shape[-2:]
    return images.numel() // (rows * columns), (rows, columns), images.device


def _wave_numbers(values: Tensor, step_x: float, step_y: float) -> tuple[Tensor, Tensor]:
    k_y, k_x = (
        2 * math.pi * fft.fftfreq(length, step, dtype=values.dtype, device=values.device)
        for length, step in zip(values.shape[-2:], (step_y, step_x), strict=True)
    )
    return k_x, k_y[:, None]


def _poisson(mean: Tensor, random: np.random.Generator | None) -> Tensor:
    if random is None:
        return torch.poisson(mean)
    return torch.as_tensor(random.poisson(mean.numpy(force=True))).to(mean)


def _normal(like: Tensor, random: np.random.Generator | None) -> Tensor:
    if random is None:
        return torch.randn_like(like)
    return torch.as_tensor(random.standard_normal(like.shape)).to(like)
