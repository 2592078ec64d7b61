"""A shot's small picture for a report, with what a browser needs to mark its vortices."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np
from imagecodecs import jpeg8_encode

from bec_ray.core.vortices import places_of
from bec_ray.imaging.pixels import block_means
from bec_ray.turbulence.outline import Outline

_MARGIN = 0.12  # of the cloud's size


def thumbnail(result: Mapping[str, Any], outline: Outline | None, side: int) -> dict[str, Any]:
    """The cloud, on at most `side` pixels along each axis, with y upward as in a result's picture.

    It gives the `jpeg`; its `box` (x, y, width, height) in the image's pixels; their `pixel_um`;
    and as `marks`, each vortex's x, y, charge, and its probability and confidence in percent.
    """
    image, table = result["image"], result["vortices"]
    places, window = places_of(table), np.s_[0 : len(image), 0 : image.shape[1]]
    if outline and result["verdict"] != "undetermined":
        shown = np.append(outline.curves[0], places)
        half = (0.5 + _MARGIN) * max(np.ptp(shown.real), np.ptp(shown.imag)) + 2
        y, x = ((along.min() + along.max()) / 2 for along in (shown.imag, shown.real))
        window = np.s_[
            max(int(y - half), 0) : int(y + half) + 2, max(int(x - half), 0) : int(x + half) + 2
        ]
    crop = image[window]
    size = min(-(-max(crop.shape) // side), *crop.shape)
    values = block_means(crop, size)
    known = np.sort(values[np.isfinite(values)])
    low, high = known[[len(known) // 200, -1 - len(known) // 1000]] if len(known) else (0, 1)
    greys = np.nan_to_num((values[::-1] - low) / (high - low or 1)).clip(0, 1)
    chances = [
        np.nan_to_num(table[name].to_numpy(), nan=1)
        if name in table.column_names
        else np.ones(len(table))
        for name in ("probability", "confidence")
    ]
    tenths = np.array([places.real, places.imag]).round(1)
    whole = np.array([table["charge"].to_numpy(), *np.multiply(chances, 100).round()], int)
    return {
        "jpeg": base64.b64encode(jpeg8_encode((255 * greys).astype(np.uint8), level=80)).decode(),
        "box": [
            window[1].start - 0.5,
            window[0].start - 0.5,
            *(size * n for n in values.shape[::-1]),
        ],
        "pixel_um": result["pixel_um"],
        "marks": list(zip(*tenths.tolist(), *whole.tolist(), strict=True)),
    }
