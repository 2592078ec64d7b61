"""`bec_ray.encode`: each shot's place along the VAE's active neuron."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.core.staging import Target
from bec_ray.inference.solitons import SolitonFlags, flag_solitons, winding
from bec_ray.latent.model import LatentModel, load_model
from bec_ray.latent.on_demand import model_for
from bec_ray.latent.saving import save_result
from bec_ray.latent.shots import LONGEST_GAP, left_out_note, remove_zeros, whole_shots
from bec_ray.sine_gordon.zero import Zero

if TYPE_CHECKING:
    from bec_ray.plots.style import Figure

_PER_SHOT = ("mean", "sigma", "coherence", "winding", "setting", "offset", "referenced")


@dataclass(frozen=True, eq=False, repr=False)
class Encoding:
    """The encoder's view of each shot, in the order given. A shot that was left out has NaN.

    Attributes:
        mean, sigma: of each active neuron's Gaussian, (shots, active). `latent` is `mean[:, 0]`.
        coherence: the shot's plain mean of cos φ.
        winding: (φ at its last pixel − φ at its first) / 2π, in the first channel.
        setting: the number of its setting.
        offset, referenced: what was removed from its setting's phases: a common offset, or where
            each shot came less a reference, its own circular mean.
        phase: the shot as it was encoded, (shots, pixels, channels).
        model: the VAE.
        settings: the shots' pixels, pixel_um and psf_um.
    """

    mean: np.ndarray
    sigma: np.ndarray
    coherence: np.ndarray
    winding: np.ndarray
    setting: np.ndarray
    offset: np.ndarray
    referenced: np.ndarray
    phase: np.ndarray
    model: LatentModel
    settings: dict[str, Any]

    @property
    def latent(self) -> np.ndarray:
        """(shots,): the mean of the first active neuron, which falls as the coherence rises."""
        return self.mean[:, 0]

    @property
    def notes(self) -> list[str]:
        """A line for each reason that a shot has no latent, and on what was done to the phases."""
        whole, size = ~np.isnan(self.coherence), self.model.config.group_size
        alone = np.sum(whole & np.isnan(self.latent))
        note = f"{alone} shots have no latent: their settings hold too few for a group of {size}."
        notes, offsets = left_out_note(whole) + ([note] if alone else []), set(self.offset) - {0}
        if len(offsets) > 1:
            span = f"{min(offsets):+.2f} to {max(offsets):+.2f}"
            notes.append(f"Offsets of {span} rad were removed. Check the fringes' origin.")
        elif offsets:
            notes += Zero(*offsets).notes
        return notes + Zero(referenced=bool(self.referenced.any())).notes

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, shots: slice | np.ndarray) -> Self:
        """Some of the shots, by a slice, a mask or indices."""
        return replace(self, **{name: getattr(self, name)[shots] for name in (*_PER_SHOT, "phase")})

    def __repr__(self) -> str:
        return f"<Encoding of {len(self)} shots by the model {self.model.name}>"

    def flag_solitons(self, false_alarms: float = 0.01, lambda_t_um: float = 25.0) -> SolitonFlags:
        """The shots whose latent is above all but `false_alarms` of a fitted thermal state's."""
        return flag_solitons(self, false_alarms, lambda_t_um)

    def arrays(self) -> dict[str, np.ndarray]:
        """`latent`, and the other arrays by name."""
        return {name: getattr(self, name) for name in ("latent", *_PER_SHOT)}

    def columns(self) -> dict[str, np.ndarray]:
        """For a table with a line for each shot. Further neurons are latent_2, sigma_2, …"""
        columns: dict[str, np.ndarray] = {}
        for n in range(self.model.active):
            suffix = f"_{n + 1}" if n else ""
            columns |= {f"latent{suffix}": self.mean[:, n], f"sigma{suffix}": self.sigma[:, n]}
        return columns | {"coherence": self.coherence, "winding": self.winding}

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()

    def plot(self, title: str | None = None, flagged: np.ndarray | None = None) -> Figure:
        """The latent's distribution at each setting, and each shot's against its coherence."""
        from bec_ray.plots.encoding import plot_encoding

        return plot_encoding(self, title, flagged)

    def save(self, path: Target, *, overwrite: bool = False) -> None:
        """Write `arrays` to an .npz file."""
        details = {"model": self.model.name, "settings": self.settings, "notes": self.notes}
        save_result(path, "encoding", self.arrays(), details, overwrite)


def encode(
    phases: object,
    pixel_um: float,
    psf_um: float | None = None,
    *,
    setting: object = None,
    model: LatentModel | str | Path | None = None,
) -> Encoding:
    """Encode shots with a trained VAE, once each setting's offset or reference is removed.

    Args:
        phases: (shots, pixels), or (shots, channels, pixels), in radians, wrapped or not. A shot
            has 16 to 1024 pixels, and NaN marks a missing one.
        pixel_um, psf_um: the pixel size and σ of the blur.
        setting: a label for each shot, shared by those of one setting. By default all share one.
            A grouped model gives one latent to each run of its group size within a setting.
        model: "single" (the default), "grouped", a weights file, or a run's folder. For imaging
            that the first two do not suit, their like is trained on first use, and kept.

    >>> from bec_ray import sine_gordon
    >>> encode(sine_gordon.sample(q=3.0, shots=100), pixel_um=2.0, psf_um=3.0).latent.shape
    (100,)
    """
    vae = load_model(model)
    phase, usable = whole_shots(phases, vae.config.channels)
    vae = model_for(vae, phase.shape[1], pixel_um, psf_um)
    if not vae.active:
        raise InputError(
            f"The model {vae.name} has no active neuron: nothing that it could detect varied in "
            "its training data. Train on several settings, or with a lower beta."
        )
    if not usable.any():
        raise InputError(
            f"Every shot has a gap of more than {LONGEST_GAP} pixels. Crop the gas's faint ends."
        )
    labels = np.zeros(len(usable), int) if setting is None else np.asarray(setting)
    if labels.shape != usable.shape:
        raise InputError(f"setting needs one label for each of {len(usable)} shots.")
    numbers = np.unique(labels, return_inverse=True)[1]
    offset, referenced = np.zeros(len(usable)), np.zeros(len(usable), bool)
    offset[usable], referenced[usable] = remove_zeros(phase, numbers[usable])
    group = _groups(numbers[usable], vae.config.group_size)
    kept, rows = group >= 0, np.flatnonzero(usable)
    mean, sigma = np.full((2, len(usable), vae.active), np.nan)
    if kept.any():
        found = vae.posterior(phase[kept], group[kept])
        mean[rows[kept]], sigma[rows[kept]] = (each[group[kept], : vae.active] for each in found)
    coherence, turns = np.full((2, len(usable)), np.nan)
    coherence[rows], turns[rows] = np.cos(phase).mean(axis=(1, 2)), winding(phase[..., 0])
    imaging = {"pixels": phase.shape[1], "pixel_um": pixel_um, "psf_um": psf_um}
    encoded = np.full((len(usable), *phase.shape[1:]), np.nan, np.float32)
    encoded[rows] = phase
    return Encoding(
        mean, sigma, coherence, turns, numbers, offset, referenced, encoded, vae, imaging
    )


def _groups(setting: np.ndarray, size: int) -> np.ndarray:
    """Each shot's group, of `size` or a few more in a row; −1 if its setting has too few."""
    if size == 1:
        return np.arange(len(setting))
    group, first = np.full(len(setting), -1), 0
    for number in np.unique(setting):
        shots = np.flatnonzero(setting == number)
        if count := len(shots) // size:
            group[shots] = first + np.arange(len(shots)) * count // len(shots)
            first += count
    return group
