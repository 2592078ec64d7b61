"""A user's ensemble, made ready for the fit, with a note on each thing done to it."""

import math

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.latent.shots import MIN_PIXELS, check_length, left_out_note, whole_shots
from bec_ray.sine_gordon.phases import as_phases

MIN_SHOTS = 20
_FAINT_SHARE = 0.1


def prepare(phases: object) -> tuple[np.ndarray, list[str]]:
    """Whole float32 shots (shots, pixels), without faint ends or a common offset; and notes."""
    rows, notes = as_phases(phases), []
    bright = np.flatnonzero(np.isnan(rows).mean(axis=0) <= _FAINT_SHARE)
    if len(bright) and MIN_PIXELS <= bright[-1] + 1 - bright[0] < rows.shape[1]:
        notes.append(f"Only pixels {bright[0]} to {bright[-1]} are used: the ends are often faint.")
        rows = rows[:, bright[0] : bright[-1] + 1]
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
    notes += left_out_note(usable)
    if offset := _offset(phase):
        notes.append(f"An offset of {offset:+.2f} rad was removed. Check the fringes' origin.")
    return phase - np.float32(offset), notes


def _offset(phase: np.ndarray) -> float:
    """arg ⟨exp iφ⟩, which is 0 for coupled gases; or 0, if noise could explain it."""
    cosine, sine = np.cos(phase).mean(axis=1), np.sin(phase).mean(axis=1)
    limit = 4 / math.sqrt(len(phase))
    if abs(sine.mean()) > limit * sine.std() or cosine.mean() < -limit * cosine.std():
        return math.atan2(sine.mean(), cosine.mean())
    return 0.0
