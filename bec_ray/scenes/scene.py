"""A truth and its image, by which any method is scored."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
import pyarrow as pa

from bec_ray.core.vortices import find_vortices, places_of
from bec_ray.scenes.scores import VortexCounts, count_vortices, match_vortices, true_charges


class Scene(ABC):
    """A kind of scene gives its image, its field, and the part of its cloud that is scored."""

    reach = 1.0  # pixels along each axis, within which a vortex is at its true place
    # Whether a vortex on the rim of the scored part is in or out together with its true partner.
    # The phase paper judges each by its own place.
    rim_by_partner = False

    @cached_property
    @abstractmethod
    def image(self) -> np.ndarray:
        """What a method is given."""

    @cached_property
    @abstractmethod
    def psi(self) -> np.ndarray:
        """The true field at the image's pixels."""

    @abstractmethod
    def inside(self, places: np.ndarray) -> np.ndarray:
        """Whether each place, column + i row, is scored."""

    @cached_property
    def vortices(self) -> pa.Table:
        """Every zero of the field, even far outside the cloud."""
        return find_vortices(self.psi)

    def scored(self, vortices: pa.Table) -> pa.Table:
        return vortices.filter(self.inside(places_of(vortices)))

    def count(self, found: pa.Table) -> VortexCounts:
        """Compare a method's vortices with the true ones, within the scored part of the cloud."""
        places = places_of(found)
        if self.rim_by_partner:
            partners = match_vortices(found, self.vortices, self.reach)
            places[partners >= 0] = places_of(self.vortices)[partners[partners >= 0]]
        truth = self.scored(self.vortices)
        return count_vortices(found.filter(self.inside(places)), truth, self.reach)

    def true_charges(self, found: pa.Table) -> np.ndarray:
        return true_charges(found, self.vortices, self.reach)
