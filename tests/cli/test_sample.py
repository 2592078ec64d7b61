import numpy as np
import pyarrow as pa
import pytest

from bec_ray import sine_gordon as sg
from bec_ray.cli import build_app
from bec_ray.core.errors import InputError
from bec_ray.sine_gordon.scan import Scan


def sample(*arguments):
    build_app()(["sample", *map(str, arguments)], standalone_mode=False)


def test_two_actors_give_the_rows_of_one_process(tmp_path, capsys):
    sample(
        "--q", "1,4", "--q", 9, "--shots", 600, "--seed", 3, "--actors", 2, "--out", tmp_path / "a"
    )
    assert "1800 simulated shots" in capsys.readouterr().out
    stored, scan = sg.read_phases(tmp_path / "a"), Scan(q=(1, 4, 9), shots=600, seed=3)
    assert stored.table.equals(pa.concat_tables([scan.table(task) for task in range(scan.tasks)]))
    assert (stored.pixel_um, stored.psf_um, stored.simulated) == (2.0, 3.0, True)
    assert [each["q"] for each in stored.config["settings"]] == [1, 4, 9]
    np.testing.assert_array_equal(
        stored.phase[stored.setting == 0], sg.sample(1, shots=600, seed=3)
    )


def test_a_few_shots_need_no_ray(tmp_path, monkeypatch):
    monkeypatch.setattr("bec_ray.distributed.generate.ray_session", None)
    sample("--q", 2, "--shots", 50, "--out", tmp_path / "a")
    np.testing.assert_array_equal(sg.read_phases(tmp_path / "a").phase, sg.sample(2, shots=50))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--q", "1;2"], "commas"),
        (["--q", 1, "--ideal", "--psf-um", 2], "not both"),
        (["--q", 1], "not a dataset"),
    ],
)
def test_mistakes_are_refused_and_nothing_is_touched(tmp_path, arguments, message):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=message):
        sample(*arguments, "--out", tmp_path, "--overwrite")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
