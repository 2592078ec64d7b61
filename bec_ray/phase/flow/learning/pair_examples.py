"""What the network of the couplings learns from: the graph of a cloud's cores, and the truth."""

import numpy as np

from bec_ray.core.vortices import places_of
from bec_ray.imaging.camera import Camera
from bec_ray.phase.flow.frame import sample
from bec_ray.phase.flow.pairs import Arrays, link_cores
from bec_ray.phase.flow.rings import TURN, read_rings
from bec_ray.scenes.cold import ColdScene
from bec_ray.scenes.cold_states import ColdState

FLOW_ORDERS = np.arange(1, 5)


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
