"""One simulated shot of a lab's experiment, with its truth. It needs no torch to be read."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class LabShot:
    """Lengths are in µm, and places are x + iy from the image's first pixel.

    Attributes:
        image: atoms per µm², as the camera estimates them.
        psi, amplitude, axes: the field at release; √n without vortices or sound, with a peak of 1;
            and their grid's (x, y).
        places, charges: the vortices at release.
        healing, blur: 1/√μ, and the σ of the lens and the pixels together.
        span, phase: μt, and the phase μ∫dt/b that the interaction adds in flight.
    """

    image: np.ndarray
    pixel: float
    psi: np.ndarray
    amplitude: np.ndarray
    axes: tuple[np.ndarray, np.ndarray]
    places: np.ndarray
    charges: np.ndarray
    healing: float
    blur: float
    span: float
    phase: float

    @property
    def step(self) -> float:
        return float(self.axes[0][1] - self.axes[0][0])

    @property
    def length(self) -> float:
        """In which places are judged."""
        return max(self.healing, self.blur, 0.75 * self.pixel)

    def points(self, places: np.ndarray) -> np.ndarray:
        """Places on the field's grid."""
        return (places - complex(self.axes[0][0], self.axes[1][0])) / self.step
