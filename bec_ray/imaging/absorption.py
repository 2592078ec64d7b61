"""Raw frames of absorption imaging to optical density and column density.

With A = atoms − dark and B = probe − dark, the optical density is ln(B/A), and

    n σ₀ f = α (1 + 4Δ²/Γ²) ln(B/A) + (B − A)/C_sat,    σ₀ = 3λ²/2π,

where f is the imaged fraction and C_sat the counts of one pixel at the saturation intensity.
α scales both the cross-section and the saturation intensity, and so the detuning's term too.
"""

import math

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.core.units import find_species
from bec_ray.imaging.lab import Lab, window_of
from bec_ray.imaging.pixels import block_means

Frames = dict[str, np.ndarray]  # by role: atoms, probe and dark


def absorb(
    frames: Frames, lab: Lab, references: np.ndarray | None = None
) -> tuple[np.ndarray, dict[str, int]]:
    """The density with NaN for masked pixels, and how many were masked for each cause.

    It is in atoms per µm² if the lab is calibrated, and is the optical density otherwise.
    `references` are raw probe frames, (count, rows, columns).
    """
    dark = frames.get("dark", 0.0)
    atoms, probe = (np.subtract(frames[role], dark, dtype=float) for role in ("atoms", "probe"))
    with np.errstate(invalid="ignore"):
        causes = {
            "not a number": ~np.isfinite(atoms + probe),
            "saturated": clipped(frames["atoms"], lab) | clipped(frames["probe"], lab),
            "no light": probe <= 0,
            "opaque": atoms <= 0,
        }
    masked, counts = np.zeros(atoms.shape, bool), {}
    for cause, pixels in causes.items():
        counts[cause] = int(np.count_nonzero(pixels & ~masked))
        masked |= pixels
    atoms[masked] = probe[masked] = np.nan
    if references is not None or lab.correct_drift:
        probe = _best_probe(atoms, probe, None if references is None else references - dark, lab)
        counts["no light"] += int(np.count_nonzero(probe <= 0))
        probe[probe <= 0] = np.nan
    density = np.log(probe / atoms)
    if lab.alpha is not None and lab.saturation_counts is not None:
        species = find_species(lab.species)
        density *= lab.alpha * (1 + (2 * lab.detuning_mhz / species.linewidth_mhz) ** 2)
        density += (probe - atoms) / lab.saturation_counts
        density /= 3 * species.wavelength_um**2 / (2 * math.pi) * (lab.imaged_fraction or 1)
    return density, counts


def clipped(frame: np.ndarray, lab: Lab) -> np.ndarray:
    """Pixels at the camera's ceiling: `max_counts`, or else a top count of (2ᵏ − 1) × 2ˢ.

    A camera of k bits may store its counts shifted up by s, as in the top bits of 16.
    """
    if lab.max_counts is not None:
        return np.asarray(frame >= lab.max_counts)
    top, none = float(np.fmax.reduce(frame, axis=None)), np.zeros(frame.shape, bool)
    step = int(top) & -int(top) if top.is_integer() and 0 < top < 2**16 else 0
    if not step or top / step + 1 not in (2**8, 2**10, 2**12, 2**14, 2**16):
        return none
    if not np.ptp(frame) or (step > 1 and np.any(frame % step > 0)):
        return none
    at_top = np.asarray(frame == top)
    # Counts may also just end there by chance, and then do not pile up.
    return at_top & (top + step == 2**16 or at_top.sum() > 1 + np.sum(frame == top - step))


def contradiction(frames: Frames) -> str | None:
    """Why these cannot be the atoms, probe and dark frames that they are taken for, or None."""
    size = max(1, min(frames["atoms"].shape) // 24)
    dark = block_means(frames["dark"], size) if "dark" in frames else np.zeros(1)
    atoms, probe = (block_means(frames[role], size) - dark for role in ("atoms", "probe"))
    known = np.isfinite(atoms + probe)
    atoms, probe, dark = atoms[known], probe[known], dark[np.isfinite(dark)]
    if not all(light.sum() > 0.8 * abs(light).sum() for light in (atoms, probe)):
        return "the dark frame is not the darkest"
    if np.ptp(np.percentile(dark, [2, 98])) > 0.5 * probe.max():
        return "the dark frame shows a picture"
    lit = np.maximum(atoms, probe) > 0.2 * probe.max()
    floor = 0.01 * probe.max()
    depth = np.log(np.maximum(probe[lit], floor) / np.maximum(atoms[lit], floor))
    low, usual, high = depth.min(), np.median(depth), depth.max()
    # The probe's power may drift between frames, so the cloud is told by its shape.
    hole = usual - low > 2 * (high - usual) + 0.02 and -low > high / 2
    if hole or (usual < -0.3 and high < 0.1):
        return "the shadow is in the probe frame"
    return None


def _best_probe(
    atoms: np.ndarray, probe: np.ndarray, references: np.ndarray | None, lab: Lab
) -> np.ndarray:
    """The sum of the probe and the references that best matches the atoms frame off the cloud."""
    if references is not None and references.shape[1:] != probe.shape:
        raise InputError(
            f"the reference frames have shape {references.shape[1:]}, and the shot {probe.shape}."
        )
    basis = probe[None] if references is None else np.concatenate([probe[None], references])
    usable, best = np.isfinite(basis).all(axis=0), probe
    for _ in range(3):  # each pass removes fringes that hid the cloud's edge
        empty = usable & _off_cloud(atoms, best, lab)
        if empty.sum() < max(0.05 * usable.sum(), 10 * len(basis)):
            raise InputError(
                "too few pixels lie outside the cloud to correct the probe. Give a smaller --roi, "
                "or leave out --correct-drift and --references."
            )
        rows = basis[:, empty]
        # Noise in the frames would shrink a least-squares sum, so its total is matched afterwards.
        weights = np.linalg.lstsq(rows @ rows.T, rows @ atoms[empty], rcond=1e-12)[0]
        best = np.tensordot(weights * atoms[empty].sum() / (weights @ rows).sum(), basis, 1)
    return best


def _off_cloud(atoms: np.ndarray, probe: np.ndarray, lab: Lab) -> np.ndarray:
    from scipy.ndimage import maximum_filter, uniform_filter

    if lab.roi is not None:
        outside = np.ones(atoms.shape, bool)
        outside[window_of(lab.roi, atoms.shape)] = False
        return outside
    size = max(3, min(atoms.shape) // 16)
    a, b = (uniform_filter(np.nan_to_num(frame), size) for frame in (atoms, probe))
    lit = b > 0.1 * b.max()
    shadow = 1 - np.divide(a, b, out=np.ones_like(a), where=lit)
    low, usual = np.percentile(shadow[lit], [5, 25])
    threshold = usual + max(4 * (usual - low), 0.01 * (shadow[lit].max() - usual))
    return np.asarray(lit & ~maximum_filter(lit & (shadow > threshold), 2 * size))
