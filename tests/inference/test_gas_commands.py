import numpy as np
import pyarrow.csv
import pytest
import torch

from bec_ray import sine_gordon as sg
from bec_ray.cli import build_app
from bec_ray.core.errors import InputError
from bec_ray.latent.model import load_model
from bec_ray.latent.restarts import read_sigmas

IMAGING = ("--pixel-um", 2, "--psf-um", 3)


def run(*arguments):
    return build_app()(list(map(str, arguments)), standalone_mode=False)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phases")
    np.save(folder / "thermal.npy", sg.sample(3.0, shots=300, fit_noise_rad=0.03))
    np.save(folder / "cooled.npy", sg.fast_cooled(8.0, solitons_per_shot=0.2, shots=300).phase)
    return folder / "thermal.npy", folder / "cooled.npy"


def test_encode_writes_a_line_for_each_shot(files, tmp_path, capsys):
    assert run("encode", *files, *IMAGING, "--solitons", "--out", tmp_path) == 0
    table = pyarrow.csv.read_csv(tmp_path / "latent.csv").to_pydict()
    assert len(table["latent"]) == 600 and 40 < sum(table["soliton"][300:]) < 75
    assert capsys.readouterr().out.count("looks like a thermal one") == 1
    assert (tmp_path / "latent.png").stat().st_size > 10_000
    with pytest.raises(InputError, match="--overwrite"):
        run("encode", *files, *IMAGING, "--out", tmp_path)


def test_infer_finishes_the_rest_after_a_bad_file(files, tmp_path, capsys):
    (tmp_path / "broken.npy").write_bytes(b"\x93NUMPY")
    np.save(tmp_path / "few.npy", sg.sample(3.0, shots=5))
    bad = tmp_path / "broken.npy", tmp_path / "few.npy"
    flags = "--tof-ms", 0, "--drift", "--out", tmp_path / "out"
    assert run("infer", *bad, *files, *IMAGING, *flags) == 2
    printed = capsys.readouterr()
    assert [
        path.name in line for path, line in zip(bad, printed.err.splitlines(), strict=True)
    ] == [True, True]
    assert printed.out.count("theory, ideal") == 1
    table = pyarrow.csv.read_csv(tmp_path / "out" / "states.csv").to_pydict()
    assert table["verdict"] == ["thermal", "not thermal"]
    assert table["q"][0] == pytest.approx(3, rel=0.1)
    assert len(list((tmp_path / "out").glob("setting-*"))) == 4


def test_a_missing_blur_is_said_once(files, capsys):
    assert run("infer", *files, "--pixel-um", 2) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "--psf-um" in line


def test_mistakes_are_refused_before_any_work(files, tmp_path):
    for command in ("encode", "infer"):
        with pytest.raises(InputError, match="holds the shots"):
            run(command, files[0].parent, *IMAGING, "--out", files[0].parent)
    with pytest.raises(InputError, match="is an input"):
        run("encode", tmp_path / "latent.csv", *IMAGING, "--out", tmp_path, "--overwrite")
    with pytest.raises(InputError, match="--false-alarms"):
        run("encode", "absent.npy", *IMAGING, "--solitons", "--false-alarms", 2)
    with pytest.raises(InputError, match="no-model"):
        run("infer", "absent.npy", *IMAGING, "--drift", "--model", tmp_path / "no-model")


def test_a_fit_that_breaks_down_is_one_line(files, monkeypatch, capsys):
    monkeypatch.setattr("bec_ray.inference.infer.infer", lambda *_: np.linalg.inv(np.zeros((2, 2))))
    assert run("infer", *files, *IMAGING) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "the fit failed" in line


def test_figures(tmp_path):
    run("figures", "latent", "--out", tmp_path, "--shots", 100)
    assert [path.stat().st_size > 20_000 for path in tmp_path.iterdir()] == [True] * 3


@pytest.mark.usefixtures("embedded_ray")
def test_ray_train_and_ray_tune_give_the_model_of_a_plain_run(files, tmp_path, capsys):
    common = "vae", *files, *IMAGING, "--preset", "tiny", "--group-by", "file"
    run("train", *common, "--out", tmp_path / "plain")
    run("train", *common, "--cpus-per-worker", 1, "--wandb", "disabled", "--out", tmp_path / "ray")
    run(
        "tune", *common, "--beta", "3,9", "--restarts", 2, "--actors", 1, "--out", tmp_path / "tune"
    )
    printed = capsys.readouterr().out
    assert printed.count("Active neurons") == 2 and "β = 9: active neurons" in printed
    plain, *others = (load_model(tmp_path / n) for n in ("plain", "ray", "tune/beta-3-seed-0"))
    assert plain.config.group_size == 16
    for other in others:
        torch.testing.assert_close(
            other.network.state_dict(), plain.network.state_dict(), atol=1e-3, rtol=1e-3
        )
    assert read_sigmas(tmp_path / "tune")[0].shape == (4, 6)
    with pytest.raises(InputError, match="new folder"):
        run("tune", *common, "--out", tmp_path / "plain")
