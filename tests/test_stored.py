"""Files of each format version, as the release that introduced it wrote them, still open whole."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow.csv
import pytest
import torch
from safetensors import safe_open

import bec_ray
from bec_ray import pgpe, sine_gordon
from bec_ray.core.datasets import read_dataset, read_manifest
from bec_ray.core.formats import FORMAT_VERSION
from bec_ray.core.resuming import changed_setting, read_record
from bec_ray.evaluation.benchmark import pool
from bec_ray.phase.flight.trust import FlightCalibration
from bec_ray.phase.flow import core_net, couplings, weights
from bec_ray.phase.flow.charges import ChargeCalibration
from bec_ray.phase.flow.rings import read_rings
from bec_ray.phase.networks.config import NetworksCalibration, NetworksConfig
from bec_ray.phase.networks.model import load_model
from bec_ray.phase.networks.restoration import potential
from bec_ray.phase.networks.task import NetworksTask
from bec_ray.phase.wave.confidence import WaveCalibration
from bec_ray.phase.wave.odds import GeneralCalibration
from bec_ray.scenes.scores import fidelity
from bec_ray.training.run import read_history
from bec_ray.training.step import Learner
from bec_ray.training.sweep import ended_trials
from bec_ray.training.weights import load_weights, weights_digest

each_version = pytest.mark.parametrize(
    "folder", [Path(__file__).parent / "fixtures" / f"v{n + 1}" for n in range(FORMAT_VERSION)]
)


@each_version
def test_a_reconstruction_is_still_that_of_its_datasets_first_row(folder):
    first, _ = pgpe.read_snapshots(folder / "pgpe")
    assert pgpe.energy(first.modes, c_nl=first.c_nl) == pytest.approx(first.energy, rel=1e-3)
    result = bec_ray.Reconstruction.load(folder / "reconstruction.npz")
    assert fidelity(result.psi, pgpe.render(first.modes, (44, 44), result.pixel_x0)) > 0.999
    assert (result.verdict, len(result.vortices)) == ("certified", 11)


def test_a_result_without_probabilities_is_drawn_and_merged_with_new_ones(tmp_path):
    stored, out = Path(__file__).parent / "fixtures" / "v1" / "reconstruction.npz", tmp_path / "out"
    old = bec_ray.Reconstruction.load(stored)
    assert "probability" not in old.vortices.column_names and old.plot().axes[0].collections
    out.mkdir()
    shutil.copy(stored, out / "a.npz")
    np.save(tmp_path / "b.npy", old.image)
    shots = bec_ray.reconstruct_files(tmp_path / "b.npy", out, pixel_x0=old.pixel_x0)
    assert shots["vortices"].to_pylist() == [11, 11]
    merged = pyarrow.csv.read_csv(out / "vortices.csv").to_pydict()
    assert merged["result"] == ["a.npz"] * 11 + ["b.npz"] * 11
    assert merged["probability"] == [None] * 11 + [1] * 11
    assert merged["x"] == pytest.approx(2 * old.vortices["x"].to_pylist(), abs=0.01)


@each_version
def test_a_folder_of_results_gives_its_report(folder):
    made = bec_ray.report([folder / "results", folder / "reconstruction.npz"], "hold_ms")
    assert [shot.verdict for shot in made.run] == ["certified", "certified", "failed"]
    assert made.run.values("hold_ms") == [20, None, 5]  # a log gave the first, after its result
    assert made.table["vortices"].to_pylist() == [None, 2]
    field = bec_ray.Reconstruction.load(folder / "results" / "1.npz")
    assert field.method == "field" and bec_ray.score(field, field.psi).charge_accuracy == 1


@each_version
def test_phases_and_what_was_made_of_them_open(folder):
    stored = sine_gordon.read_phases(folder / "phases")
    assert (stored.phase.shape, stored.pixel_um, stored.psf_um) == ((2, 35), 2, 3)
    for name, key, shape in (("encoding", "latent", (40,)), ("inference", "q", (3,))):
        with np.load(folder / f"{name}.npz") as file:
            assert json.loads(str(file["header"]))["kind"] == name and file[key].shape == shape


@each_version
def test_scores_open(folder):
    assert pool(read_dataset(folder / "scores", "scores"))["recall"] == 1
    (row,) = read_dataset(folder / "latent_scores", "latent_scores").to_pylist()
    assert row["q_low"] < row["true_q"] < row["q_high"]


@each_version
def test_a_vae_gives_the_latents_that_it_gave(folder):
    phase = sine_gordon.read_phases(folder / "phases").phase
    code = bec_ray.encode(phase, 2, 3, model=folder / "vae.safetensors")
    assert code.latent == pytest.approx([-0.5005, 0.3335], abs=1e-3)


@each_version
@pytest.mark.parametrize(
    ("family", "means"),
    [
        ("compact", {"magnitude": 0.2271, "vortex": 0.00812, "border": 0.1935, "product": 0.01612}),
        ("paper", {"magnitude": 0.41317, "vortex": 0.00447, "border": 0.32856}),
    ],
)
def test_networks_give_the_maps_that_they_gave(folder, family, means):
    psi = pgpe.render(pgpe.read_snapshots(folder / "pgpe")[0].modes, (52, 52))
    window = {"density": 100 * abs(psi) ** 2, "potential": potential(52, (25.5, 25.5))}
    window |= {"error": 0.0, "background": 1.0, "radius": 3.0}
    maps = load_model(folder / f"networks-{family}.safetensors").predict(window)
    assert {name: maps[name].mean() for name in means} == pytest.approx(means, rel=5e-3)


@each_version
def test_the_flow_networks_give_what_they_gave(folder):
    first, second = (
        load_weights(folder / f"flow-{name}.safetensors", weights.KIND, "np")[0]
        for name in ("cores", "couplings")
    )
    z, places = (
        np.arange(64) + 1j * np.arange(64)[:, None],
        np.array([25 + 28j, 38 + 30j, 30 + 40j]),
    )
    squares = abs(z[..., None] - places) ** 2
    image = np.exp(-(abs(z - 32 - 32j) ** 2) / 900) * (squares / (squares + 6)).prod(-1)
    inputs = core_net.network_inputs(image[None], 2.0, np)
    maps = core_net.core_maps(inputs, weights.layers_of(first), np)
    assert maps.mean((0, 1, 2)) == pytest.approx([-6.9938, -4.0504, 0.48916, -1.1335], rel=1e-3)
    graph = couplings.link_cores(read_rings(image, places, 2.0, sharp=True), 0, 0, sharp=True)
    found = couplings.graph_couplings(graph, second)
    assert found[np.triu_indices(3, 1)] == pytest.approx([0.27336, 0.27053, 0.26838], rel=1e-3)


@each_version
@pytest.mark.parametrize(
    ("name", "kind", "key", "value"),
    [
        ("charges", ChargeCalibration, "sharpness", 0.91),
        ("flight-calibration", FlightCalibration, "most_misfit", 1.754),
        ("wave-calibration", WaveCalibration, "least_signal_to_noise", 3.7),
        ("general-calibration", GeneralCalibration, "least_margin", 30),
        ("networks-calibration", NetworksCalibration, "least_certainty", 0.55),
    ],
)
def test_a_calibration_opens_and_is_written_back_whole(folder, tmp_path, name, kind, key, value):
    stored = kind.load(folder / f"{name}.json")
    stored.save(tmp_path / "again.json")
    assert getattr(stored, key) == value and kind.load(tmp_path / "again.json") == stored


@each_version
def test_a_paused_run_and_a_sweep_can_be_taken_up(folder):
    settings = read_record(folder / "run" / "run.json", "run")["settings"]
    config = NetworksConfig.from_dict(settings["config"] | {"training": settings["training"]})
    learner = Learner(NetworksTask(config, settings, None), 4, torch.device("cpu"))
    learner.load(folder / "run" / "checkpoint.safetensors")
    assert learner.step == 2 and learner.history == read_history(folder / "run")
    (trial,) = ended_trials(folder / "sweep", {"trial-000": {"learning_rate": 1e-3}}).values()
    assert trial.status == "finished" and trial.result == trial.history[-1]


@each_version
def test_an_adapted_model_still_knows_its_experiment(folder, tmp_path):
    shutil.copy(folder / "adapted-model.json", tmp_path / "model.json")
    result = bec_ray.reconstruct(np.ones((32, 32)), pixel_um=0.9, tof_ms=0, model=tmp_path)
    assert "its `pixel_um` is 0.6, not 0.9" in result.reason


@each_version
def test_a_sweep_of_thresholds_knows_its_weights_and_images(folder):
    record, dataset = folder / "thresholds-sweep.json", read_manifest(folder / "pgpe")["config"]
    settings = {"weights": weights_digest(folder / "networks-compact.safetensors")}
    settings |= {"images": 2, "dataset": dataset}
    assert changed_setting(record, "thresholds_sweep", settings) is None


def test_every_kind_in_the_manual_has_an_example():
    folder = Path(__file__).parent / "fixtures" / f"v{FORMAT_VERSION}"
    headers = [file.read_text("utf-8") for file in folder.rglob("*.json")]
    for file in folder.glob("*.npz"):
        with np.load(file) as arrays:
            headers.append(str(arrays["header"]))
    for file in folder.rglob("*.safetensors"):
        with safe_open(file, "np") as stored:
            headers.append(stored.metadata()["bec_ray"])
    manual = (Path(__file__).parents[1] / "docs" / "formats.md").read_text("utf-8")
    tables = [part for part in manual.split("\n\n") if part.startswith("| Kind ")]
    listed = re.findall(r"^\| `([\w ]+)`", "\n".join(tables), re.MULTILINE)
    assert set(listed) == {json.loads(header)["kind"] for header in headers}
