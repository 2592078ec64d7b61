"""What the network of the couplings learns from: simulated clouds, as graphs of their cores."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from bec_ray.core.vortices import places_of
from bec_ray.imaging.camera import Camera
from bec_ray.phase.flow.couplings import Arrays, link_cores
from bec_ray.phase.flow.frame import sample
from bec_ray.phase.flow.rings import TURN, read_rings
from bec_ray.scenes.cold import ColdScene
from bec_ray.scenes.cold_states import ColdState, Imprint, moving_state, rotating_state

FLOW_ORDERS = np.arange(1, 5)
_DAMPINGS = (0.0, 0.0, 0.003, 0.01, 0.03)
_IMPRINTS: tuple[Imprint, ...] = ("cooled", "pinned", "shaped", "phase")
_IMPRINT_SHARES = (0.6, 0.17, 0.17, 0.06)


def pair_example(state: ColdState, random: np.random.Generator) -> Arrays | None:
    """Most images are clean, since noise soon hides what there is to learn.

    Beside the graph are the `places`, the `charges`, and the complex `flow` (cores, orders): the
    harmonics of the true phase around each core, less its own winding, times its charge.
    """
    healing, kind = state.mu**-0.5, random.random()
    pixel, blur, noise = random.uniform(0.28, 0.65), 0.0, 0.0
    if not (sharp := kind < 0.92):
        pixel, blur = random.uniform(0.4, 0.8), max(random.uniform(-0.4, 1), 0)
        noise = 0.1 * random.uniform(0.2, 1) ** 2
    elif kind > 0.78:
        pixel, blur = random.uniform(0.3, 0.9), max(random.uniform(-0.3, 0.45), 0)
        noise = 0.003 * random.random() ** 2
    scene = ColdScene(
        state, Camera(pixel * healing, blur * healing), seed=int(random.integers(2**31))
    )
    density = scene.density * (abs(state.psi) ** 2).max() / state.mu
    z = places_of(scene.vortices)
    z = z[(near := scene.envelope_at(z) > 0.02)]
    around = sample(density, z[:, None] + 3.5 / pixel * TURN).mean(axis=1)
    inside = around > random.uniform(0.09, 0.14)
    if inside.sum() < 2:
        return None
    z, charges = z[inside], scene.vortices["charge"].to_numpy()[near][inside]
    if not sharp:
        z = z + (0.04 / pixel + 2 * noise) * random.normal(size=(len(z), 2)) @ [1, 1j]
    density = (density + random.normal(0, noise, density.shape)) * np.exp(random.normal(0, 0.05))
    width = np.hypot(1, blur) / pixel * np.exp(random.normal(0, 0.08))
    rings = read_rings(density, z, width, sharp=sharp)
    graph = link_cores(rings, noise, blur / pixel, sharp=sharp)

    psi = sample(scene.psi, z[:, None] + 2.2 * rings["sizes"][:, None] * TURN)
    phase = np.unwrap(charges[:, None] * np.angle(psi) - np.angle(TURN))
    flow = np.fft.rfft(phase, norm="forward")[:, FLOW_ORDERS]
    return graph | {"places": z, "charges": charges, "flow": flow.astype(np.complex64)}


def trajectory(seed: int, run: int, snapshots: int) -> Iterator[ColdState]:
    """One lattice, or `snapshots` of one cloud in motion, each of which has fresh sound.

    The clouds are prepared in several ways, so that a network cannot lean on any one of them.
    """
    random = np.random.default_rng([seed, run])
    if run % 10 == 0:
        yield rotating_state(random, int(2 * 28 ** random.random()))
        return
    few = random.random() < 0.35
    state = moving_state(
        random,
        int(random.integers(2, 13 if few else 56)),
        damping=random.choice(_DAMPINGS),
        box=random.random() < 0.04,
        positive=random.uniform(0.5, 1) if random.random() < 0.2 else 0.5,
        mu=random.uniform(8, 28) if few else None,
        imprint=_IMPRINTS[random.choice(len(_IMPRINTS), p=_IMPRINT_SHARES)],
        duration=random.uniform(0.05, 0.7),
    )
    yield state
    pace = 2 if random.random() < 0.1 else 1
    for _ in range(snapshots - 1):
        state = state.later(pace * random.uniform(0.2, 0.45))
        yield state


def to_table(examples: Iterable[Arrays]) -> pa.Table:
    """Each array becomes its bytes, beside its type and shape."""
    return pa.Table.from_batches(
        pa.RecordBatch.from_pylist([{name: _stored(value) for name, value in example.items()}])
        for example in examples
    )


def from_table(table: pa.Table) -> Arrays:
    """One array of objects, under "examples", with the arrays of each row by name."""
    examples = [
        {
            name: np.frombuffer(cell["bytes"], cell["type"]).reshape(cell["shape"])
            for name, cell in row.items()
        }
        for batch in table.to_batches()
        for row in batch.to_pylist()
    ]
    return {"examples": np.array(examples, object)}


def _stored(array: np.ndarray) -> dict[str, object]:
    return {"bytes": array.tobytes(), "type": array.dtype.name, "shape": list(array.shape)}
