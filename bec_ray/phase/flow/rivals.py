"""Whether the density favours a lattice of like charges over other patterns of signs.

With w_k = ∇θ_k, and u_k the flow that the others make at core k, the charges s_k enter Bernoulli's
balance through the energy

    B(s) = |Σ s_k w_k|²/2 − Σ s_k u_k·w_k.

A rival pattern changes it by Δ = B(s) − B(1). If the rival is true, the lattice's imbalance r holds
−Δ. So its share a = −r·Δ/|Δ|² is 0 or 1, and the log odds of the lattice are (1/2 − a)/var a.

The camera's noise averages out over the cloud. Sound need not: an imprint makes the same waves
around every core. So whatever imbalance the noise cannot explain is taken as lying along Δ.
A ground state has none.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp

from bec_ray.phase.flow.balance import Terms, gaussian_mean
from bec_ray.phase.flow.charges import clusters
from bec_ray.phase.flow.cores import Cores
from bec_ray.phase.flow.velocity import swirl

_FINEST_GRAIN = 0.4  # of a core's width: the least blur that the atoms' own noise is taken to have


@dataclass(frozen=True, eq=False)
class Rivals:
    """`flipped` (rivals, cores) marks the charges that each puts in doubt. The others are
    (rivals,): its `share` a of the imbalance, and the variances that `noise` and `sound` give a."""

    flipped: np.ndarray
    share: np.ndarray
    noise: np.ndarray
    sound: np.ndarray

    def alike(self, sound_weight: float) -> np.ndarray:
        """Each core's probability of having the sign of the others."""
        odds = (0.5 - self.share) / (self.noise + sound_weight * self.sound + 1e-300)
        return np.asarray(expit(-logsumexp(np.where(self.flipped.T, -odds, -np.inf), axis=1)))


def weigh_rivals(cores: Cores, terms: Terms) -> Rivals:
    """For two or more cores, and the `terms` of their lattice.

    The rivals reverse one core or one cluster. The mean of all patterns stands for the rest.
    """
    z, grid = cores.places, terms.thinned(cores.frame.places)
    flipped = clusters(abs(z - z[:, None])) if len(z) > 2 else np.ones((1, 2), bool)
    signs = np.vstack([np.ones(len(z)), 1 - 2 * flipped if len(z) > 2 else [1, -1]])
    swirls = swirl(grid.ravel() - z[:, None])
    carried = signs * (signs @ swirl(z - z[:, None]))
    energies = abs(signs @ swirls) ** 2 / 2 - (carried.conj() @ swirls).real
    if len(z) > 3:
        energies = np.vstack([energies, (abs(swirls) ** 2).sum(axis=0) / 2])
        flipped = np.vstack([flipped, np.ones(len(z), bool)])
    changes = terms.unabsorbed((energies[1:] - energies[0]).reshape(-1, *grid.shape))

    norm = (changes**2).sum(axis=1, keepdims=True) + 1e-300
    where = changes**2 / norm
    # Smoothing leaves one independent value in this many points.
    patch = 4 * np.pi * (terms.width / terms.stride) ** 2
    patches = 1 / (patch * (where**2).sum(axis=1) + 1e-300)
    seen, noise = np.array([terms.imbalance**2, _noise(cores, terms)]) @ (patch * where / norm).T
    # The power of the noise itself scatters, and two standard errors of it are let pass.
    excess = np.maximum(seen - noise * (1 + 2 / np.sqrt(patches)), 0)
    return Rivals(flipped, -(changes / norm) @ terms.imbalance, noise, excess * patches)


def _noise(cores: Cores, terms: Terms) -> np.ndarray:
    """The variance that the camera gives the imbalance at each point.

    White noise is known from the finest scale. What more the residual holds at the scale of a core
    is taken for the atoms' own noise, which grows with the density and is blurred with it.
    """
    fine, grain = max(cores.width / 2, 0.6), max(cores.frame.blur, _FINEST_GRAIN * cores.width)
    residual = terms.weight * cores.residual
    band = gaussian_mean(residual, fine) - gaussian_mean(residual, 2 * fine)

    def passed(blur: float) -> float:
        narrow, wide = fine**2 + blur**2, 4 * fine**2 + blur**2
        return (1 / narrow + 1 / wide - 4 / (narrow + wide)) / (4 * np.pi)

    white, atoms = terms.weight**2 * cores.variance, terms.weight**2 * np.maximum(cores.model, 0)
    counted = max((band**2).sum() - passed(0) * white.sum(), 0) / (passed(grain) * atoms.sum())
    power = white / terms.width**2 + counted * atoms / (terms.width**2 + grain**2)
    variance = terms.at_points(gaussian_mean(power, terms.width / np.sqrt(2))) / (4 * np.pi)
    return np.asarray(variance * (terms.energy / (cores.peak * cores.depth)) ** 2)
