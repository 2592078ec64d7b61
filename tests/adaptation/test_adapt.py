import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import bec_ray
from bec_ray import InputError
from bec_ray.adaptation.calibrate import calibrate
from bec_ray.adaptation.config import AdaptConfig
from bec_ray.adaptation.run import Adaptation, is_better
from bec_ray.adaptation.tasks import SCORING
from bec_ray.cli import build_app
from bec_ray.distributed.serve.config import ServeConfig
from bec_ray.distributed.serve.messages import Question
from bec_ray.distributed.serve.replica import make_route
from bec_ray.evaluation.tally import Tally, stated
from bec_ray.phase.flight.trust import FlightCalibration
from bec_ray.phase.flow.weights import KIND
from bec_ray.scenes.lab import Outline
from bec_ray.training.weights import load_weights, save_weights

LAB = {"axial_hz": 500, "atoms": 11_000, "pixel_um": 0.6, "psf_um": 0.5, "imaged_fraction": 0.5}
FLOWN = AdaptConfig(**LAB, box_um=(22, 16), tof_ms=5, vortices=3, spread=0)
IN_TRAP = LAB | {"atoms": 6000, "imaged_fraction": 1, "tof_ms": 0, "vortices": 4}
TRAPPED = AdaptConfig(**IN_TRAP, box_um=(24, 24), spread=0)


def adapt(folder, *more):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in IN_TRAP.items()]
    flags += ["--box-um=24,24", "--steps=3", "--batch-size=1", "--scenes=4"]
    build_app()(["adapt", "--no-ray", f"--out={folder}", *flags, *more], standalone_mode=False)


@pytest.fixture(scope="module")
def spoilt(tmp_path_factory):
    """A run at a ruinous rate, which was paused once."""
    folder = tmp_path_factory.mktemp("adapted") / "model"
    adapt(folder, "--learning-rate=0.15", "--stop-at=1")
    with pytest.raises(InputError, match="is not finished"):
        bec_ray.reconstruct(np.ones((32, 32)), pixel_um=0.6, tof_ms=0, model=folder)
    adapt(folder, "--learning-rate=0.15")
    return folder


def cores(shot, **keywords):
    return bec_ray.reconstruct(shot.image, **stated(TRAPPED.experiment) | keywords)


@pytest.fixture(scope="module")
def shot(tmp_path_factory):
    return Adaptation(TRAPPED, tmp_path_factory.getbasetemp()).task.fresh(SCORING, 100)


def test_a_worse_model_is_not_handed_over(spoilt, shot):
    record = json.loads((spoilt / "model.json").read_text())
    assert record["scores"]["adapted"]["missed"] > record["scores"]["shipped"]["missed"]
    assert not [*spoilt.glob("*.safetensors")]
    shipped = cores(shot).vortices
    assert len(shipped) and cores(shot, model=spoilt).vortices.equals(shipped)
    assert not cores(shot, model=spoilt / "candidate").vortices.equals(shipped)
    with pytest.raises(InputError, match=r"spread is 0\.12, not 0\.2"):
        adapt(spoilt, "--learning-rate=0.15", "--spread=0.2")


def test_a_model_must_be_surely_better_and_not_by_withholding_signs():
    def shots(*missed, **more):
        return [Tally(1, 10, count, **more) for count in missed]

    assert is_better(shots(1, 2, 0, 1), shots(3, 3, 2, 2))
    assert is_better(shots(2, 2, 2, 2, false=4, withheld=8), shots(8, 8, 8, 8, withheld=2))
    assert not is_better(shots(0, 5, 0, 4), shots(3, 3, 2, 2))
    assert not is_better(shots(1, 2, 0, 1, withheld=8), shots(3, 3, 2, 2))
    assert not is_better(shots(1, 2, 0, 1), shots(3, 3, 2, 2, overlap=0.9))


def test_a_model_says_when_a_shot_is_of_another_experiment(spoilt, shot):
    assert "another experiment" not in cores(shot, model=spoilt).reason
    assert "its `psf_um` is 0.5, not 0.9" in cores(shot, model=spoilt, psf_um=0.9).reason
    larger = replace(shot, image=np.kron(shot.image, np.ones((2, 2))))
    assert "its clouds' area is" in cores(larger, model=spoilt).reason
    with pytest.raises(InputError, match="not a folder that bec-ray adapt wrote"):
        cores(shot, model=spoilt / "run")


def test_the_server_uses_an_adapted_model_and_hides_its_path(spoilt, shot):
    route = make_route("reconstruct", ServeConfig(model=str(spoilt / "candidate")))
    route.warm()
    np.save(body := io.BytesIO(), shot.image)
    answer = route.answer(Question(body.getvalue(), {"pixel_um": 0.6, "psf_um": 0.5, "tof_ms": 0}))
    found = json.loads(answer.body)
    assert found["settings"]["model"] == route.models["adapted"]
    assert len(found["vortices"]) == len(cores(shot, model=spoilt / "candidate").vortices)
    assert len(found["vortices"]) != len(cores(shot).vortices)


def test_the_flight_fit_takes_a_models_weights_and_calibration(tmp_path):
    task = Adaptation(FLOWN, tmp_path).task
    batch = {name: torch.tensor(a) for name, a in task.unpack(task.rows()[1]).items()}
    with torch.no_grad():  # the shipped network agrees with the labels' signs in every view
        true, reversed = (
            task.losses(task.build_model(), batch | {"charges": sign * batch["charges"]}, 0)["flow"]
            for sign in (1, -1)
        )
    assert true < reversed / 4

    shutil.copy(task.weights, tmp_path)
    calibrate(task, tmp_path, lambda work: [work(0)])
    assert FlightCalibration.of(str(tmp_path)).real != FlightCalibration.shipped().real
    tensors, header = load_weights(task.weights, KIND)
    tensors["last.bias"] -= 50  # it sees no cloud
    save_weights(tmp_path / task.weights.name, tensors, KIND, header, overwrite=True)
    (tmp_path / "flight.json").unlink()
    calibrate(task, tmp_path, lambda work: [work(0)])
    assert not (tmp_path / "flight.json").exists()


def test_real_shots_give_their_outline_noise_and_fringes(tmp_path):
    task, random = Adaptation(FLOWN, tmp_path).task, np.random.default_rng(0)
    triangle = np.tri(40, dtype=bool)
    task.lab = replace(task.lab, outline=Outline.around(triangle, 0.65), upright=True)
    for number in range(4):
        image = task.fresh(SCORING, number).image
        fringe = 4 * np.cos(0.9 * np.arange(image.shape[1]) + random.uniform(0, 7))
        np.save(tmp_path / f"{number}.npy", 0.01 * (image + fringe + 7))
    job = Adaptation.open(replace(FLOWN, box_um=None), tmp_path / "model", tmp_path)
    outline = job.task.lab.outline
    assert outline.area(0) == pytest.approx(task.lab.outline.area(0), rel=0.2)
    assert np.sign(outline.depth_at(np.array([-4 + 4j, 6 - 6j]))).tolist() == [1, -1]
    rim = np.array([shot.image[:8] for shot in job.examples])
    assert rim.std() == pytest.approx(np.hypot(image[:8].std(), fringe.std()), rel=0.3)
    power = (abs(np.fft.rfft(rim)) ** 2).mean((0, 1))
    assert 2 * np.pi * power.argmax() / rim.shape[-1] == pytest.approx(0.9, abs=0.1)
