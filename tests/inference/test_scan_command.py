import numpy as np
import pyarrow.csv
import pytest
from matplotlib.image import imread

import bec_ray
from bec_ray import sine_gordon as sg
from bec_ray.cli import build_app
from bec_ray.core.errors import InputError

IMAGING = ("--pixel-um", 2, "--psf-um", 3)


def run(*arguments):
    return build_app()(list(map(str, arguments)), standalone_mode=False)


def read(path):
    return pyarrow.csv.read_csv(path).to_pydict()


def test_folders_of_pictures_give_a_line_for_each_value_in_rising_order(tmp_path, capsys):
    for j, shots in ((10, 60), (2, 60), (40, 5)):
        (tmp_path / f"J_{j}").mkdir()
        pictures, _ = sg.simulate_pictures(sg.Setting(q=1.3 * j**0.5), shots, seed=j)
        for number, picture in enumerate(pictures):
            np.save(tmp_path / f"J_{j}" / f"shot_{number}.npy", picture)
    folders, out = sorted(tmp_path.iterdir()), tmp_path / "out"
    assert run("scan", *folders, *IMAGING, "--tof-ms", 15.6, "--out", out) == 2
    assert "J = 40: Inference needs at least 20" in capsys.readouterr().err
    table, shots = read(out / "scan.csv"), read(out / "latent.csv")
    assert table["J"] == [2, 10, 40] and table["verdict"] == ["thermal", "thermal", "undetermined"]
    assert table["q"][:2] == pytest.approx([1.84, 4.11], rel=0.25)
    for name, way in (("coherence", 1), ("latent", -1)):
        assert way * table[name][0] < way * table[name][1]
        assert table[f"{name}_low"][0] < table[name][0] < table[f"{name}_high"][0]
    assert all(f"J_{j}/shot" in file for j, file in zip(shots["J"], shots["file"], strict=True))
    assert imread(out / "scan.png").std() > 0
    run("encode", out)
    names = [line.partition(":")[0] for line in capsys.readouterr().out.splitlines()]
    assert [name.rpartition("/")[2] for name in names[:3]] == ["J_2", "J_10", "J_40"]


def test_a_variable_in_a_table_of_phases_is_chosen_by_name(tmp_path):
    hold = np.tile([0.5, 12.0], 50)
    phases = np.where(hold[:, None] > 1, sg.sample(5, shots=100), sg.sample(1.5, shots=100))
    header = ",".join(["hold_ms", "power", *(f"phase_{n}" for n in range(35))])
    rows, file = np.c_[hold, np.arange(100) // 50, phases], tmp_path / "phases.csv"
    np.savetxt(file, rows, delimiter=",", header=header, comments="")
    common = "scan", file, "--phases", *IMAGING, "--tof-ms", 0, "--out", tmp_path / "out"
    for by in ((), ("--by", "detuning")):
        with pytest.raises(InputError, match="one of: hold_ms, power"):
            run(*common, *by)
    assert run(*common, "--by", "hold_ms") == 0
    table = read(tmp_path / "out" / "scan.csv")
    assert table["hold_ms"] == [0.5, 12] and table["q"] == pytest.approx([1.5, 5], rel=0.3)


def test_python_gives_the_scan_and_keeps_a_value_with_too_few_shots():
    values = np.repeat([9.0, 1.0, 4.0], [60, 3, 60])
    phases = np.concatenate([sg.sample(q, shots=n) for q, n in ((5, 60), (1, 3), (1.5, 60))]) + 1
    found = bec_ray.infer_scan(phases, values, 2, 3, variable="q", tof_ms=0)
    table = found.table().to_pydict()
    assert table["q (file)"] == [1, 4, 9] and table["q"][1:] == pytest.approx([1.5, 5], rel=0.3)
    assert list(table)[1:5] == ["shots", "verdict", "equilibrium_p_value", "q"]
    assert found.failures[0].startswith("q = 1: ") and "q = 9: An offset of +" in found.summary()
    drawn = found.plot().axes[0].lines
    assert [tuple(line.get_xydata()[0]) for line in drawn] == [
        (4, table["q"][1]),
        (9, table["q"][2]),
    ]
    for wrong, message in ((values[1:], "for each shot"), (values * np.nan, "have no value")):
        with pytest.raises(InputError, match=message):
            bec_ray.infer_scan(phases, wrong, 2, 3)


def test_a_pupil_goes_beside_the_blur_that_the_phases_store(tmp_path):
    run("sample", "--q", "2,5", "--shots", 30, "--out", tmp_path / "shots")
    pupil = "--numerical-aperture", 0.5, "--tof-ms", 0
    assert run("scan", tmp_path / "shots", *pupil, "--out", tmp_path / "out") == 0
    assert read(tmp_path / "out" / "scan.csv")["psf_um"] == pytest.approx([3, 3], rel=0.2)
