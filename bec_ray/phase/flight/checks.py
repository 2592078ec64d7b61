"""Signs that a shot is not of the kind that the flight's network and its calibration know."""

import math

import numpy as np

from bec_ray.phase.flight.maps import Vortices
from bec_ray.phase.flight.model import MU
from bec_ray.phase.flight.search import Found
from bec_ray.phase.observation import UnexplainedError

_PLAIN, _FEWEST = 0.9, 0.7  # a sure core's probability, and the fewest vortices for each
_MOST_SHIFT = 0.5  # of ln μ in the fit, which is five deviations of its prior
_LATTICE = 7  # plain cores, from which a cloud may be one
_LATTICE_NATS = 2.0  # for each core, by which a fit must beat a rough lattice


def check(found: Found, cores: np.ndarray, chances: np.ndarray) -> None:
    """Raises `UnexplainedError`. `cores` are the core finder's places in the shot, in µm."""
    plain, charges = np.count_nonzero(chances > _PLAIN), found.vortices.charges
    if len(charges) < _FEWEST * plain:
        raise UnexplainedError("The shot has more plain cores than the fit has vortices.")
    # A flight that is stated far too short gives wide holes, each of which is fitted as a pair.
    if (shift := found.state.settings[MU] - found.model.prior[MU, 0]) > _MOST_SHIFT:
        raise UnexplainedError(
            f"The shot needs {math.exp(shift):.2g} times the interaction that was expected. "
            "Check `tof_ms`, `atoms` and `axial_hz`."
        )
    cores = cores[chances > 0.5]
    mixed = abs(charges.sum()) < 0.7 * len(charges)
    if plain >= _LATTICE and mixed and _lattice_excess(found, cores) < _LATTICE_NATS * len(cores):
        raise UnexplainedError("A rotating lattice would explain the shot as well.")


def _lattice_excess(found: Found, cores: np.ndarray) -> float:
    """The nats by which like vortices at these cores fit worse, turning in the better sense.

    Feynman's rule gives Ω = π × their density, and a flight takes z to z (1 + iΩt).
    """
    model, middle = found.model, found.model.middle
    turn = min(len(cores) / (2 * np.mean(abs(cores - middle) ** 2)) * model.release.time, 0.9)
    turn *= 1 + turn**2  # the cores were denser at release
    costs = []
    for sign in 1, -1:
        places = middle + (cores - middle) / (1 + 1j * sign * turn)
        state = model.start(Vortices(places, np.full(len(cores), sign)))
        goal = found.state.cost + 10 * _LATTICE_NATS * len(cores)
        costs.append(model.fitted(model.fitted(state, 20, goal), 20, goal).cost)
    return min(costs) - found.state.cost
