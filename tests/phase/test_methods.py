"""What the three methods have in common, and which of them "auto" takes."""

import subprocess
import sys

import numpy as np
import pytest

import bec_ray
from bec_ray import pgpe
from bec_ray.imaging.camera import Camera
from bec_ray.imaging.lab import Lab
from bec_ray.phase.flow.fit import FlowFit
from bec_ray.phase.networks.method import Networks
from bec_ray.phase.observation import Observation
from bec_ray.phase.wave.fit import WaveFit
from bec_ray.scenes.cold import ColdScene
from bec_ray.scenes.cold_states import moving_state
from bec_ray.scenes.thermal import central_density

CAMERA = Camera(0.125)


@pytest.fixture(scope="module")
def cold():
    return moving_state(np.random.default_rng(1), 8, damping=0.03)


def test_an_observation_finds_its_cloud_background_and_noise():
    y, x = np.mgrid[:200, :240] * 0.125
    image = 9 * np.exp(-((x - 16) ** 2 + (y - 11) ** 2) / 9) + 3
    image += np.random.default_rng(0).normal(0, 0.1, image.shape)
    image[90, 100:110] = np.nan
    seen = Observation(image, CAMERA)
    assert seen.missing.sum() == 10 and np.isfinite(seen.filled).all()
    assert seen.cloud.centre == pytest.approx((128, 88), abs=0.5)
    assert seen.cloud.background == pytest.approx(3, abs=0.01)
    assert (seen.cloud.radius, seen.cloud.atoms) == pytest.approx((3, 81 * np.pi), rel=0.05)
    assert (seen.cloud.noise, seen.white_noise) == pytest.approx((0.1, 0.1), rel=0.3)


def test_a_tilt_raises_the_noise_of_the_corners_but_not_its_white_part():
    y, x = np.mgrid[:240, :240]
    image = 0.01 * (x + y) + np.random.default_rng(0).normal(0, 0.001, x.shape)
    seen = Observation(image, CAMERA)
    assert seen.cloud.noise == pytest.approx(image[:20, :20].std())
    assert seen.white_noise == pytest.approx(0.001, rel=0.2)


@pytest.mark.parametrize("method", [WaveFit, FlowFit, Networks])
def test_a_method_says_what_it_does_not_support(method):
    nothing = method(Observation(np.full((64, 64), np.nan), CAMERA))
    assert "No pixel is usable" in nothing.objection == nothing.result.reason
    assert (nothing.result.verdict, nothing.result.method) == ("undetermined", method.name)
    for keys, word in (
        ({"trap_hz": 20, "tof_ms": 3}, "flight"),
        ({"trap_hz": (20, 30)}, "round"),
        ({"trap": "box"}, "round"),
        ({"trap": "ring"}, "round"),
        ({"trap": "harmonic"}, "known frequency"),
        ({"trap_hz": (20, 20)}, ""),
    ):
        seen = Observation(np.ones((64, 64)), CAMERA, None, Lab(pixel_um=1, **keys).experiment)
        objection = method(seen).objection
        assert word in objection if word and method is Networks else not objection
    flown = Observation(np.ones((64, 64)), CAMERA, None, Lab(pixel_um=1, tof_ms=3).experiment)
    assert bool(method(flown).objection) == (method is not FlowFit)


@pytest.mark.parametrize("noise", [0.3, 0.5])
def test_auto_keeps_a_thermal_gas_from_the_flow_fit_even_if_it_is_unsolved(thermal_modes, noise):
    density = abs(pgpe.render(thermal_modes[:3], (160, 160), 0.125)) ** 2
    random = np.random.default_rng(0)
    for image in random.normal(density, noise * central_density(thermal_modes)):
        result = bec_ray.reconstruct(image, pixel_x0=0.125)
        assert (result.method, result.verdict) == ("wave", "undetermined")


def test_auto_gives_a_cold_cloud_to_the_flow_fit_in_its_trap_and_after_flight(cold):
    trapped, flown = (ColdScene(s, CAMERA, 0.02) for s in (cold, cold.flown(0.5, axial=4)))
    for scene, tof_ms in ((trapped, 0), (flown, 1)):
        result = bec_ray.reconstruct(scene.image, pixel_x0=0.125, tof_ms=tof_ms)
        assert result.method == "flow" and scene.count(result.vortices).recall > 0.8


def test_neither_fit_loads_torch(thermal_modes, tmp_path):
    np.save(file := tmp_path / "shot.npy", abs(pgpe.render(thermal_modes[0], (96, 96), 0.2)) ** 2)
    code = (
        f"import sys, numpy, bec_ray; image = numpy.load({str(file)!r})\n"
        "for m in 'auto', 'flow': bec_ray.reconstruct(image, pixel_x0=0.2, method=m)\n"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
