"""How the charges are arranged: clusters, correlation, dipole moment and energy.

Each is a mean over shots, with an 80% interval, and none depends on a shot's overall sign. No
charge is guessed. A value comes from the vortices whose charges are known. Its interval also spans
whatever the unknown ones could make of each shot. A shot with no known charge is left out.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bec_ray.core.errors import InputError, check_integer
from bec_ray.core.estimates import Estimate, estimate, mean_over_shots
from bec_ray.turbulence.clusters import CLUSTER, DIPOLE, FREE, find_groups
from bec_ray.turbulence.outline import Outline
from bec_ray.turbulence.shots import Configuration, Shots, determined

_EXHAUSTED = 7  # up to so many unknown charges, every choice of them is tried
_KINDS = {FREE: "free", DIPOLE: "dipole", CLUSTER: "cluster"}


class Charges:
    """What one shot's charges may be.

    Attributes:
        signed: its vortices of known charge.
        choices: (choices, vortices) of ±1, in which the unknown charges take either sign.
    """

    def __init__(self, shot: Configuration) -> None:
        self.shot, unknown = shot, shot.charges == 0
        self.signed = shot.only(~unknown) if unknown.any() else shot
        signs = _signs(int(unknown.sum()))
        if unknown.sum() > _EXHAUSTED and len(self.signed):
            order = shot.neighbours[0][unknown]
            beside = shot.charges[order[np.arange(len(order)), (~unknown[order]).argmax(axis=1)]]
            signs = np.vstack([signs, signs * beside])
        self.choices = np.tile(shot.charges, (len(signs), 1))
        self.choices[:, unknown] = signs

    def span(self, measure: Callable[[Configuration, np.ndarray], np.ndarray]) -> np.ndarray:
        """(3, …): the value from the signed vortices, and the least and most of all the choices."""
        values = measure(self.shot, self.choices)
        if not len(self.signed):
            return np.full((3, *values.shape[1:]), np.nan)
        low, high = values.min(axis=0), values.max(axis=0)
        own = (
            values if self.signed is self.shot else measure(self.signed, self.signed.charges[None])
        )
        return np.array([np.clip(own[0], low, high), low, high])


@cache
def _signs(count: int) -> np.ndarray:
    """Every choice of so many signs; or, of too many, choices that run from all +1 to all −1."""
    if count <= _EXHAUSTED:
        minus = np.arange(2**count)[:, None] >> np.arange(count) & 1 == 1
    else:
        minus = np.random.default_rng(0).random((64, count)) < np.linspace(0, 1, 64)[:, None]
    return (1 - 2 * minus).astype(np.int8)


class Clustering(NamedTuple):
    """The shares of the vortices that are in clusters, in dipoles, and free."""

    clustered: Estimate
    dipoles: Estimate
    free: Estimate


def classify(shot: Shots) -> pa.Table:
    """For each vortex of one shot, its `kind` and its `group`, by the recursive cluster algorithm.

    The kind is "cluster", "dipole" or "free"; or "unknown" if it depends on an unknown charge.
    The vortices of one cluster or dipole share a group, which counts from 0. Any other has −1.
    """
    found = determined(shot)
    if len(found) != 1:
        raise InputError(f"classify takes one shot that is not undetermined, got {len(found)}.")
    charges = Charges(found[0])
    kinds, first = find_groups(*found[0].neighbours, charges.choices)
    sure = (kinds == kinds[0]).all(axis=0)
    grouped, groups = sure & (kinds[0] != FREE), np.full(len(sure), -1)
    # Vortices share a group only if they do for every choice.
    groups[grouped] = np.unique(first.T[grouped], axis=0, return_inverse=True)[1]
    names = [
        _KINDS[kind] if known else "unknown" for kind, known in zip(kinds[0], sure, strict=True)
    ]
    return pa.table({"kind": pa.array(names, pa.string()), "group": groups})


def clustering(shots: Shots) -> Clustering:
    """The shares of each kind of `classify`."""
    spans = _spans(determined(shots), kind_shares).reshape(-1, 3, 3)
    return Clustering(*(pooled(spans[..., kind], 0, 1) for kind in range(3)))


def sign_correlation(shots: Shots, neighbours: int = 1) -> Estimate:
    """⟨qᵢ qⱼ⟩ of each vortex i with its nearest `neighbours` j.

    It is 1 for clusters, 0 for random signs, and −1 for the nearest neighbours in dipoles.
    """
    measure = partial(correlation, neighbours=check_integer("neighbours", neighbours, at_least=1))
    return pooled(_spans(determined(shots), measure), -1, 1)


def dipole_moment(shots: Shots, outline: Any = None) -> Estimate:
    """|Σ qᵢ (rᵢ − r₀)|/NR, for N vortices in a cloud with the centre r₀ and the area πR².

    `outline` replaces the cloud's own, and a table needs it: a `disk`, or a polygon.
    """
    return pooled(_spans(_outlined(shots, outline), moment), 0)


def vortex_energy(shots: Shots, outline: Any = None) -> Estimate:
    """The energy per point vortex within hard walls, in units of πħ²n/m, without the cores'.

    In a disk, E/N = (−Σᵢ≠ⱼ qᵢqⱼ ln(rᵢⱼ/R) + Σᵢⱼ qᵢqⱼ ln|1 − zᵢz̄ⱼ/R²|)/N. Any other `outline`, as
    for `dipole_moment`, has its own images. The cores add ln(R/ξ), where πR² is the cloud's area.
    """
    return pooled(_spans(_outlined(shots, outline), energy))


def kind_shares(shot: Configuration, charges: np.ndarray) -> np.ndarray:
    kinds = find_groups(*shot.neighbours, charges)[0]
    counts = np.array([(kinds == kind).sum(axis=1) for kind in (CLUSTER, DIPOLE, FREE)])
    return np.asarray(counts.T / (len(shot) or np.nan))


def correlation(shot: Configuration, charges: np.ndarray, neighbours: int = 1) -> np.ndarray:
    if len(shot) <= neighbours:
        return np.full(len(charges), np.nan)
    others = charges[:, shot.neighbours[0][:, :neighbours]]
    return np.asarray((charges[..., None] * others).mean(axis=(1, 2)))


def moment(shot: Configuration, charges: np.ndarray) -> np.ndarray:
    if not (shot.outline and len(shot)):
        return np.full(len(charges), np.nan)
    arms = (shot.places - shot.outline.centre) / shot.outline.radius
    return np.asarray(abs(charges @ arms) / len(shot))


def energy(shot: Configuration, charges: np.ndarray) -> np.ndarray:
    if not (shot.outline and len(shot)):
        return np.full(len(charges), np.nan)
    couplings, inside = shot.outline.couplings(shot.places)
    return np.asarray((charges @ couplings * charges).sum(axis=1) / (inside.sum() or np.nan))


def pooled(spans: np.ndarray, least: float = -np.inf, most: float = np.inf) -> Estimate:
    """From each shot's `Charges.span`, as (shots, 3)."""
    (value, low, high), (own, below, above) = mean_over_shots(spans.reshape(-1, 3))
    ends = np.clip(
        [np.fmin(low - below, value - own), np.fmax(high + above, value + own)], least, most
    )
    return estimate(value, *ends)


def _spans(shots: Sequence[Configuration], measure: Any) -> np.ndarray:
    return np.array([Charges(shot).span(measure) for shot in shots])


def _outlined(shots: Shots, outline: Any) -> list[Configuration]:
    found = determined(shots)
    if outline is not None:
        given = Outline.of(outline)
        return [replace(shot, outline=given) for shot in found]
    if found and not any(shot.outline or shot.method for shot in found):
        raise InputError("A table shows no cloud. Give `outline`, such as disk(radius, centre).")
    return found
