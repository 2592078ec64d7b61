import re
from dataclasses import replace

import numpy as np
import pytest

from bec_ray import InputError
from bec_ray.cli import build_app
from bec_ray.core.vortices import find_vortices, places_of
from bec_ray.evaluation import flights
from bec_ray.evaluation.config import PlanConfig
from bec_ray.evaluation.tally import Tally, field_fidelity, standard_error, tally
from bec_ray.scenes.lab import seeded

LAB = {"axial_hz": 500, "atoms": 11_000, "pixel_um": 0.8, "psf_um": 0.6, "tof_ms": 5, "vortices": 3}


def shot_of(**keys):
    lab = PlanConfig(**LAB | keys).simulated()
    with seeded(1):
        return lab, lab.shot(max(lab.gases(), key=lambda gas: len(gas.places)))


@pytest.mark.parametrize(
    "trap", [{"box_um": (24, 16)}, {"ring_um": (9, 25)}, {"trap_hz": (20, 30), "tof_ms": 0}]
)
def test_a_shot_holds_the_labs_atoms_in_its_trap(trap):
    lab, shot = shot_of(**trap, imaged_fraction=0.5)
    assert shot.image.sum() * shot.pixel**2 == pytest.approx(LAB["atoms"], rel=0.1)
    assert (shot.amplitude**2).sum() * shot.step**2 * lab.density == pytest.approx(11e3, rel=0.15)
    zeros = find_vortices(shot.psi)
    nearest = abs(shot.points(shot.places)[:, None] - places_of(zeros))
    assert nearest.min(axis=1).max() < 1
    assert zeros["charge"].to_numpy()[nearest.argmin(axis=1)].tolist() == shot.charges.tolist()


def test_a_tally_counts_each_kind_of_error():
    shot = shot_of(box_um=(24, 24))[1]
    places = shot.axes[0].mean() * (1 + 1j) + np.array([0, 5, -5, 5j, 11.5])  # the last at the wall
    shot = replace(shot, places=places, charges=np.array([1, -1, 1, 1, 1]))
    found, charges = np.r_[places[:3] + 0.5, places[0] - 5j], np.array([1, 1, 0, 1])
    assert tally(shot, found, charges) == Tally(1, 4, 1, 1, 1, 1, 1, 1)
    assert tally(shot, places, -shot.charges, relative=True).errors == 0
    assert field_fidelity(shot, shot.psi, shot.axes) == pytest.approx(1)
    assert field_fidelity(shot, shot.psi.conj(), shot.axes) < 0.5
    overlaps = [Tally(1, overlap=value) for value in (0, 1, 0, 1)]
    assert standard_error(overlaps, "fidelity") == pytest.approx((1 / 3 / 4) ** 0.5)


def test_the_plan_names_a_flight_and_the_change_that_a_dim_image_needs(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(flights, "_SPANS", ())
    monkeypatch.setattr(flights, "_GASES", 8)
    keys = LAB | {"box_um": [24, 24], "atoms": 18_000, "imaged_fraction": 0.05, "pixel_um": 0.5}
    del keys["vortices"]
    (tmp_path / "lab.toml").write_text("".join(f"{key} = {v}\n" for key, v in keys.items()))
    (tmp_path / "plan.png").write_text("an earlier plan")
    build_app()(["plan", "--config", "lab.toml", "--shots", "1"], standalone_mode=False)
    printed = capsys.readouterr().out
    assert re.search(r"\n +5 +1 .* yours\n", printed)
    assert " ms. That is a guess from 1 shot of each; --shots 6 is surer. What would" in printed
    assert "most is more atoms imaged, 10% of them." in printed
    assert (tmp_path / "plan-2.png").read_bytes().startswith(b"\x89PNG")


def test_a_lucky_flight_is_not_named_before_the_middle_of_its_equals():
    missed = {0: (0, 0, 0), 2: (9, 8, 9), 4: (1, 3, 0), 6: (2, 0, 2), 15: (0, 1, 2)}
    tallies = {ms: [Tally(1, 10, count) for count in counts] for ms, counts in missed.items()}
    assert flights._good(tallies) == [4, 6, 15] and flights._best(tallies) == 6


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"trap": "box"}, "the trap's size"), ({"box_um": (20, 20), "atoms": 50}, "healing lengths")],
)
def test_a_gas_that_cannot_be_simulated_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        PlanConfig(**LAB | keys).simulated()
