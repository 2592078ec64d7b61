"""The network that passes messages between near cores, for numpy and, in training, for torch.

Its answer has the form of a least-squares misfit. Around core k, the charges s_j of its neighbours
would cause harmonics of the density Σ_j s_k s_j c_j, where y is seen. So, up to a constant,

    log p(s) = Σ_k [s_k Σ_j s_j (y·c_j) − |Σ_j s_j c_j|²/2],

and the network gives y·c_j and c_j for each link, scaled by the sound that it sees there.
"""

from typing import Any

import numpy as np

from bec_ray.phase.flow.pairs import LINKS

OUTPUTS = 5  # y·c, and the size of c in the harmonics 0 to 3


def link_states(inputs: dict[str, Any], layers: Any, xp: Any = np) -> Any:
    """(cores, LINKS, channels), from `pairs.network_inputs` and the `layers` by name."""
    state = layers["first"](inputs["features"])
    for block in range(sum(name.startswith("gate") for name in layers)):
        own = _normal(state)
        around = inputs["mixing"] @ layers[f"message{block}"](own)
        far = own.reshape(-1, own.shape[-1])[inputs["reverse"]].reshape(own.shape)
        seen = xp.concatenate([own, far, around.reshape(len(own), LINKS, -1)], -1)
        gate, value = (layers[f"{name}{block}"](seen) for name in ("gate", "value"))
        state = state + layers[f"out{block}"](layers["relu"](gate) * value)
    return _normal(state)


def local_couplings(outputs: Any, waves: Any) -> tuple[Any, Any]:
    """A core's couplings to its neighbours (cores, LINKS), and theirs to each other via it."""
    caused = outputs[..., [1, 2, 2, 3, 3, 4, 4]] * waves
    return outputs[..., 0] * waves[..., 0], -caused @ caused.swapaxes(-1, -2)


def _normal(state: Any) -> Any:
    return state * ((state * state).mean(-1)[..., None] + 1e-3) ** -0.5
