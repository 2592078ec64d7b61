"""The core finder's inputs and its network, written once for numpy and, in training, for torch.

`xp` is either module. Images are (images, rows, columns), and features have a last axis more.
"""

from typing import Any

INPUTS, POOLS = 6, 4
STRIDE = 16  # the sides of an image are multiples of this
LEVELS = 4
_LARGEST = 240**2  # pixels in training; a larger image pools as a part of it of this size would


def network_inputs(images: Any, width: Any, xp: Any) -> Any:
    """Images in any unit, with NaN for an unknown pixel. `width` is a core's σ, or 0 if unknown.

    The channels are the image between its floor and its peak, its contrast with the local mean,
    the image near its floor, the known pixels, the height of the floor above zero, and the width.
    """
    known = xp.isfinite(images)
    values = xp.where(known, images, 0)
    seen = xp.where(known, xp.ones_like(values), 0)

    def local_mean(sigma: float) -> Any:
        down, across = (
            xp.exp(-(0.5 * ((axis - axis[:, None]) / sigma) ** 2).clip(0, 30))
            for axis in (xp.cumsum(xp.ones_like(line), 0) for line in (seen[0, :, 0], seen[0, 0]))
        )
        return (down @ values @ across) / (down @ seen @ across + 1e-20)

    near, wide = local_mean(2.0), local_mean(6.0)
    some = xp.where(known, near, xp.nan)[:, 1::3, 1::3].reshape(len(images), -1)
    floor, peak = (xp.nanquantile(some, share, 1)[:, None, None] for share in (0.05, 0.995))
    span = peak - floor + 1e-4 * abs(peak) + 1e-20
    image, wide = (xp.where(known, values, near) - floor) / span, (wide - floor) / span
    channels = (
        xp.arcsinh(2 * image) - 0.5,
        xp.arcsinh(3 * (image - wide) / (abs(wide) + 0.1)),
        xp.arcsinh(50 * image) / 3 - 0.5,
        seen - 1,
        xp.arcsinh(5 * floor / span) / 3 * seen,
        xp.log1p(width) * seen,
    )
    return xp.nan_to_num(xp.stack(channels, -1)).clip(-5, 5)


def core_maps(inputs: Any, layers: Any, xp: Any, largest: int = _LARGEST) -> Any:
    """A residual U-net, whose later layers are tuned by features pooled over the whole image.

    So a dip is judged against this image's noise and its other cores. The four outputs are the
    log of the vortices' density, the log odds of a vortex nearby, the log of a core's σ, and the
    logit of the envelope as a share of its peak.
    """
    relu, part = layers["relu"], min(1, largest / (inputs.shape[1] * inputs.shape[2]))

    def bounded(state: Any) -> Any:
        """So that an unfamiliar image cannot set off a growth from layer to layer."""
        return state * (0.3 + (state * state).mean(-1)[..., None]) ** -0.5

    def block(name: str, state: Any) -> Any:
        return state + layers[f"{name}b"](relu(layers[f"{name}a"](bounded(state))))

    def pooled(name: str, state: Any) -> Any:
        features = state.reshape(len(state), -1, state.shape[-1])
        gates = layers["sigmoid"](layers[f"{name}_gates"](features))
        total = gates.sum(1)[..., None] + 1 / part
        means = gates.swapaxes(1, 2) @ relu(layers[f"{name}_features"](features)) / total
        summary = xp.concatenate([means, xp.log(part * total) / 4], -1).reshape(len(state), -1)
        return layers[f"{name}_summary"](summary)

    state, skips = layers["first"](_folded(inputs)), []
    for level in range(LEVELS):
        state = block(f"early{level}", layers[f"down{level}"](_folded(state)) if level else state)
        skips.append(state)
    context = pooled("fine", skips[1]) + pooled("coarse", state)
    for level in reversed(range(LEVELS)):
        if level < LEVELS - 1:
            state = skips[level] + _unfolded(layers[f"up{level}"](state))
        if level == 0:
            context = context + pooled("cores", state)
        tuning = layers[f"tuning{level}"](relu(bounded(context))).reshape(len(state), 2, 1, 1, -1)
        state = block(f"late{level}", state * (1 + xp.tanh(tuning[:, 0])) + tuning[:, 1])
    return _unfolded(layers["last"](state))


def _folded(state: Any) -> Any:
    images, rows, columns, _ = state.shape
    blocks = state.reshape(images, rows // 2, 2, columns // 2, -1).swapaxes(2, 3)
    return blocks.reshape(images, rows // 2, columns // 2, -1)


def _unfolded(state: Any) -> Any:
    images, rows, columns, _ = state.shape
    blocks = state.reshape(images, rows, columns, 2, -1).swapaxes(2, 3)
    return blocks.reshape(images, 2 * rows, 2 * columns, -1)
