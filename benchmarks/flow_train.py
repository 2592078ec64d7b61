"""Train the flow fit's two networks on simulated clouds, and write them into the package.

    OMP_NUM_THREADS=1 python benchmarks/flow_train.py spotter
    OMP_NUM_THREADS=1 python benchmarks/flow_train.py couplings

The couplings learn from the cores that the spotter finds, so train the spotter first.
"""

import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import torch
from flow_states import TRAINING, training_states
from torch import Tensor, nn
from torch.nn import functional

from bec_ray.imaging.camera import Camera
from bec_ray.pgpe.cold_states import ColdState
from bec_ray.phase.flow import couplings, spotter
from bec_ray.phase.flow.cases import ColdCase
from bec_ray.phase.flow.charges import clusters
from bec_ray.phase.flow.detection import find_cores, guess_healing
from bec_ray.phase.flow.frame import Frame, sample
from bec_ray.phase.flow.outline import fit_outline
from bec_ray.phase.flow.weights import KIND, weights_path
from bec_ray.phase.vortices import vortex_table
from bec_ray.training.muon import Muon
from bec_ray.training.weights import save_weights

SPOTTER = {"channels": 32, "crop": 44, "batch": 12, "steps": 6000, "rate": 4e-3, "decay": 0.02}
COUPLINGS = {"channels": 64, "batch": 16, "steps": 1500, "rate": 3e-3, "decay": 0.5}
Arrays = dict[str, np.ndarray]


def optimise(weights: Iterable[Tensor], loss: Callable[[], Tensor], settings: dict) -> None:
    optimiser = Muon([{"params": list(weights)}], settings["rate"], settings["decay"])
    steps, recent = settings["steps"], []
    for step in range(steps):
        share = min(1, (step + 1) / 50, 1.6 * (1 - step / steps))
        optimiser.param_groups[0]["lr"] = settings["rate"] * share
        optimiser.zero_grad()
        (value := loss()).backward()
        optimiser.step()
        recent.append(value.item())
        if len(recent) == steps // 10:
            print(
                f"step {step + 1}: {np.mean(recent):.4f}, {time.process_time():.0f} s", flush=True
            )
            recent = []


def random_camera(state: ColdState, random: np.random.Generator) -> Camera:
    healing = state.cloud.mu**-0.5
    blur = random.uniform(0, 1.5) * (random.random() < 0.75)
    return Camera(healing * np.hypot(1, blur) * random.uniform(0.4, 1.25), blur * healing)


def spotter_example(state: ColdState, random: np.random.Generator) -> dict:
    case = ColdCase(state, random_camera(state, random), seed=int(random.integers(2**31)))
    pixel, frame = case.camera.pixel_x0, Frame.of(case.density, None, case.camera)
    healing, peak = state.cloud.mu**-0.5 / pixel, 1.0
    if state.flight:
        healing = guess_healing(frame, fit_outline(frame)[0])
    else:
        peak = state.cloud.mu / (abs(state.cloud.psi) ** 2).max()
    places = case.vortices["x"].to_numpy() + 1j * case.vortices["y"].to_numpy()
    return {
        "density": (case.density / peak).astype(np.float32),
        "envelope": case.envelope_at(frame.places).astype(np.float32),
        "places": places[case.envelope_at(places) > 0.05],
        "healing": healing,
        "blur": frame.blur,
    }


def spotter_crop(example: dict, random: np.random.Generator) -> np.ndarray:
    """Inputs, target and mask (7, crop, crop), with fresh noise and errors of size and level."""
    density, blur = example["density"], example["blur"]
    healing = example["healing"] * np.exp(random.normal(0, 0.1))
    if random.random() < 0.15:  # a blur that the user did not state
        healing, blur = np.hypot(healing, blur), 0.0
    if random.random() < 0.15:  # something fills the cores
        density = density + random.uniform(0, 0.25) * (example["envelope"] - density)
    growth = random.uniform(0, 3) * (random.random() < 0.3)
    noise = np.sqrt((1 + growth * density.clip(0)) / (1 + growth / 2))
    noise *= np.hypot(healing, blur) * 0.14 * random.uniform(0.08, 1) ** 1.5
    image = density + noise * random.standard_normal(density.shape, np.float32)
    image = (image + random.normal(0, 0.005)) * np.exp(random.normal(0, 0.07))
    inputs, cell = spotter.sight(image, noise * np.exp(random.normal(0, 0.07)), healing, blur)
    rows, columns = inputs.shape[1:]
    places = example["places"] / cell
    down, across = (
        np.maximum(1 - abs(np.arange(length) - at[:, None]), 0)
        for length, at in ((rows, places.imag), (columns, places.real))
    )
    mask = sample(example["envelope"], cell * (np.arange(columns) + 1j * np.arange(rows)[:, None]))
    stack = np.concatenate(
        [inputs, [np.minimum(down.T @ across, 1), mask > 0.07]], dtype=np.float32
    )
    side = SPOTTER["crop"]
    stack = np.pad(stack, [(0, 0), *((0, max(side - n, 0)) for n in (rows, columns))], "edge")
    spare = np.array(stack.shape[1:]) - side
    top, left = np.clip(spare / 2 + random.uniform(-0.33, 0.33, 2) * spare, 0, spare).astype(int)
    crop = stack[:, top : top + side, left : left + side][:, :: random.choice([-1, 1])]
    return np.rot90(crop, random.integers(4), (1, 2))


def train_spotter(states: Iterable[ColdState]) -> dict[str, Tensor]:
    random, width = np.random.default_rng([TRAINING, 1]), SPOTTER["channels"]
    examples = [spotter_example(state, random) for state in states]
    layers = nn.ModuleList(
        nn.Conv2d(width if index else 5, width, 3, padding=gap, dilation=gap)
        for index, gap in enumerate(spotter.DILATIONS)
    )
    layers.append(nn.Conv2d(width, 1, 1)).to(memory_format=torch.channels_last)
    nn.init.constant_(layers[-1].bias, -5)

    def loss() -> Tensor:
        chosen = random.integers(len(examples), size=SPOTTER["batch"])
        batch = torch.from_numpy(np.array([spotter_crop(examples[i], random) for i in chosen]))
        with torch.autocast("cpu", torch.bfloat16):
            state = layers[0](batch[:, :5].contiguous(memory_format=torch.channels_last)).relu()
            for layer in layers[1:-1]:
                state = state + layer(state).relu()
            logits = layers[-1](state)
        logits, target, mask = (
            part[:, 2:-2, 2:-2] for part in (logits[:, 0].float(), batch[:, 5], batch[:, 6])
        )
        return 100 * functional.binary_cross_entropy_with_logits(logits, target, mask)

    optimise(layers.parameters(), loss, SPOTTER)
    return layers.state_dict()


def couplings_example(state: ColdState, random: np.random.Generator) -> Arrays | None:
    """Three quarters of the images are clean, since noise soon hides what there is to learn."""
    camera, noise = random_camera(state, random), 0.1 * random.uniform(0.15, 1) ** 2
    if random.random() < 0.75:
        camera, noise = Camera(random.uniform(0.4, 0.8) * state.cloud.mu**-0.5), 0.0
    elif random.random() < 0.3:
        camera = replace(camera, psf_x0=0.0, pixel_x0=random.uniform(0.08, 0.15))
    case = ColdCase(state, camera, seed=int(random.integers(2**31)))
    # The background and the size of the cores are known here, which halves the time.
    image = case.density + random.normal(0, noise, case.density.shape)
    frame = Frame.of(image, None, camera)
    outline = fit_outline(frame)[0]
    frame = frame.cropped(
        outline.centre - 1.2 * outline.reach, outline.centre + 1.2 * outline.reach
    )
    cores = find_cores(frame, outline, state.cloud.mu**-0.5 / camera.pixel_x0)
    if len(z := frame.origin + cores.places) < 2:
        return None
    charges = case.true_charges(vortex_table(z.real, z.imag, np.zeros(len(z))), pixels=2)
    pairs = couplings.describe_pairs(cores)
    with_neighbours = (pairs["pick"][:, :2] + np.eye(len(z))[:, None]).reshape(-1, len(z))
    groups = np.unique(np.vstack([clusters(abs(z - z[:, None])), with_neighbours]), axis=0)
    return pairs | {"charges": charges.astype(np.float32), "groups": groups.astype(np.float32)}


def stacked(examples: list[Arrays]) -> dict[str, Tensor]:
    batch = {}
    for name in examples[0]:
        shape = np.max([example[name].shape for example in examples], axis=0)
        batch[name] = torch.zeros(len(examples), *shape)
        for row, example in zip(batch[name], examples, strict=True):
            row[tuple(map(slice, example[name].shape))] = torch.from_numpy(example[name])
    return batch


def reversal_loss(batch: dict[str, Tensor], weights: dict[str, Tensor]) -> Tensor:
    """A pseudo-likelihood: the truth should be likelier than with any one group reversed."""
    charges, groups = batch["charges"], batch["groups"]
    bonds = couplings.network(batch, weights, torch) * charges[:, None] * charges[..., None]
    cut = (groups @ bonds * (1 - groups)).sum(-1)
    return (functional.softplus(-2 * cut) * (groups.sum(-1) > 0)).sum()


def train_couplings(examples: list[Arrays]) -> dict[str, Tensor]:
    random, width = np.random.default_rng([TRAINING, 3]), COUPLINGS["channels"]
    examples = sorted(examples, key=lambda example: len(example["charges"]))
    fixed, trained = {}, {}
    for name in ("even", "odd"):
        rows = np.concatenate(
            [example[name][:, :3].reshape(-1, example[name].shape[-1]) for example in examples]
        )
        mean = np.median(rows, axis=0) * (name == "even")
        scale = np.quantile(abs(rows - mean), 0.75, axis=0) + 1e-6
        rows = (rows - mean) / scale
        rows /= np.maximum(np.sqrt((rows**2).mean(axis=1, keepdims=True)), 1)
        powers, axes = np.linalg.eigh(rows.T @ rows / len(rows))
        whitening = (axes / np.sqrt(powers + 0.02)) @ axes.T / scale[:, None]
        fixed |= {f"{name}.mean": mean, f"{name}.whitening": whitening / 2}
    fixed = {name: torch.tensor(values, dtype=torch.float32) for name, values in fixed.items()}
    sizes = {"first": [len(fixed["even.mean"]), len(fixed["odd.mean"])], "last": [width]}
    for name, inputs in (sizes | {"second": [width] * 3, "third": [width] * 3}).items():
        outputs, gain = (5, 0.1) if name == "last" else (width, 0.7)
        trained[f"{name}.bias"] = torch.zeros(outputs)
        for index, size in enumerate(inputs):
            trained[f"{name}.{index}"] = torch.randn(size, outputs) * gain / sum(inputs) ** 0.5

    def loss() -> Tensor:
        # Clouds of like size share a batch, so that little of it is padding.
        near = random.integers(len(examples)) + random.integers(-150, 150, COUPLINGS["batch"])
        chosen = [examples[len(examples) - 1 - abs(len(examples) - 1 - abs(i))] for i in near]
        batch = stacked([couplings.mirrored(e) if random.random() < 0.5 else e for e in chosen])
        return reversal_loss(batch, fixed | trained) / 1000

    optimise((weight.requires_grad_() for weight in trained.values()), loss, COUPLINGS)
    return fixed | trained


def couplings_examples(states: Iterable[ColdState]) -> list[Arrays]:
    random = np.random.default_rng([TRAINING, 2])
    made = (couplings_example(state, random) for state in states if not state.flight)
    return [example for example in made if example]


def main(name: str, states: Iterable[ColdState]) -> None:
    torch.manual_seed(TRAINING)
    if name == "spotter":
        weights, settings = train_spotter(states), SPOTTER
    else:
        weights, settings = train_couplings(couplings_examples(states)), COUPLINGS
    save_weights(weights_path(name), weights, KIND, {"settings": settings}, overwrite=True)


if __name__ == "__main__":
    if sys.argv[1:] not in (["spotter"], ["couplings"]):
        sys.exit(__doc__)
    main(sys.argv[1], training_states())
