"""Training windows, made from a row's mode amplitudes when they are needed."""

import numpy as np
import pyarrow as pa

from bec_ray.core.errors import InputError
from bec_ray.imaging.camera import Camera
from bec_ray.imaging.exposure import Exposure, photograph
from bec_ray.pgpe.basis import pixel_axes, render
from bec_ray.pgpe.snapshots import from_table
from bec_ray.phase.networks.cloud import exact_cloud, potential, scale
from bec_ray.phase.networks.config import NetworksConfig
from bec_ray.phase.networks.labels import MARGIN
from bec_ray.phase.networks.restoration import restore_density
from bec_ray.phase.observation import Observation, UnexplainedError
from bec_ray.scenes.thermal import BACKGROUND_RANGE, PIXEL_X0, SHAPE, central_density
from bec_ray.training.task import Arrays

_NOISE_DECADES = 3  # below the config's level, of which the highest is drawn most often


def split_rows(table: pa.Table, validation_share: float) -> tuple[pa.Table, pa.Table]:
    """A dataset's training rows and validation rows, with a column for their ensemble's ρ₀."""
    trajectory, energy = table["trajectory"].to_numpy(), table["energy"].to_numpy()
    held_out, rho_0 = np.zeros(len(table), bool), np.zeros(len(table))
    for number in np.unique(trajectory):
        rows = np.flatnonzero(trajectory == number)
        held_out[rows[len(rows) - max(1, round(len(rows) * validation_share)) :]] = True
    if held_out.all():
        raise InputError("Training needs at least two samples from each trajectory. Simulate more.")
    for value in np.unique(energy):
        some = table.take(np.flatnonzero(energy == value)[:100])
        rho_0[energy == value] = central_density(np.stack([s.modes for s in from_table(some)]))
    table = table.append_column("rho_0", pa.array(rho_0))
    return table.filter(~held_out), table.filter(held_out)


def unpack_rows(table: pa.Table) -> Arrays:
    modes = np.empty(len(table), object)  # the cutoff differs from row to row
    for i, snapshot in enumerate(from_table(table)):
        modes[i] = snapshot.modes
    return {"modes": modes, "rho_0": table["rho_0"].to_numpy()}


def make_windows(
    rows: Arrays, seeds: np.ndarray, config: NetworksConfig, *, training: bool
) -> Arrays:
    """A batch of the windows that `features` describes, with the field "psi" behind each."""
    windows = [
        _make_window(modes, rho_0, np.random.default_rng(seed), config, training)
        for modes, rho_0, seed in zip(rows["modes"], rows["rho_0"], seeds, strict=True)
    ]
    return {name: np.stack([window[name] for window in windows]) for name in windows[0]}


def _make_window(
    modes: np.ndarray,
    rho_0: float,
    rng: np.random.Generator,
    config: NetworksConfig,
    training: bool,
) -> Arrays:
    # One of the square's eight symmetries: a mirror changes the sign of the odd modes.
    orders = np.arange(len(modes))
    mirrored = modes * np.outer(*(sign**orders for sign in rng.choice([1.0, -1.0], 2)))
    side = SHAPE[0] + 2 * MARGIN
    x, y = (side - 1) / 2 + rng.uniform(-0.5, 0.5, 2)
    psi = render(mirrored.T if rng.random() < 0.5 else mirrored, (side, side), PIXEL_X0, (x, y))
    image, camera = psi.real**2 + psi.imag**2, Camera(PIXEL_X0)
    background = config.background * rng.uniform(*BACKGROUND_RANGE)
    if training and rng.random() < config.degraded_share:
        camera = Camera(PIXEL_X0, config.psf_x0 * max(rng.uniform(-1, 1), 0))
        noise = config.noise * 10 ** -(_NOISE_DECADES * rng.random() ** 1.5)
        exposure, axes = Exposure(background, read_noise=noise), pixel_axes(image.shape, PIXEL_X0)
        image = photograph(image, axes[0], axes, camera, exposure, rho_0, rng)
    else:
        image = image + rho_0 * background
    try:
        cloud = exact_cloud(Observation(image, camera))
    except UnexplainedError:
        raise InputError(f"noise = {config.noise:g} hides the cloud. Lower it.") from None
    density, error = restore_density(image, camera, cloud)
    size = config.window + 2 * MARGIN
    offset = (
        0.8 * cloud.radius / PIXEL_X0 * np.sqrt(rng.random()) * np.exp(2j * np.pi * rng.random())
    )
    corner = (side - size) / 2 + np.array([offset.real, offset.imag])
    left, top = np.clip(corner.round().astype(int), 0, side - size).tolist()
    cut = np.s_[top : top + size, left : left + size]
    return {
        "density": density[cut].astype(np.float32),
        "error": np.array(error, np.float32),
        "potential": potential(size, (cloud.centre[0] - left, cloud.centre[1] - top)),
        "background": np.array(cloud.background * scale(cloud), np.float32),
        "radius": np.array(cloud.radius, np.float32),
        "psi": psi[cut].astype(np.complex64),
    }
