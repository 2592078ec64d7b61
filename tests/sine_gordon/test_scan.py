import numpy as np
import pyarrow as pa
import pytest

from bec_ray import InputError
from bec_ray import sine_gordon as sg
from bec_ray.core.datasets import from_list_column
from bec_ray.sine_gordon.scan import Scan


def test_tasks_join_into_the_shots_of_the_plain_sampler():
    scan = Scan(q=(3.0, 3.0), shots=70_000, pixels=4, solitons_per_shot=0.1, seed=2)
    table = pa.concat_tables([scan.table(task) for task in range(scan.tasks)])
    assert scan.tasks == 4
    np.testing.assert_array_equal(table["row"], np.arange(140_000))
    np.testing.assert_array_equal(table["setting"], np.arange(140_000) // 70_000)
    first, second = from_list_column(table["phase"]).reshape(2, 70_000, 4)
    shots = sg.simulate(scan.settings[0], 70_000, seed=2)
    np.testing.assert_array_equal(first, shots.phase)
    assert abs(np.corrcoef(first[:, 0], second[:, 0])[0, 1]) < 0.02
    row = int(shots.solitons.argmax())
    count = shots.solitons[row]
    assert table["soliton_um"][row].as_py() == pytest.approx(
        shots.soliton_um[row, :count], abs=1e-5
    )
    assert table["soliton_charge"][row].as_py() == shots.soliton_charge[row, :count].tolist()


def test_a_file_gives_lists_single_values_and_lab_parameters(tmp_path):
    path = tmp_path / "scan.toml"
    path.write_text("tunnel_hz = [0, 2]\ndensity_per_um = 80\ntemperature_nk = 30\nideal = true")
    settings = Scan.load(path, hold_ms=(0.0, 1.0)).settings
    q, lambda_t_um = sg.from_lab(tunnel_hz=2, density_per_um=80, temperature_nk=30)
    assert [(each.q, each.hold_ms) for each in settings] == [(0, 0), (0, 1), (q, 0), (q, 1)]
    assert {(each.lambda_t_um, each.psf_um) for each in settings} == {(lambda_t_um, None)}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "Give q"),
        ({"q": 1, "tunnel_hz": 1}, "Give q"),
        ({"tunnel_hz": 1, "density_per_um": 80}, "Give q"),
        ({"q": []}, "1 to 10000 settings"),
        ({"q": [1, -1]}, "at least 0"),
        ({"q": [1, "x"]}, "^q"),
        ({"q": 1, "shots": 10**10}, "limit"),
    ],
)
def test_bad_scans_are_refused_before_any_work(values, message):
    with pytest.raises(InputError, match=message):
        Scan.from_dict(values)
