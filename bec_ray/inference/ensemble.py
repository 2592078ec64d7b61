"""A user's ensemble, made ready for the fit, with a note on each thing done to it."""

from typing import NamedTuple

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.latent.shots import MIN_PIXELS, check_length, left_out_note, whole_shots
from bec_ray.sine_gordon.phases import as_phases
from bec_ray.sine_gordon.zero import MIN_SHOTS, find_zero

_FAINT_SHARE = 0.1


class Ensemble(NamedTuple):
    phase: np.ndarray  # whole float32 shots (shots, pixels), without faint ends or an offset
    referenced: bool
    faint_share: float = 0.0  # of the rows that had no phase, in the pictures that show the gas
    density_drop: float | None = None  # at the ends of `phase`, where it is known
    notes: tuple[str, ...] = ()


def prepare(phases: object, density_drop: float | None = None) -> Ensemble:
    rows, notes = as_phases(phases), []
    missing = np.isnan(rows[~np.isnan(rows).all(axis=1)]).mean(axis=0)
    bright = np.flatnonzero(missing <= np.min(missing) + _FAINT_SHARE)
    if MIN_PIXELS <= bright[-1] + 1 - bright[0] < rows.shape[1]:
        notes.append(f"Only pixels {bright[0]} to {bright[-1]} are used: the ends are often faint.")
        density_drop = density_drop and density_drop * (np.ptp(bright) / (len(missing) - 1)) ** 2
        rows, missing = (each[..., bright[0] : bright[-1] + 1] for each in (rows, missing))
    check_length(rows.shape[1])
    whole, usable = whole_shots(rows)
    phase = whole[..., 0]
    if len(phase) < MIN_SHOTS:
        raise InputError(
            f"Inference needs at least {MIN_SHOTS} whole shots of one setting, and has "
            f"{len(phase)} of {len(rows)}. Give more, as (shots, pixels)."
        )
    if not np.ptp(phase, axis=1).any():
        raise InputError(
            "The phase is constant along every shot. Check that it is the right array."
        )
    zero = find_zero(phase)
    notes += left_out_note(usable) + zero.notes
    phase = zero.removed_from(phase)
    return Ensemble(phase, zero.referenced, float(missing.mean()), density_drop, tuple(notes))
