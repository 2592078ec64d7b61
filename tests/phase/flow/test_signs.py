"""No charge is given on the strength of a symmetric arrangement."""

import hashlib

import numpy as np
import pytest

from bec_ray.imaging.camera import Camera
from bec_ray.phase.flow.charges import ChargeCalibration
from bec_ray.phase.flow.fit import FlowFit
from bec_ray.phase.flow.lattice import is_symmetric
from bec_ray.phase.observation import Observation
from bec_ray.scenes.cold import ColdScene
from bec_ray.scenes.cold_states import arranged_state


def polygon(sides, radius):
    return radius * np.exp(2j * np.pi * np.arange(sides) / sides + 0.3j)


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize(
    ("places", "charges", "imprint"),
    [
        (polygon(2, 1.8), [1, -1], "pinned"),
        (polygon(4, 2.2), [1, -1, 1, -1], "pinned"),
        (polygon(4, 2.8), [1, -1, 1, -1], "shaped"),
        (np.append(polygon(5, 2.4), 0), [1, 1, 1, 1, 1, -1], "phase"),
    ],
)
def test_mixed_charges_on_a_polygon_are_not_taken_for_a_lattice(places, charges, imprint, noise):
    random = np.random.default_rng(0)
    state = arranged_state(random, places, np.array(charges), mu=15, imprint=imprint, duration=0.13)
    case = ColdScene(state, Camera(0.1), noise)
    result = FlowFit(Observation(case.image, case.camera)).result
    assert case.count(result.vortices).recall == 1
    assert not result.vortices["charge"].to_numpy().any() and result.details["omega"] is None
    assert result.vortices["confidence"].to_numpy().max() < 0.8


def test_a_lattice_keeps_its_charges_through_the_blurred_noise_of_its_atoms(lattices):
    case = ColdScene(lattices[7], Camera(0.12, 0.15), 0.01)
    counts = case.count(FlowFit(Observation(case.counted_image(3000), case.camera)).result.vortices)
    assert counts.right_charges == counts.true > 1


def test_turns_and_mirrors_are_seen_anywhere_and_seldom_by_chance():
    kite = np.array([2j, 1, -1, -0.7j, 3.5j]) * np.exp(0.4j)
    for places in (polygon(7, 2) + 1, np.append(polygon(3, 2), 0), kite, polygon(2, 1)):
        assert is_symmetric(places, 0)
    assert not is_symmetric(np.array([1, 2j]), 0)
    scattered = np.random.default_rng(0).uniform(-1, 1, (200, 6, 2)) @ [1, 1j]
    assert np.mean([is_symmetric(places, 0) for places in scattered]) < 0.03


def test_the_calibration_is_that_of_the_shipped_couplings():
    weights = ChargeCalibration.path.with_name("couplings.safetensors").read_bytes()
    assert ChargeCalibration.shipped().couplings_sha256 == hashlib.sha256(weights).hexdigest()
