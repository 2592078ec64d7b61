"""What the spotter learns from: images without noise, and noisy crops of them."""

import numpy as np

from bec_ray.imaging.camera import Camera
from bec_ray.phase.flow.cases import ColdCase
from bec_ray.phase.flow.frame import local_mean
from bec_ray.phase.flow.sight import CELL, sight, to_half_cells
from bec_ray.scenes.cold_states import ColdState
from bec_ray.training.task import Arrays

CROP = 28  # cells
_CENTRES = 48


def spot_example(state: ColdState, random: np.random.Generator) -> Arrays:
    """The `density`, its vortices' `places`, `centres` for crops, and the `scales` in pixels."""
    if random.random() < (0.08 if not state.omega else 0.4):
        state = state.released(random)
    # In flight the cloud grows, and its cores grow faster.
    healing = state.mu**-0.5 * np.hypot(1, state.flight) * (1 + state.flight / 2)
    blur = random.uniform(0, 1.4) * (random.random() < 0.7) / (1 + state.flight)
    pixel = np.hypot(1, blur) * (0.36 + 0.9 * random.random() ** 2.5)
    camera = Camera(pixel * healing, blur * healing)
    case = ColdCase(state, camera, seed=int(random.integers(2**31)))
    density = case.density * (abs(state.psi) ** 2).max() / state.mu
    if state.flight:
        density = density / (1.55 * (density**2).sum() / density.sum())
    around = local_mean(density, np.ones_like(density), round(3 * np.hypot(1, blur) / pixel))
    # Crops gather where it is dark, since pairs and solitons are rare and cause most errors.
    interest = (around > 0.1) * (0.004 + np.maximum(0.75 - density / (around + 0.02), 0) ** 2)
    chosen = random.choice(interest.size, _CENTRES, p=interest.ravel() / interest.sum())
    places = case.vortices["x"].to_numpy() + 1j * case.vortices["y"].to_numpy()
    return {
        "density": density.astype(np.float16),
        "around": around.astype(np.float16),
        "places": places[case.envelope_at(places) > 0.01],
        "centres": np.column_stack(np.unravel_index(chosen, density.shape)),
        "scales": np.array([1 / pixel, blur / pixel, state.flight]),
    }


def spot_crop(example: Arrays, random: np.random.Generator) -> Arrays:
    """`inputs` with fresh noise and errors of size and level, the `target` and where it counts."""
    healing, blur, flight = example["scales"]
    healing *= np.exp(random.normal(0, 0.15 if flight else 0.08))
    if random.random() < 0.08:  # a blur that the user did not state
        healing, blur = np.hypot(healing, blur), 0.0
    side = int(CROP * CELL * np.hypot(healing, blur)) + 2
    corner = random.choice(example["centres"]) - side * random.uniform(0.3, 0.7, 2)
    top, left = np.clip(corner, 0, np.maximum(np.array(example["density"].shape) - side, 0)).astype(
        int
    )
    density, around = (
        example[name][top : top + side, left : left + side].astype(float)
        for name in ("density", "around")
    )
    if random.random() < 0.1:  # something fills the cores
        density += random.uniform(0, 0.25) * (around - density)
    growth = random.uniform(0, 3) * (random.random() < 0.25)
    noise = np.sqrt((1 + growth * density.clip(0)) / (1 + growth / 2))
    noise *= np.hypot(healing, blur) * 0.16 * random.uniform(0.1, 1) ** 2
    image = density + noise * random.standard_normal(density.shape)
    image = (image + random.normal(0, 0.003)) * np.exp(random.normal(0, 0.06))
    noise *= np.exp(random.normal(0, 0.07))
    trapped = not flight and random.random() > 0.03
    inputs, cell = sight(image, noise, healing, blur, trapped=trapped)
    inputs = inputs[:CROP, :CROP]
    inputs = np.pad(inputs, [*((0, CROP - length) for length in inputs.shape[:2]), (0, 0)])
    places = to_half_cells(example["places"] - complex(left, top), cell)
    down, across = (
        np.maximum(1 - abs(np.arange(2 * CROP) - at[:, None]), 0)
        for at in (places.imag, places.real)
    )
    dense = (inputs[..., 2] > 2 * 0.06 - 1).repeat(2, 0).repeat(2, 1)
    crop = {"inputs": inputs, "target": np.minimum(down.T @ across, 1), "counted": dense}
    mirror, turns = random.choice([-1, 1]), int(random.integers(4))
    return {name: np.rot90(values[::mirror], turns) for name, values in crop.items()}
