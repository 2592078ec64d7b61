"""What follows from a fit of a flight, whatever the method finds: its frame, file and tables."""

import csv
import json
import shutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import imagecodecs
import numpy as np
import pyarrow as pa
import pytest

import bec_ray
from bec_ray import InputError, Reconstruction
from bec_ray.cli import build_app
from bec_ray.core.vortices import find_vortices, places_of, vortex_table
from bec_ray.distributed.serve.config import ServeConfig
from bec_ray.distributed.serve.image_routes import Reconstruct
from bec_ray.distributed.serve.messages import Question
from bec_ray.phase.region import find_region
from bec_ray.phase.result import ABSOLUTE_NOTE, CHARGE_NOTE

STORED = Path(__file__).parents[1] / "fixtures" / "v1"
FLIGHT = {"pixel_um": 0.8, "tof_ms": 6, "axial_hz": 500}
AT_RELEASE = np.array([9.1 + 8.2j, 13.3 + 11.2j])  # a vortex and an antivortex, in µm


def answer(image):
    """For 24 rows and 28 columns. The third vortex has no known place at release."""
    x, y = 3 + 0.5 * np.arange(33), 2 + 0.5 * np.arange(30)
    z = x + 1j * y[:, None]
    first, second = (apart / np.hypot(abs(apart), 0.6) for apart in z - AT_RELEASE[:, None, None])
    table = vortex_table([10, 18, 14], [10, 14, 20], [1, -1, 0], [0.99, 0.98, 0.5])
    for axis, part in (("x", AT_RELEASE.real), ("y", AT_RELEASE.imag)):
        table = table.append_column(f"{axis}_trap_um", pa.array([*part, np.nan]))
    return replace(
        Reconstruction.undetermined(image, "A reason.", "flight", 0.8),
        verdict="estimated",
        vortices=table,
        details={"fidelity": 0.9},
        absolute=True,
        psi_trap=(first * second.conj() * (abs(z - 11 - 9j) < 6.5)).astype(np.complex64),
        trap_axes_um=(x, y),
        predicted=image - np.linspace(-1, 1, 28),
    )


@pytest.fixture
def fitted(monkeypatch):
    """In place of the methods: `answer` if they are told the interaction, and else only cores."""

    def solve(image, weights, config):
        if config.experiment.trap.axial_hz:
            return answer(image)
        cores = Reconstruction.undetermined(image, "A reason.", "flow", 0.8)
        return replace(cores, verdict="estimated", vortices=vortex_table([3], [4], [0]))

    monkeypatch.setattr(import_module("bec_ray.phase.reconstruct"), "solve", solve)


@pytest.fixture
def image():
    y, x = np.mgrid[:24, :28]
    return 50.0 * (np.hypot(x - 14, y - 11) < 10)


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def assert_same(result, other):
    for name in ("absolute", "predicted", "psi_trap", "trap_axes_um"):
        np.testing.assert_equal(getattr(result, name), getattr(other, name))
    np.testing.assert_equal(result.vortices.to_pydict(), other.vortices.to_pydict())


def test_in_a_large_frame_all_counts_from_its_first_pixel_and_the_file_stays_small(
    fitted, image, tmp_path
):
    frame = np.pad(image, [(300, 276), (100, 472)])
    result = bec_ray.reconstruct(frame, roi=(100, 300, 28, 24), **FLIGHT)
    (x, y), table = result.trap_axes_um, result.vortices.to_pydict()
    assert list(table)[5:] == ["x_um", "y_um", "x_trap_um", "y_trap_um"]
    places = (np.array(table["x_trap_um"]) + 1j * np.array(table["y_trap_um"]))[:2]
    assert places == pytest.approx(AT_RELEASE + 80 + 240j) and table["x_um"][0] == 88
    zeros = complex(x[0], y[0]) + 0.5 * places_of(find_vortices(result.psi_trap))
    assert abs(zeros[:, None] - places).min(axis=0).max() < 0.05
    assert (result.predicted[300:324, 100:128] == answer(image).predicted).all()
    assert np.isfinite(result.predicted).sum() == image.size
    result.save(tmp_path / "a.npz")
    assert (tmp_path / "a.npz").stat().st_size < frame.nbytes / 20
    assert_same(Reconstruction.load(tmp_path / "a.npz"), result)


def test_a_small_cloud_of_no_known_scale_is_found_in_a_whole_sensor():
    frame = np.random.default_rng(0).normal(0, 0.1, (2048, 2048))
    assert find_region(frame, None).width == 2048
    frame[900:940, 300:340] += 1
    found = find_region(frame, None)
    assert frame[found.window].sum() == pytest.approx(1600, rel=0.03) and found.width < 140


def test_other_methods_know_the_place_at_release_only_in_the_trap(fitted, image):
    trapped, flown = (bec_ray.reconstruct(image, pixel_um=0.5, tof_ms=ms) for ms in (0, 6))
    assert trapped.vortices.select(["x_trap_um", "y_trap_um"]).to_pylist() == [
        {"x_trap_um": 1.5, "y_trap_um": 2}
    ]
    assert np.isnan(flown.vortices["x_trap_um"].to_numpy()).all()
    assert "x_trap_um" not in bec_ray.reconstruct(image, pixel_x0=0.5).vortices.column_names


def test_stored_results_open_whole_with_or_without_a_flight(fitted, image):
    stored = Reconstruction.load(STORED / "reconstruction-flight.npz")
    assert_same(stored, bec_ray.reconstruct(image, **FLIGHT))
    old = Reconstruction.load(STORED / "reconstruction.npz")
    assert (old.absolute, old.psi_trap, old.trap_axes_um, old.predicted) == (False, *[None] * 3)


def test_tables_and_the_command_say_which_charges_are_absolute(fitted, image, tmp_path, capsys):
    def run(name, *flags):
        np.save(tmp_path / name, image + ord(name[0]))
        words = [tmp_path / name, "--out", tmp_path / "out", "--pixel-um=0.8", "--tof-ms=6", *flags]
        status = build_app()(
            ["reconstruct", "--no-pictures", *map(str, words)], standalone_mode=False
        )
        return status, " ".join(capsys.readouterr().out.split())

    status, said = run("a.npy", "--axial-hz=500")
    assert not status and ABSOLUTE_NOTE in said and "relative" not in said
    assert "absolute in 1 of the 2 shots" in run("b.npy")[1]
    shots, vortices = (rows(tmp_path / "out" / name) for name in ("shots.csv", "vortices.csv"))
    assert [(s["absolute"], s["fidelity"]) for s in shots] == [("true", "0.9"), ("false", "")]
    assert [v["charge_relative"] for v in vortices] == ["no"] * 3 + ["within this shot"]
    assert [v["x_trap_um"] for v in vortices] == ["9.1", "13.3", "", ""]
    assert run("a.npy", "--axial-hz=400")[0] == 2  # another interaction gives another answer


def test_a_run_of_the_first_release_resumes_with_the_interaction_in_its_lab_file(tmp_path):
    old = Reconstruction.load(STORED / "reconstruction.npz")
    (tmp_path / "out").mkdir()
    kept = Path(shutil.copy(STORED / "reconstruction.npz", tmp_path / "out" / "a.npz"))
    np.save(tmp_path / "a.npy", old.image)
    lab = {"pixel_x0": old.pixel_x0, "axial_hz": 500, "atoms": 1e4}
    shots = bec_ray.reconstruct_files(tmp_path / "a.npy", kept.parent, pictures=False, **lab)
    assert shots.select(["result", "vortices", "absolute"]).to_pylist() == [
        {"result": "a.npz", "vortices": 11, "absolute": False}
    ]
    assert kept.read_bytes() == (STORED / "reconstruction.npz").read_bytes()


def test_http_gives_the_places_at_release_and_keeps_arrays_out_of_json(fitted, image):
    body = json.dumps(image.tolist()).encode()
    found = json.loads(Reconstruct(ServeConfig()).answer(Question(body, FLIGHT)).body)
    assert (found["absolute"], found["note"]) == (True, ABSOLUTE_NOTE)
    assert [vortex["y_trap_um"] for vortex in found["vortices"]] == [8.2, 11.2, None]
    assert not {"psi_trap", "trap_axes_um", "predicted"} & found.keys()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (FLIGHT | {"tof_ms": 0}, "tof_ms above 0"),
        (FLIGHT | {"axial_hz": None}, "and axial_hz"),
        (FLIGHT | {"pixel_um": None, "pixel_x0": 0.5}, "needs pixel_um"),
        (FLIGHT | {"species": "Cs133", "atoms": 1e4}, "give scattering_length_a0"),
    ],
)
def test_the_flight_method_says_which_key_it_lacks(image, keys, message):
    with pytest.raises(InputError, match=message):
        bec_ray.reconstruct(image, method="flight", **keys)


def test_the_picture_has_the_prediction_its_difference_and_the_field_at_release(fitted, image):
    result = bec_ray.reconstruct(image, **FLIGHT)
    figure = result.plot()
    shot, predicted, difference, release = figure.axes
    assert shot.child_axes[0].get_ylim() == predicted.child_axes[0].get_ylim()
    assert difference.child_axes[0].get_ylim() == pytest.approx((-1, 1), abs=0.15)
    red, _, blue, _ = difference.images[0].get_array()[0, -1]
    assert red > blue  # where the shot is the brighter
    rings = [drawn.get_segments()[0] @ [1, 1j] for drawn in release.collections[1::2]]
    assert [np.ptp(abs(r - at)) for r, at in zip(rings, AT_RELEASE, strict=True)] == pytest.approx(
        [0, 0], abs=1e-9
    )
    assert [line.get_marker() for line in release.lines] == ["+", "_"]
    assert ABSOLUTE_NOTE in figure.texts[-1].get_text()

    withheld = replace(result, psi_trap=None, trap_axes_um=None, absolute=False).plot()
    assert len(withheld.axes) == 3 and withheld.texts[-1].get_text().endswith(CHARGE_NOTE)
    other = replace(result, predicted=2 * image, psi_trap=result.psi_trap.conj())
    first, between, again = (imagecodecs.png_decode(each.png()) for each in (result, other, result))
    assert (first == again).all() and (first != between).any()
