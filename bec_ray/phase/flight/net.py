"""The flight network's inputs, written once for numpy and, in training, for torch.

It is the core finder's U-net. Its five maps are the log of the density of positive vortices at
release, that of negative ones, the logit of the amplitude without them, ln(μt)/2, and
the log of the blur in pixels.
"""

from typing import Any

from bec_ray.phase.flow.core_net import network_inputs

INPUTS = 5
TRAINED_SIDE = 48
TRAINED_PIXELS = TRAINED_SIDE**2
SPREAD = 1.0  # σ of a vortex in those maps, in pixels


def flight_inputs(images: Any, span: Any, phase: Any, xp: Any) -> Any:
    """`span` is μt, and `phase` is the interaction's in flight. Both are 0 if they are unknown."""
    channels = network_inputs(images, xp.sqrt(span), xp)
    return xp.concatenate(
        [channels[..., [0, 1, 3, 5]], (xp.log1p(phase) * (1 + channels[..., 3]))[..., None]], -1
    )
