"""The two splits of the foreign set, made once and kept in a folder.

Choose settings on "validation", and report "test". A row is named shape-flight-camera, as in
"ring-3ms-counted". Its shape is "none" for clouds of every shape that hold no vortex, and "cut"
for clouds of every shape of which the frame shows a part.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.ndimage import distance_transform_edt, gaussian_filter, map_coordinates
from scipy.signal import resample

from foreign.camera import CAMERAS, photograph
from foreign.scoring import MARGIN_UM, REQUIRED_SHARE, TRUE_SHARE, Scene, typical_density, windings

SEEDS = {"validation": 7101, "test": 7404}
SHAPES = ("disk", "ring", "harmonic", "square", "obstacle")
_CLOUDS = dict.fromkeys((*SHAPES, "cut"), 20) | {"none": 40}


def load(folder: str | Path, split: str) -> dict[str, list[Scene]]:
    """The scenes of each row. A split that is not in `folder` yet takes about three minutes."""
    path = Path(folder, f"{split}.npz")
    if not path.exists():
        arrays = {
            f"{row}/{number}/{name}": value
            for row, number, scene in _scenes(SEEDS[split])
            for name, value in vars(scene).items()
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path.with_suffix(".part.npz"), **arrays)
        path.with_suffix(".part.npz").rename(path)
    rows: dict[str, dict[str, dict]] = {}
    with np.load(path) as stored:
        for key, value in stored.items():
            row, number, name = key.split("/")
            rows.setdefault(row, {}).setdefault(number, {})[name] = (
                value if value.ndim else value.item()
            )
    return {row: [Scene(**parts) for parts in scenes.values()] for row, scenes in rows.items()}


def gpe_pictures(folder: str | Path, *, edge: bool = True) -> list[Scene]:
    """The four pictures of Metz et al., whose marks are matched within 3 pixels.

    Every mark is required. Without `edge`, only those inside the usual contour are, which is
    taken from the picture smoothed over 5 pixels.
    """
    scenes = []
    for path in sorted(Path(folder).glob("*.npy")):
        image = np.load(path)
        x, y, charges = np.loadtxt(path.with_name(f"{path.stem}_xyq.txt")).T
        smooth = gaussian_filter(image, 5)
        share = map_coordinates(smooth, [y, x], order=1) / typical_density(smooth)
        required = edge | (share > REQUIRED_SHARE)
        scenes.append(Scene(image, 0.2, 0, x + 1j * y, charges, required, match_um=0.6))
    return scenes


def _scenes(seed: int) -> Iterator[tuple[str, int, Scene]]:
    from foreign.fields import AXIS, condensate  # reading a stored split needs no PyGPE

    axis = AXIS[0] + (AXIS[1] - AXIS[0]) / 2 * np.arange(2 * len(AXIS))
    for group, (kind, clouds) in enumerate(_CLOUDS.items()):
        for number in range(clouds):
            random = np.random.default_rng([seed, group, number])
            shape = kind if kind in SHAPES else SHAPES[number % len(SHAPES)]
            count = 0 if kind == "none" else random.integers(3, 28)
            for tof_ms, field in condensate(shape, count, random).items():
                # A density has twice the bandwidth of its field.
                psi, envelope = (
                    resample(resample(values, len(axis)), len(axis), axis=1)
                    for values in (field.psi, field.envelope)
                )
                typical = typical_density(envelope)
                places, charges, deep = _truth(psi, envelope / typical, axis)
                for name, camera in CAMERAS.items():
                    pixel = random.uniform(0.25, 0.8)
                    x, y = _pixels(pixel, random, cut=kind == "cut")
                    image = photograph(abs(psi) ** 2 / typical, axis, (x, y), camera, random)
                    z = places - complex(x[0], y[0])
                    inset = np.min([z.real, z.imag, x[-1] - places.real, y[-1] - places.imag], 0)
                    kept, required = inset > -MARGIN_UM, deep & (inset > MARGIN_UM)
                    scene = Scene(
                        image, pixel, tof_ms, z[kept] / pixel, charges[kept], required[kept]
                    )
                    yield f"{kind}-{tof_ms}ms-{name}", number, scene


def _pixels(pixel: float, random: np.random.Generator, *, cut: bool) -> list[np.ndarray]:
    reach = random.uniform(26, 31.5, 4)
    if cut:
        sides = random.choice(4, random.integers(1, 4), replace=False)
        reach[sides] = random.uniform(7, 14, len(sides))
    return [np.arange(-low, high, pixel) for low, high in reach.reshape(2, 2)]


def _truth(psi: np.ndarray, envelope: np.ndarray, axis: np.ndarray) -> list[np.ndarray]:
    """The true vortices' places in µm, their charges, and whether each is well inside the cloud."""
    step = axis[1] - axis[0]
    turns = windings(psi)
    envelope = gaussian_filter(envelope, 0.5 / step)
    row, column = np.nonzero(turns * (envelope[1:, 1:] > TRUE_SHARE))
    depth = distance_transform_edt(envelope > REQUIRED_SHARE) * step
    return [
        axis[column] + 1j * axis[row] + (1 + 1j) * step / 2,
        turns[row, column].astype(int),
        map_coordinates(depth, [row + 0.5, column + 0.5], order=1) > MARGIN_UM,
    ]
