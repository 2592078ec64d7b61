"""`bec_ray.encode`: each shot's place along the VAE's active neuron, and its soliton flag."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.core.staging import Target
from bec_ray.inference.config import EncodingConfig
from bec_ray.inference.forward import Imaging
from bec_ray.inference.summaries import turns
from bec_ray.inference.thermal import BLUR_ERROR, Ensemble, fit_thermal
from bec_ray.latent.model import LatentModel, load_model
from bec_ray.latent.reference import model_for
from bec_ray.latent.saving import save_result
from bec_ray.latent.shots import LONGEST_GAP, Zero, left_out_note, remove_zeros, whole_shots
from bec_ray.sine_gordon.phases import unwrap

if TYPE_CHECKING:
    from bec_ray.plots.style import Figure

_PER_SHOT = ("mean", "sigma", "coherence", "winding", "setting", "offset", "referenced")
_FLAGGED_SHOTS = 30  # the fewest in a setting
_WEAK_Q = 4.0  # below it thermal windings are common, and no shot can be told from them
_LEAST_TURNS = 0.42  # a little less than a soliton spans when it is at the picture's edge
_FITTED_SHOTS, _THERMAL_SHOTS = 1000, 12_000


class SolitonFlags(NamedTuple):
    """One entry for each shot. A setting with under 30 usable shots has NaN, and no flag."""

    flagged: np.ndarray
    threshold: np.ndarray  # of the latent
    q: np.ndarray  # of the thermal state that the shot was held against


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
        return _flag_solitons(self, false_alarms, lambda_t_um)

    def arrays(self) -> dict[str, np.ndarray]:
        """`latent`, and the other arrays by name."""
        return {name: getattr(self, name) for name in ("latent", *_PER_SHOT)}

    def columns(
        self, names: Sequence[str] | None = None, flags: SolitonFlags | None = None
    ) -> dict[str, np.ndarray]:
        """For a table with a line for each shot. Further neurons are latent_2, sigma_2, …

        `names` are those of the settings, and `flags` are from `flag_solitons`.
        """
        columns = {"shot": np.arange(len(self))}
        columns |= {} if names is None else {"setting": np.array(names)[self.setting]}
        for n in range(self.model.active):
            suffix = f"_{n + 1}" if n else ""
            columns |= {f"latent{suffix}": self.mean[:, n], f"sigma{suffix}": self.sigma[:, n]}
        columns |= {"coherence": self.coherence, "winding": self.winding}
        return columns | ({"soliton": flags.flagged, "threshold": flags.threshold} if flags else {})

    def summary(self, names: Sequence[str] | None = None, flags: SolitonFlags | None = None) -> str:
        """For a person: a line for each setting, and the notes. Arguments as for `columns`."""
        lines = []
        for number in np.unique(self.setting):
            shots = (self.setting == number) & ~np.isnan(self.latent)
            line = f"{f'setting {number}' if names is None else names[number]}: {shots.sum()} shots"
            if shots.any():
                low, median, high = np.quantile(self.latent[shots], [0.1, 0.5, 0.9])
                line += f", ⟨cos φ⟩ {self.coherence[shots].mean():.3f}, median latent {median:+.2f}"
                line += f" (80% from {low:+.2f} to {high:+.2f})"
            if flags and shots.sum() < _FLAGGED_SHOTS:
                line += f"; soliton flags need {_FLAGGED_SHOTS} shots"
            elif flags:
                line += f"; {flags.flagged[shots].sum()} flagged"
                if flags.q[shots][0] < _WEAK_Q:
                    line += ", but at this coupling a frozen soliton looks like a thermal one"
            lines.append(line)
        return "\n".join(lines + self.notes)

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()

    def plot(
        self,
        title: str | None = None,
        flagged: np.ndarray | None = None,
        names: Sequence[str] | None = None,
    ) -> Figure:
        """The latent's distribution at each setting, and each shot's against its coherence."""
        from bec_ray.plots.inference import plot_encoding

        return plot_encoding(self, title, flagged, names)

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
    coherence, winding = np.full((2, len(usable)), np.nan)
    coherence[rows] = np.cos(phase).mean(axis=(1, 2))
    winding[rows] = (phase[:, -1, 0] - phase[:, 0, 0]) / (2 * np.pi)
    imaging = {"pixels": phase.shape[1], "pixel_um": pixel_um, "psf_um": psf_um}
    encoded = np.full((len(usable), *phase.shape[1:]), np.nan, np.float32)
    encoded[rows] = phase
    return Encoding(
        mean, sigma, coherence, winding, numbers, offset, referenced, encoded, vae, imaging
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


def _flag_solitons(code: Encoding, false_alarms: float, lambda_t_um: float) -> SolitonFlags:
    """Hold each setting against shots of the thermal state that fits it, through the same model.

    The state is fitted to the phases and not to the latents, so the rate of false alarms does not
    depend on what the model responds to. Shots that may hold a soliton are left out of the fit.
    """
    EncodingConfig(false_alarms=false_alarms, lambda_t_um=lambda_t_um)  # which checks them
    config, psf_um = code.model.config, code.settings["psf_um"]
    if config.group_size > 1 or config.channels > 1 or psf_um is None:
        raise InputError("Soliton flags need the blur, and a model of single shots of one channel.")
    imaging = Imaging(code.settings["pixels"], code.settings["pixel_um"], False, "Rb87")
    threshold, matched = np.full((2, len(code)), np.nan)
    for number in np.unique(code.setting):
        shots = np.flatnonzero((code.setting == number) & ~np.isnan(code.latent))
        if len(shots) < _FLAGGED_SHOTS:
            continue
        phase = code.phase[shots[:: 1 + (len(shots) - 1) // _FITTED_SHOTS], :, 0]
        zero = Zero(referenced=bool(code.referenced[shots[0]]))
        problem, fit, _ = fit_thermal(
            Ensemble(phase, zero.referenced), imaging, psf_um, BLUR_ERROR * psf_um, None, 0,
            lambda_t_um, max(_LEAST_TURNS, float(np.median(turns(phase)))),
        )  # fmt: skip
        state, latents = problem.bounded(fit.parameters), list[float]()
        simulator = problem.simulator(state, 3000)
        while len(latents) < _THERMAL_SHOTS * min(1, 100 / imaging.pixels):
            thermal = zero.removed_from(unwrap(simulator(200 + len(latents))(state, dither=0)))
            latents.extend(code.model.posterior(thermal[..., None].astype(np.float32))[0][:, 0])
        own = code.setting == number
        threshold[own], matched[own] = np.quantile(latents, 1 - false_alarms), fit.region.q.value
    return SolitonFlags(code.latent > threshold, threshold, matched)
