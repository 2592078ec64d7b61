"""After any sequence of runs, each shot has one line. The fit itself is replaced by a quick one."""

import csv
import os
import shutil
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile

from bec_ray import InputError, Reconstruction, reconstruct_files
from bec_ray import sine_gordon as sg
from bec_ray.cli import build_app
from bec_ray.core.staging import locked_folder
from bec_ray.files import polling, watch
from bec_ray.phase import batch

APP = build_app()
IMAGES = np.random.default_rng(0).random((12, 16, 20)) + 1


@pytest.fixture(autouse=True)
def quick(tmp_path, monkeypatch):
    def reconstruct(shot, **settings):
        result = Reconstruction.undetermined(shot.image, "", "wave", 0.1)
        return replace(result, settings=settings, shot=shot.about())

    monkeypatch.setattr(batch, "reconstruct", reconstruct)
    monkeypatch.setattr(watch, "QUIET_S", 0.15)
    monkeypatch.setattr(polling, "POLL_S", 0.01)
    monkeypatch.chdir(tmp_path)
    for name in ("d0", "d1"):
        Path(name).mkdir()


def run(words, command="reconstruct --pixel-x0 0.1 --no-pictures"):
    return APP(f"{command} --out out {words}".split(), standalone_mode=False)


def lines():
    if not Path("out/shots.csv").exists():
        return []
    with Path("out/shots.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def images():
    return [Reconstruction.load(f"out/{line['result']}").image for line in lines()]


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def write(path, values):
    """Save a file as a camera does, and wait until the watcher has its copy."""
    before = set(Path("out/.taken").glob("*/.origin"))
    np.save(path, values)
    until(lambda: set(Path("out/.taken").glob("*/.origin")) - before)


@contextmanager
def watching(monkeypatch, words, **options):
    """Run a watch in the background for the block, and end it as Ctrl-C does."""
    stop, started, arrivals = threading.Event(), threading.Event(), watch.Watcher.arrivals

    def interruptible(self, note):
        for ready in (each := arrivals(self, note)):
            started.set()
            if stop.is_set():
                each.throw(KeyboardInterrupt)
            yield ready

    with monkeypatch.context() as patch:
        patch.setattr(watch.Watcher, "arrivals", interruptible)
        patch.setattr("signal.signal", lambda *_: None)  # which only the main thread may call
        thread = threading.Thread(target=run, args=[f"--watch {words}"], kwargs=options)
        thread.start()
        try:
            assert started.wait(60)
            yield stop
        finally:
            stop.set()
            thread.join()


@contextmanager
def busy(monkeypatch):
    """Hold up the first reconstruction until the block ends."""
    free, quick = threading.Event(), batch.reconstruct
    monkeypatch.setattr(batch, "reconstruct", lambda *a, **k: free.wait(60) and quick(*a, **k))
    try:
        yield
    finally:
        free.set()


@pytest.mark.parametrize("runs", [["d0", "d0 d1", "d1"], ["d0 d1", "d1", "d0"], ["d1", "d0"]])
@pytest.mark.parametrize("flags", ["", "--overwrite"])
def test_a_shot_is_the_same_whatever_else_is_in_the_command(runs, flags):
    for number in range(2):
        np.save(f"d{number}/shot.npy", IMAGES[number])
    assert [run(f"{words} {flags}") for words in runs] == [0] * len(runs)
    found = {
        Path(line["folder"]).name: image for line, image in zip(lines(), images(), strict=True)
    }
    assert len(lines()) == 2 and all((found[f"d{n}"] == IMAGES[n]).all() for n in range(2))
    assert "d1-shot.npz" in [line["result"] for line in lines()] or runs[0] == "d1"


def test_shots_that_were_moved_or_renamed_keep_their_lines():
    np.save("d0/a.npy", IMAGES[:2])
    run("d0 --stack")
    Path("d0").rename("J_3")
    Path("J_3/a.npy").rename("J_3/b.npy")
    assert run("J_3 --stack") == 0
    np.save("d1/a.npy", IMAGES[2])
    run("d1")
    assert [(line["file"], line["J"]) for line in lines()][:2] == [("b.npy", "3")] * 2


def test_failures_stay_listed_until_their_shots_succeed():
    Path("d0/bad.npy").write_text("x")
    np.save("d0/stack.npy", IMAGES[:2])
    assert run("d0") == 2 and [line["verdict"] for line in lines()] == ["failed"] * 2
    np.save("d1/good.npy", IMAGES[2])
    assert run("d1") == 0 and len(lines()) == 3
    assert run("d0 --stack") == 2 and run("d0") == 2 and run("d0 d1 --stack --seed 1") == 2
    failed = [line["file"] for line in lines() if line["verdict"] == "failed"]
    assert failed == ["bad.npy"] and sum(line["file"] == "stack.npy" for line in lines()) == 2


def test_python_runs_the_batch_that_the_command_resumes(caplog):
    np.save("d0/hold_5ms.npy", IMAGES[:2])
    Path("d0/bad.npy").write_text("x")
    table = reconstruct_files("d0", "out", pixel_x0=0.1, stack=True, seed=3, pictures=False)
    assert table["hold_ms"].to_pylist() == [5, 5, None] and "bad.npy" in caplog.text
    assert table["verdict"].to_pylist() == [line["verdict"] for line in lines()]
    Path("d0/bad.npy").unlink()
    assert run("d0 --stack --seed 3") == 0 and run("d0 --stack") == 2
    with pytest.raises(InputError, match="pixel_x0"):
        reconstruct_files("d0", "out", pixel_xo=0.1)


def test_a_changed_file_replaces_its_result_only_when_asked():
    for image, flags, status in ((0, "", 0), (1, "", 2), (1, "--overwrite", 0)):
        np.save("d0/a.npy", IMAGES[image])
        assert run(f"d0 {flags}") == status and len(lines()) == 1
    assert (images()[0] == IMAGES[1]).all()


def test_a_run_that_the_first_release_began_resumes():
    """Its results store their file alone, and its table is the only record of its failures."""
    np.save("d0/a.npy", IMAGES[:3])
    Path("out").mkdir()
    settings = batch.ReconstructionConfig(pixel_x0=0.1).to_dict()
    for index in range(2):
        shot = batch.Shot(IMAGES[index], file=str(Path("d0/a.npy").absolute()))
        batch.reconstruct(shot, **settings).save(f"out/d0-a-{index:04}.npz")
    before = Path("out/d0-a-0001.npz").read_bytes()
    reason = f"{Path('d1/b.npy').absolute()}: it is empty."
    Path("out/shots.csv").write_text(f'"result","file","verdict","reason"\n,b.npy,failed,{reason}')
    assert run("d0 --stack") == 0 and Path("out/d0-a-0001.npz").read_bytes() == before
    assert [line["file"] for line in lines()] == ["a.npy"] * 3 + ["b.npy"]
    np.save("d1/b.npy", IMAGES[3])
    assert run("d1") == 0 and len(images()) == 4


def test_a_second_run_is_refused_and_a_dead_ones_lock_is_not():
    np.save("d0/a.npy", IMAGES[0])
    with locked_folder(Path("out")), pytest.raises(InputError, match="Another run"):
        run("d0")
    Path("out/.staged-1").mkdir(parents=True)
    Path("out/.lock").touch()
    assert run("d0") == 0
    assert set(os.listdir("out")) == {".batch.json", "a.npz", "shots.csv", "vortices.csv"}  # noqa: PTH208


@pytest.mark.parametrize("flags", ["", "--overwrite"])
def test_a_busy_watch_keeps_every_shot_of_a_reused_name(monkeypatch, flags):
    with watching(monkeypatch, f"d0 {flags}"):
        with busy(monkeypatch):
            for image in IMAGES[:5]:
                write("d0/latest.npy", image)
        until(lambda: len(lines()) == 5)
    assert run(f"d0 {flags}") == 0
    assert sorted(image[0, 0] for image in images()) == sorted(IMAGES[:5, 0, 0])


def test_shots_that_a_stopped_watch_had_taken_are_done_by_the_next_run(monkeypatch):
    with watching(monkeypatch, "d0") as stop, busy(monkeypatch):
        for image in IMAGES[:4]:
            write("d0/latest.npy", image)
        stop.set()
    assert len(lines()) < 4
    assert run("d0") == 0 and len(images()) == 4 and not Path("out/.taken").exists()


def test_raw_frames_under_reused_names_stay_with_their_own_shot(monkeypatch):
    monkeypatch.setattr(watch, "QUIET_S", 1.0)
    with watching(monkeypatch, "d0"):
        for n, image in enumerate(IMAGES[:3], start=1):
            for role, frame in (("atoms", n * np.exp(-image)), ("probe", np.full((16, 20), n))):
                Path(f"d0/{role}.npy").write_bytes(b"\x93NUMPY, half written")
                time.sleep(0.03)
                write(f"d0/{role}.npy", frame + n)
            write("d0/dark.npy", np.full((16, 20), n))
        until(lambda: len(lines()) == 3)
    assert sorted(image[0, 0] for image in images()) == pytest.approx(sorted(IMAGES[:3, 0, 0]))


def test_a_file_that_grows_or_is_renamed_is_one_shot(monkeypatch):
    frames = np.rint([9000 * np.exp(-IMAGES[1]), 9000 + 0 * IMAGES[1], 0 * IMAGES[1]])
    with watching(monkeypatch, "d0"):
        np.savetxt("d0/a.txt", IMAGES[0, :9])
        tifffile.imwrite("d0/b.tif", frames[0], append=True)
        until(lambda: len(lines()) == 2)
        np.savetxt("d0/a.txt", IMAGES[0])
        for frame in frames[1:]:
            tifffile.imwrite("d0/b.tif", frame, append=True)
        write("d0/tmp.npy", IMAGES[2])
        Path("d0/tmp.npy").rename("d0/c.npy")
        until(lambda: [line["file"] for line in lines()] == ["a.txt", "b.tif", "c.npy"])
        until(lambda: "optical" in lines()[1]["unit"] and images()[0].shape == (16, 20))
    np.testing.assert_allclose(images(), IMAGES[:3], atol=1e-3)


def test_a_watch_takes_new_days_and_a_log_that_comes_late(monkeypatch):
    with watching(monkeypatch, "d0 --recursive"):
        Path("d0/tuesday").mkdir()
        np.save("d0/tuesday/a.npy", IMAGES[0])
        until(lines)
        Path("d0/tuesday/log.csv").write_text("file,hold_ms\na.npy,5\n")
        until(lambda: lines()[0].get("hold_ms") == "5")
    shutil.rmtree("d0")
    np.save("d1/b.npy", IMAGES[1])
    assert run("d1") == 0 and [line["hold_ms"] for line in lines()] == ["5", ""]


def test_a_watch_outlasts_a_spreadsheet_that_holds_its_table(monkeypatch, capsys):
    held, rename = threading.Event(), Path.replace

    def unless_held(path, target):
        if held.is_set() and target == Path("out/shots.csv").absolute():
            raise PermissionError(13, "Access is denied")
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", unless_held)
    held.set()
    with watching(monkeypatch, "d0"):
        for name, image in zip("ab", IMAGES, strict=False):
            np.save(f"d0/{name}.npy", image)
            until(Path(f"out/{name}.npz").exists)
        held.clear()
        until(lambda: len(lines()) == 2)
    assert capsys.readouterr().err.count("spreadsheet") == 1


def test_a_watch_of_fringes_keeps_every_picture_of_a_reused_name(monkeypatch):
    pictures = sg.render_fringes(sg.sample(3, shots=3), pixel_um=2.0, psf_um=3.0)
    with watching(monkeypatch, "d0", command="fringes --pixel-um 2"):
        for picture in pictures:
            write("d0/latest.npy", picture)
        sheet = Path("out/phases.csv")
        until(lambda: sheet.exists() and sheet.read_text().count("latest.npy") == 3)
    expected = sg.fit_fringes(pictures, 2.0).phase
    np.testing.assert_allclose(sg.read_phases("out/phases").phase, expected, atol=1e-5)


def test_python_fits_a_folder_of_fringes_and_logs_what_it_leaves_out(caplog):
    pictures = sg.render_fringes(sg.sample(3, shots=3), pixel_um=2.0, psf_um=3.0)
    for number, picture in enumerate([*pictures, pictures[0, 1:]]):
        np.save(f"d0/hold_{number}ms.npy", picture)
    fitted = sg.fit_files("d0", "out", pixel_um=2.0, psf_um=3.0)
    assert fitted.sheet()["hold_ms"].to_pylist() == [0, 1, 2] and "hold_3ms.npy" in caplog.text
    expected = sg.fit_fringes(pictures, 2.0).phase
    np.testing.assert_allclose(sg.read_phases("out/phases").phase, expected, atol=1e-5)
