"""The part of a frame that holds the cloud, and the way back to the frame's coordinates."""

from dataclasses import dataclass, replace

import numpy as np

from bec_ray.imaging.lab import window_of
from bec_ray.imaging.pixels import block_means
from bec_ray.phase.result import Reconstruction

_BLOCK_X0 = 0.75  # wider than a vortex core or a thermal ripple
_EDGE = 0.1  # of the peak above the background
_PLAIN = 5  # median deviations of the background, which noise alone does not reach
_BRIGHT = 15  # the same, which neither dust nor the trace of a cloud within one block reaches
_FINE_X0 = _BLOCK_X0 / 8  # the pixel at which a block has 8
_REACH, _MARGIN_X0 = 1.25, 3.0  # the window's half-width is the edge's radius × reach + margin
_WORTH_CROPPING = 0.6  # of the frame's area


@dataclass(frozen=True)
class Region:
    x: int
    y: int
    width: int
    height: int
    note: str = ""

    @property
    def window(self) -> tuple[slice, slice]:
        return np.s_[self.y : self.y + self.height, self.x : self.x + self.width]

    def embed(self, result: Reconstruction, frame: np.ndarray, pixel_um: float) -> Reconstruction:
        """A result for this region as one for the frame.

        Outside the region the field is 0, and the predicted image NaN.
        """
        if result.psi.shape == frame.shape:
            return replace(result, image=frame)
        outside = 0 if np.isfinite(result.psi).any() else np.nan
        psi = _filled(frame.shape, outside, result.psi.dtype)
        gradient = _filled((2, *frame.shape), outside, result.phase_gradient.dtype)
        psi[self.window], gradient[(..., *self.window)] = result.psi, result.phase_gradient
        vortices, axes, predicted = result.vortices, result.trap_axes_um, None
        if result.predicted is not None:
            predicted = np.full(frame.shape, np.nan, result.predicted.dtype)
            predicted[self.window] = result.predicted
        x_um, y_um = self.x * pixel_um, self.y * pixel_um
        shifts = {"x": self.x, "y": self.y, "x_trap_um": x_um, "y_trap_um": y_um}
        for place, name in enumerate(vortices.column_names):
            if name in shifts:
                shifted = vortices[name].to_numpy() + shifts[name]
                vortices = vortices.set_column(place, name, [shifted])
        return replace(
            result,
            image=frame,
            psi=psi,
            phase_gradient=gradient,
            vortices=vortices,
            trap_axes_um=axes and (axes[0] + x_um, axes[1] + y_um),
            predicted=predicted,
            reason=f"{result.reason} {self.note}".strip(),
            centre=result.centre and (result.centre[0] + self.x, result.centre[1] + self.y),
            details=result.details | {"roi": [self.x, self.y, self.width, self.height]},
        )


def _filled(shape: tuple[int, ...], value: float, dtype: np.dtype) -> np.ndarray:
    """Zeros cost no time or memory until they are touched."""
    return np.full(shape, value, dtype) if value else np.zeros(shape, dtype)


def find_region(
    frame: np.ndarray,
    pixel_x0: float | None,
    roi: tuple[int, int, int, int] | None = None,
    weights: np.ndarray | None = None,
) -> Region:
    """`roi`, or else a window around the largest cloud, without any constant padding.

    `pixel_x0` is None for a cloud whose size the trap does not set.
    """
    if roi is not None:
        window_of(roi, frame.shape)
        return Region(*roi)
    if weights is not None:
        frame = np.where(weights > 0, frame, np.nan)
    inner = _without_padding(frame)
    looks = [(scale := pixel_x0 or 48 / max(frame.shape), _PLAIN)]
    if pixel_x0 is None and scale < _FINE_X0:  # a small cloud may be lost in a large frame's blocks
        looks = [(scale, _BRIGHT), (_FINE_X0, _BRIGHT), *looks]
    for look in looks:
        if cloud := _around_cloud(frame[inner.window], *look):
            return replace(cloud, x=cloud.x + inner.x, y=cloud.y + inner.y)
    return inner


def _without_padding(frame: np.ndarray) -> Region:
    """Padding is a border of one value, or of NaN, which the image within does not fade into."""
    rows, columns = frame.shape
    whole = Region(0, 0, columns, rows)
    for edge in (frame[0], frame[-1], frame[:, 0], frame[:, -1]):
        if np.isnan(edge).all() or (edge == edge[0]).all():
            picture = ~np.isnan(frame) & (frame != edge[0])
            y, x = np.flatnonzero(picture.any(axis=1)), np.flatnonzero(picture.any(axis=0))
            if min(len(x), len(y)) < 16:
                return whole
            inner = Region(int(x[0]), int(y[0]), int(x[-1] - x[0]) + 1, int(y[-1] - y[0]) + 1)
            corners = picture[np.ix_(y[[0, -1]], x[[0, -1]])]
            return inner if corners.all() or np.isnan(edge[0]) else whole
    return whole


def _around_cloud(frame: np.ndarray, pixel_x0: float, plain: float) -> Region | None:
    """The whole frame if a crop would save little, and None if no cloud stands out."""
    whole = Region(0, 0, frame.shape[1], frame.shape[0])
    side = int(np.clip(_BLOCK_X0 / pixel_x0, 1, max(1, min(frame.shape) // 16)))
    if max(frame.shape) * pixel_x0 < 30 and max(frame.shape) <= 512:
        return whole
    from scipy.ndimage import label, median_filter

    stride = max(1, side // 3)  # nine samples to a block are enough
    side -= side % stride
    blocks = block_means(frame, side // stride, stride)
    if not (known := np.isfinite(blocks)).any():
        return None
    # A cloud may fill most of the frame, so the emptiest side of the border is the background.
    edges = [edge[np.isfinite(edge)] for edge in (*blocks[[0, -1]], *blocks.T[[0, -1]])]
    empty = min((edge for edge in edges if len(edge) > 3), key=np.median, default=blocks[known])
    blocks = np.where(known, blocks - np.median(empty), 0)
    blocks = median_filter(blocks, 3)  # hot pixels and cosmic rays are not clouds
    if blocks.max() < plain * np.median(abs(empty - np.median(empty))):
        return None
    parts, count = label(blocks > _EDGE * blocks.max(), np.ones((3, 3)))
    if count == 0:
        return None
    masses = np.bincount(parts.ravel(), blocks.ravel())[1:]
    bounds = []
    for inside, length in zip(np.nonzero(parts == masses.argmax() + 1), frame.shape, strict=True):
        low, high = inside.min() * side, (inside.max() + 1) * side
        spare = (_REACH - 1) * (high - low) / 2 + _MARGIN_X0 / pixel_x0
        bounds.append((max(int(low - spare), 0), min(int(high + spare), length)))
    (top, bottom), (left, right) = bounds
    if (bottom - top) * (right - left) > _WORTH_CROPPING * frame.size:
        return whole
    rivals = int(np.count_nonzero(masses > 0.2 * masses.max()))
    note = f"This is the largest of {rivals} bright regions; `roi` picks another." * (rivals > 1)
    return Region(left, top, right - left, bottom - top, note)
