"""A lab's flat keys, the experiment that they make, and what a reconstruction takes from them."""

import math
from pathlib import Path

import numpy as np
import pytest

import bec_ray
from bec_ray import InputError, Lab, pgpe
from bec_ray.core.experiment import Experiment, Flight, Gas, Optics, Trap
from bec_ray.core.units import oscillator_length_um
from bec_ray.evaluation.config import PlanConfig
from bec_ray.phase.settings import ReconstructionConfig


def test_a_file_makes_the_experiment(tmp_path):
    (tmp_path / "lab.toml").write_text(
        "ring_um = [10, 30]\naxial_hz = 500\natoms = 5e4\nspecies = 'K39'\ntof_ms = 6\n"
        "scattering_length_a0 = 60\ncamera_pixel_um = 16\nmagnification = 20\nstack = true\n"
        "numerical_aperture = 0.4\ndefocus_um = 3\nimaged_fraction = 0.1\n"
    )
    assert Lab.of(tmp_path / "lab.toml").experiment == Experiment(
        Trap("ring", ring_um=(10, 30), axial_hz=500),
        Gas("K39", 5e4, 60),
        Flight(6),
        Optics(pixel_um=0.8, numerical_aperture=0.4, defocus_um=3, imaged_fraction=0.1),
    )


def test_oscillator_lengths_become_microns_by_the_mean_frequency():
    experiment = Lab(trap_hz=np.array([50, 200]), pixel_x0=0.1, psf_x0=0.2).experiment
    assert experiment.trap == Trap("harmonic", (50, 200)) and not experiment.optics.binned
    lengths = experiment.optics.pixel_um, experiment.optics.psf_um
    assert lengths == pytest.approx(np.array([0.1, 0.2]) * oscillator_length_um(100))
    assert Lab(trap_hz="100").trap_hz == 100 and Lab().experiment == Experiment()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"trap": "box", "trap_hz": 100}, "trap_hz is for a harmonic trap"),
        ({"trap": "ring", "pixel_x0": 0.1}, "pixel_x0 is for a harmonic trap"),
        ({"box_um": (9, 9), "ring_um": (3, 9)}, "ring_um is for a ring trap"),
        ({"ring_um": (9, 3)}, "inner diameter"),
        ({"trap_hz": (1, 2, 3)}, "trap_hz takes numbers"),
        ({"trap_hz": (100, -1)}, "trap_hz must be above 0"),
        ({"box_um": 9}, "box_um takes numbers"),
        ({"defocus_um": 2}, "needs numerical_aperture"),
        ({"roi": (0, 0, 0, 5)}, "roi needs a width"),
        ({"alpha": math.inf, "saturation_counts": math.inf}, "alpha must be a finite"),
    ],
)
def test_keys_that_cannot_hold_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        Lab.of(**keys)


def test_a_pupil_blurs_as_its_gaussian_does_and_the_result_says_so():
    keys = {"pixel_um": 0.5, "tof_ms": 0, "psf_um": 0.3, "numerical_aperture": 0.4}
    camera = ReconstructionConfig(**keys, trap_hz=100).camera()
    blur_um = camera.psf_x0 * oscillator_length_um(100)
    assert blur_um == pytest.approx(math.hypot(0.3, 0.21 * 0.780241 / 0.4))
    reason = bec_ray.reconstruct(np.zeros((32, 32)), **keys, defocus_um=9, trap_hz="12,5").reason
    assert "frequencies are 12 and 5 Hz" in reason
    assert "a blur of 0.41 µm, in focus" in reason


def test_only_a_round_harmonic_trap_is_fitted_as_one(thermal_modes):
    image = abs(pgpe.render(thermal_modes[0], (128, 128), 0.125)) ** 2
    keys = {"pixel_um": 0.125 * oscillator_length_um(100), "tof_ms": 0, "binned": False}
    assert bec_ray.reconstruct(image, trap_hz=(100, 100), **keys).verdict == "certified"
    for trap in ({"trap_hz": (80, 125)}, {"trap": "box"}):
        with pytest.raises(InputError, match="round harmonic trap"):
            bec_ray.reconstruct(image, method="networks", **trap, **keys)


def test_a_result_is_kept_unless_a_key_that_it_depends_on_has_changed():
    stored = {"pixel_x0": 0.1, "pixel_um": None, "roi": [0, 0, 9, 9], "method": "auto", "seed": 0}
    lab = Lab(pixel_x0=0.1, roi="0,0,9,9", alpha=1.3, saturation_counts=math.inf, photons=50)
    assert ReconstructionConfig.for_lab(lab).repeats(stored)
    assert not ReconstructionConfig.for_lab(lab, trap_hz=(50, 60)).repeats(stored)


def test_the_planner_reads_the_manuals_file_and_refuses_what_it_cannot_simulate(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "images.md").read_text("utf-8")
    (file := tmp_path / "lab.toml").write_text(manual.split("```toml")[1].split("```")[0], "utf-8")
    gas = {"axial_hz": 628, "atoms": 3000}
    planned = PlanConfig.of(file, **gas)
    assert planned.experiment.optics.pixel_um == 0.1 and round(planned.c_nl) == 186
    for keys, message in [
        ({}, "needs axial_hz, `atoms`"),
        (gas | {"tof_ms": 5}, "in the trap"),
        (gas | {"trap_hz": (80, 125)}, "round harmonic"),
    ]:
        with pytest.raises(InputError, match=message):
            PlanConfig.of(file, **keys).check_round()
