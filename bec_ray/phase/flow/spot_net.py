"""The spotter's network, a U-net of two scales, for numpy and, in training, for torch."""

from typing import Any


def spot_logits(inputs: Any, layers: Any) -> Any:
    """From (images, rows, columns, channels) to (images, 2 rows, 2 columns); the sides are even."""

    def stage(name: str, state: Any) -> Any:
        for index in range(sum(layer.startswith(name) for layer in layers)):
            state = state + layers["relu"](layers[f"{name}{index}"](state))
        return state

    fine = stage("early", layers["relu"](layers["first"](inputs)))
    coarse = stage("coarse", layers["down"](_folded(fine)))
    fine = stage("late", fine + _unfolded(layers["up"](coarse)))
    return _unfolded(layers["last"](fine))[..., 0]


def _folded(state: Any) -> Any:
    images, rows, columns, _ = state.shape
    blocks = state.reshape(images, rows // 2, 2, columns // 2, -1).swapaxes(2, 3)
    return blocks.reshape(images, rows // 2, columns // 2, -1)


def _unfolded(state: Any) -> Any:
    images, rows, columns, _ = state.shape
    blocks = state.reshape(images, rows, columns, 2, -1).swapaxes(2, 3)
    return blocks.reshape(images, 2 * rows, 2 * columns, -1)
