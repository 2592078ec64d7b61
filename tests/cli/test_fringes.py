import os

import numpy as np
import pyarrow.csv
import pytest

from bec_ray import sine_gordon as sg
from bec_ray.cli import build_app
from bec_ray.core.errors import InputError

PICTURES = sg.render_fringes(sg.sample(3, shots=14), pixel_um=2.0, psf_um=3.0)


def fringes(*arguments):
    build_app()(["fringes", "--pixel-um", "2", *map(str, arguments)], standalone_mode=False)


def save(folder, pictures):
    folder.mkdir()
    for number, picture in enumerate(pictures):
        np.save(folder / f"shot {number}.npy", picture)
    return folder


def test_folders_become_a_dataset_without_ray_and_bad_files_are_reported(tmp_path, bec_ray_command):
    pictures = PICTURES.copy()
    pictures[2, 7] = np.nan
    cold, hot = save(tmp_path / "cold", pictures[:12]), save(tmp_path / "hot", pictures[12:])
    (cold / "broken.npy").write_text("x")
    np.save(cold / "another shape.npy", pictures[0, :20])
    out = tmp_path / "out"
    done = bec_ray_command(
        "fringes", cold, hot, cold, "--pixel-um", 2, "--psf-um", 3, "--out", out,
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
    )  # fmt: skip
    assert done.returncode == 2
    assert "broken.npy" in done.stderr and "another shape.npy" in done.stderr
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numba" in imported and "ray" not in imported
    assert "Flagged, and kept: 1" in done.stdout and "Circular mean" in done.stdout

    stored = sg.read_phases(out / "phases")
    np.testing.assert_allclose(stored.phase, sg.fit_fringes(pictures, 2.0).phase, atol=1e-5)
    assert stored.setting.tolist() == [0] * 12 + [1] * 2
    assert (stored.pixel_um, stored.psf_um, stored.simulated) == (2, 3, False)
    assert stored.table["faint_rows"].to_pylist()[:4] == [0, 0, 1, 0]
    sheet = pyarrow.csv.read_csv(out / "phases.csv")
    np.testing.assert_allclose(sheet["phase_7"].to_numpy(), stored.phase[:, 7], atol=1e-4)
    assert (out / "fits.png").read_bytes().startswith(b"\x89PNG")


def test_transposing_and_overwriting_need_their_flags(tmp_path):
    folder, out = save(tmp_path / "in", [PICTURES[0].T]), tmp_path / "out"
    fringes(folder, "--transpose", "--origin", 35, "--out", out)
    with pytest.raises(InputError, match="--overwrite"):
        fringes(folder, "--out", out)
    expected = sg.fit_fringes(PICTURES[:1], 2.0, origin=35).phase
    np.testing.assert_allclose(sg.read_phases(out / "phases").phase, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("pictures", "message"),
    [([], "holds no files"), ([np.zeros((9, 30))], "No row shows"), ([np.ones(5)], "2D")],
)
def test_nothing_is_written_when_nothing_was_fitted(tmp_path, pictures, message):
    with pytest.raises(InputError, match=message):
        fringes(save(tmp_path / "in", pictures), "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
