import re
from dataclasses import replace

import numpy as np

import bec_ray
from bec_ray import gpe
from bec_ray.cli import build_app
from bec_ray.evaluation import plan as planner
from bec_ray.imaging.forward import ForwardModel
from bec_ray.scenes.cold_states import rotating_state

GAS = {"trap_hz": 100, "axial_hz": 628, "atoms": 3000}


def charges_seen(pixel_um, numerical_aperture, signal):
    """Of a lattice that the planner never saw, as a lab would reconstruct its own shot."""
    optics = {"pixel_um": pixel_um, "numerical_aperture": numerical_aperture}
    photons = signal * 1000 * (pixel_um / 0.4) ** 2
    lab, random = planner.PlanConfig(**GAS, **optics, photons=photons), np.random.default_rng(5)
    state = rotating_state(random, 7, mu=lab.mu).field.refined()
    field = gpe.Field(state.psi * (3000 / state.atoms).sqrt() / lab.x0_um, state.step * lab.x0_um)
    model = replace(ForwardModel.of(lab.experiment, field), counted=signal**-0.5)
    image = model.sample(field.density.double(), random).numpy()
    charges = bec_ray.reconstruct(image, trap_hz=100, tof_ms=0, **optics).vortices["charge"]
    return [charge for charge in charges.to_pylist() if charge]


def test_a_lab_that_follows_the_advice_gets_its_charges(capsys):
    lab = "--trap-hz 100 --axial-hz 628 --atoms 3000 --pixel-um 0.4 --numerical-aperture 0.5"
    build_app()(["plan", *lab.split(), "--gas", "rotating", "--shots", "1"], standalone_mode=False)
    printed = capsys.readouterr().out
    advice = r"charges came with pixels of (\S+) µm with a numerical aperture of (\S+) and (\S+) t"
    better = [float(number.replace(",", "")) for number in re.search(advice, printed).groups()]
    assert "C_nl = 186" in printed and "As it is: nothing." in printed
    assert charges_seen(0.4, 0.5, 1) == []
    charges = charges_seen(*better)
    assert set(charges) == {1} and len(charges) >= 6


def test_the_planner_sees_a_pupil_out_of_focus_and_then_focuses_it(monkeypatch):
    images = []

    def look(image, **options):
        images.append(image)
        return bec_ray.reconstruct(0 * image, **options)

    monkeypatch.setattr("bec_ray.evaluation.benchmark.reconstruct", look)
    lab = planner.PlanConfig(
        trap_hz=100,
        axial_hz=628,
        atoms=3000,
        pixel_um=0.2,
        numerical_aperture=0.3,
        defocus_um=20,
        shots=1,
    )
    tried = [
        (o.optics.numerical_aperture, o.optics.defocus_um) for o in planner.plan(lab, "rotating")
    ]
    assert tried[::2] == [(0.3, 20), (0.3, 0), (0.6, 0), (1, 0)]
    blurred, focused = images[1], images[3]  # each with next to no noise
    assert abs(blurred - focused).max() > 0.1 * focused.max()
