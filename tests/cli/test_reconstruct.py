import csv
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
import psutil
import pytest
import tifffile
from astropy.io import fits

from bec_ray import BecRayError, InputError, Lab, Reconstruction, pgpe
from bec_ray.cli import build_app
from bec_ray.core.datasets import new_dataset, write_dataset, write_part
from bec_ray.core.staging import locked_folder
from bec_ray.core.units import oscillator_length_um
from bec_ray.distributed import fan_out as placing
from bec_ray.pgpe.snapshots import KIND, to_table
from bec_ray.phase.summary import Summary
from bec_ray.scenes.scores import fidelity

PIXEL = 0.125


@pytest.fixture(scope="module")
def fields(thermal_modes):
    return pgpe.render(thermal_modes, (128, 128), PIXEL)


@pytest.fixture
def shots(tmp_path):
    (tmp_path / "shots").mkdir()
    return tmp_path / "shots"


def reconstruct(*arguments, pixel=("--pixel-x0", PIXEL, "--no-pictures")):
    words = ["reconstruct", *map(str, (*pixel, *arguments))]
    return build_app()(words, standalone_mode=False)


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def raw_frames(psi):
    od = abs(psi) ** 2 / abs(psi).max() ** 2
    frames = [50000 * np.exp(-od) + 300, np.full(od.shape, 50300), np.full(od.shape, 300)]
    return np.rint(frames).astype(np.uint16)


def test_a_labs_folder_gives_results_in_its_own_frame_and_units(shots, tmp_path, fields):
    pixel_um = PIXEL * oscillator_length_um(100)
    (tmp_path / "lab.toml").write_text(
        f"camera_pixel_um = {50 * pixel_um}\nmagnification = 50\ntrap_hz = 100\ntof_ms = 0\n"
    )
    large = np.pad(fields[0], [(300, 50), (20, 400)])
    frames = raw_frames(large)
    frames[1, 360:363, 80:84] = 0
    fits.writeto(shots / "0012.fits", frames, fits.Header({"HOLD": 2.5, "WHO": "=cmd()"}))
    for role, frame in zip(("atoms", "light", "bg"), raw_frames(fields[1]), strict=True):
        tifffile.imwrite(shots / f"=été 7_{role}.TIF", frame)
    out = tmp_path / "out"
    assert reconstruct(shots, "--out", out, pixel=("--config", tmp_path / "lab.toml")) == 0

    assert {path.stem for path in out.glob("*.png")} == {"0012", "=été 7"}
    assert fidelity(np.load(out / "0012.npz")["psi"], large) > 0.999
    assert fidelity(np.load(out / "=été 7.npz")["psi"], fields[1]) > 0.999
    first, second = rows(out / "shots.csv")
    assert (first["file"], first["HOLD"], first["WHO"]) == ("0012.fits", "2.5", "'=cmd()")
    assert (first["masked_pixels"], first["unit"]) == ("12", "optical density, uncalibrated")
    assert second["file"] == "'=été 7_atoms.TIF"
    vortex = rows(out / "vortices.csv")[0]
    assert abs(large[round(float(vortex["y"])), round(float(vortex["x"]))]) < 0.1 * abs(large).max()
    assert float(vortex["y"]) > 300 and vortex["HOLD"] == "2.5"
    assert float(vortex["x_um"]) == pytest.approx(float(vortex["x"]) * pixel_um)


def test_bad_files_are_reported_and_the_rest_finished_without_ray(
    shots, tmp_path, fields, bec_ray_command
):
    np.save(shots / "stack.npy", abs(fields[[*range(8), *range(6)]]) ** 2)
    (shots / "cut.npy").write_bytes((shots / "stack.npy").read_bytes()[:50])
    done = bec_ray_command(
        "reconstruct", shots, "--stack", "--pixel-x0", PIXEL, "--no-pictures", "--out", tmp_path,
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
    )  # fmt: skip
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numba" in imported and not {"ray", "torch"} & imported
    assert done.returncode == 2 and done.stderr.count("bec-ray: ") == 1
    assert [row["verdict"] for row in rows(tmp_path / "shots.csv")] == ["certified"] * 14 + [
        "failed"
    ]


def test_nothing_is_overwritten_unasked_and_a_batch_resumes(shots, tmp_path, fields):
    (shots / "b").mkdir()
    np.save(shots / "a.npy", abs(fields[0]) ** 2)
    np.savez(shots / "A.npz", abs(fields[1]) ** 2)
    np.save(shots / "b" / "a.npy", abs(fields[2]) ** 2)
    out = tmp_path / "out"
    assert reconstruct(shots, shots / "b", "--out", out) == 0
    names = ["shots-a.npz", "A-npz.npz", "b-a.npz"]
    assert all(fidelity(np.load(out / n)["psi"], fields[i]) > 0.999 for i, n in enumerate(names))

    (out / names[2]).unlink()
    before = (out / names[0]).stat().st_mtime_ns
    assert reconstruct(shots, shots / "b", "--out", out) == 0
    assert len(rows(out / "shots.csv")) == 3 and (out / names[0]).stat().st_mtime_ns == before
    assert reconstruct(shots, shots / "b", "--out", out, "--seed", 1) == 2
    assert (out / names[0]).stat().st_mtime_ns == before

    original = (shots / "A.npz").read_bytes()
    assert reconstruct(shots / "A.npz", "--out", shots, "--overwrite") == 0
    assert (shots / "A.npz").read_bytes() == original
    with pytest.raises(InputError, match="holds the shots"):
        reconstruct(shots, "--out", shots)
    (tmp_path / "vortices.csv").write_text("my own")
    with pytest.raises(InputError, match="already exists"):
        reconstruct(shots / "b", "--out", tmp_path)


def test_a_lone_raw_frame_is_not_taken_for_a_density(shots, tmp_path, fields, capsys):
    for name in ("1_atoms", "1_probe", "1_dark", "2_atoms", "2_probe"):
        np.save(shots / name, raw_frames(fields[0])["apd".index(name[2])])
    assert reconstruct(shots, "--out", tmp_path / "out") == 2
    assert "2_probe.npy: these are not one each" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "out").glob("*.npz")] == ["1.npz"]


def test_numbered_files_are_taken_three_at_a_time_on_request(shots, tmp_path, fields):
    for number, frame in enumerate([*raw_frames(fields[0])[::-1], *raw_frames(fields[1])[::-1]], 8):
        np.save(shots / f"img{number}", frame)
    assert reconstruct(shots, "--triples", "--out", tmp_path / "wrong") == 2
    assert reconstruct(shots, "--triples", "--frames", "dark,probe,atoms", "--out", tmp_path) == 0
    assert fidelity(np.load(tmp_path / "img11.npz")["psi"], fields[1]) > 0.999


def test_a_failed_overwrite_keeps_the_result_and_its_picture(shots, tmp_path, fields, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    np.save(shots / "a.npy", abs(fields[0]) ** 2)
    assert reconstruct(shots, "--out", tmp_path) == 0
    before = (tmp_path / "a.npz").read_bytes()
    (tmp_path / "a.png").write_text("its picture")
    with monkeypatch.context() as patch:
        patch.setattr(Reconstruction, "save", full_disk)
        assert reconstruct(shots, "--out", tmp_path, "--overwrite") == 2
    assert (tmp_path / "a.npz").read_bytes() == before and (tmp_path / "a.png").exists()
    assert reconstruct(shots, "--out", tmp_path, "--overwrite") == 0
    assert not (tmp_path / "a.png").exists()


def test_a_damaged_result_stops_no_other_and_names_a_remedy(shots, tmp_path, fields, capsys):
    np.savez_compressed(tmp_path / "a.npz", header=np.arange(1000))
    damaged = bytearray((tmp_path / "a.npz").read_bytes())
    damaged[60:70] = b"\xff" * 10  # the start of the compressed stream
    (tmp_path / "a.npz").write_bytes(damaged)
    for name in "ab":
        np.save(shots / name, abs(fields[0]) ** 2)
    assert reconstruct(shots, "--out", tmp_path) == 2
    assert "damaged one. Choose another --out" in capsys.readouterr().err
    assert [row["verdict"] for row in rows(tmp_path / "shots.csv")] == ["certified", "failed"]


@pytest.mark.parametrize("read", [Reconstruction.load, Lab.of])
def test_a_missing_file_is_an_input_error(tmp_path, read):
    with pytest.raises(InputError, match=r"absent: .* Check the path"):
        read(tmp_path / "absent")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--no-ray --address auto", "--address needs Ray"),
        ("--no-ray --actors 0", "at least 1"),
        ("--watch --ray", "Remove --ray"),
    ],
)
def test_flags_that_would_be_ignored_are_refused(shots, tmp_path, flags, message):
    np.save(shots / "a.npy", np.ones((9, 9)))
    with pytest.raises(InputError, match=message):
        reconstruct(shots, "--out", tmp_path, *flags.split())


def test_ray_is_used_only_when_asked_for(monkeypatch):
    def place(**asked):
        try:
            return next(placing.map_tasks(None, range(10**5), **asked))
        except ConnectionError:
            return "ray"

    def no_cluster(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(placing, "ray_session", no_cluster)
    monkeypatch.setattr(placing, "in_processes", lambda *_: ["pool"])
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    assert place() == place(ray=False, actors=2) == "pool"
    assert place(ray=True) == place(actors=2) == place(address="auto") == "ray"
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    assert (place(), place(ray=False)) == ("ray", "pool")


def test_a_process_that_dies_gives_one_line():
    class Fatal:
        def __reduce__(self):
            return os._exit, (1,)

    with pytest.raises(BecRayError, match="Finished work is kept"):
        list(placing.map_tasks(Fatal(), range(20), ray=False, actors=2))


def test_a_datasets_rows_are_found_and_tabulated_as_they_are_stored(tmp_path, thermal_modes):
    first = pgpe.Snapshot(0, 0, 0, 0.0, 11.0, 200.0, 1e3, 20, thermal_modes[0])
    states = [replace(first, row=i, modes=thermal_modes[i]) for i in range(3)]
    gas, out = tmp_path / "energy=11" / "gas", tmp_path / "out"
    with new_dataset(gas, KIND, {}, 3) as folder:
        write_part(folder, 0, to_table(states[:1]))
        write_part(folder, 1, to_table(states[:0:-1]))
    assert reconstruct(gas, "--out", out, pixel=["--no-pictures"]) == 0
    for row, field in enumerate(pgpe.render(thermal_modes[:3])):
        assert fidelity(np.load(out / f"gas-{row:06}.npz")["psi"], field) > 0.999
    tables = [rows(out / name) for name in ("shots.csv", "vortices.csv")]
    Summary(out, overwrite=False).store()
    assert tables == [rows(out / name) for name in ("shots.csv", "vortices.csv")]


def test_a_dataset_gives_the_same_on_ray(tmp_path, thermal_modes, embedded_ray):
    table = to_table(
        [pgpe.Snapshot(i, 0, 0, 0.0, 11.0, 200.0, 1e3, 20, thermal_modes[i]) for i in range(2)]
    )
    write_dataset(tmp_path / "gas", KIND, {}, table)
    for out, where in (("here", ["--no-ray"]), ("ray", ["--actors", 1])):
        assert reconstruct(tmp_path / "gas", "--out", tmp_path / out, *where, pixel=()) == 0
    assert rows(tmp_path / "ray" / "vortices.csv") == rows(tmp_path / "here" / "vortices.csv") != []


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_watching_waits_for_whole_files_and_keeps_every_shot(shots, tmp_path, fields):
    def wait_for(name):
        deadline = time.monotonic() + 120
        while not (tmp_path / "out" / name).exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        return Reconstruction.load(tmp_path / "out" / name)

    command = [sys.executable, "-m", "bec_ray", "reconstruct", shots, "--watch", "--no-pictures"]
    with subprocess.Popen(
        [*command, "--pixel-x0", str(PIXEL), "--out", tmp_path / "out"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as watcher:
        try:
            fits.writeto(tmp_path / "whole.fits", raw_frames(fields[0]))
            whole = (tmp_path / "whole.fits").read_bytes()
            (shots / "slow.fits").write_bytes(whole[: len(whole) // 2])
            np.save(shots / "latest.npy", abs(fields[1]) ** 2)
            wait_for("latest.npz")
            (shots / "slow.fits").write_bytes(whole)
            np.save(shots / "latest.npy", abs(fields[2]) ** 2)
            for name, field in zip(("slow", "latest", "latest-2"), fields, strict=False):
                assert fidelity(wait_for(f"{name}.npz").psi, field) > 0.999
        finally:
            watcher.send_signal(signal.SIGINT)
        assert (watcher.communicate(timeout=60)[1], watcher.returncode) == (b"", 0)
    assert len(rows(tmp_path / "out" / "shots.csv")) == 3


def test_an_undetermined_shot_has_no_count_of_vortices(shots, tmp_path):
    np.save(shots / "blank.npy", np.zeros((64, 64)))
    assert reconstruct(shots, "--out", tmp_path) == 0
    (row,) = rows(tmp_path / "shots.csv")
    assert (row["verdict"], row["vortices"]) == ("undetermined", "")


def test_a_small_cloud_in_a_large_frame_gives_a_result_of_about_its_files_size(tmp_path):
    counts = np.random.default_rng(0).poisson(1000, (512, 512)).astype(np.uint16)
    Reconstruction.undetermined(counts.astype(float), "", "wave", 0.1).save(tmp_path / "a.npz")
    image = Reconstruction.load(tmp_path / "a.npz").image
    assert (tmp_path / "a.npz").stat().st_size < 1.2 * counts.nbytes
    assert image.dtype == float and (image == counts).all()


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("number", ["SIGTERM", "SIGKILL"])
def test_a_run_that_is_killed_leaves_its_table_and_no_worker(shots, tmp_path, fields, number):
    np.save(shots / "a.npy", abs(fields[np.arange(200) % 8]) ** 2)
    out = tmp_path / "out"
    flags = f"--stack --no-ray --actors 2 --no-pictures --pixel-x0 {PIXEL} --out".split()
    with psutil.Popen([sys.executable, "-m", "bec_ray", "reconstruct", shots, *flags, out]) as run:
        while not (out / "shots.csv").exists() and run.poll() is None:
            time.sleep(0.02)
        family = run.children(recursive=True)
        run.send_signal(getattr(signal, number))
    deadline = time.monotonic() + 30
    for process in family:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.05)
    listed, stored = len(rows(out / "shots.csv")), len(list(out.glob("*.npz")))
    assert len(family) >= 2 and 0 < listed <= stored and (listed == stored or number == "SIGKILL")
    with locked_folder(out):
        assert not list(out.glob(".staged-*"))
