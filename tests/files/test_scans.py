import json

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bec_ray import InputError, Lab
from bec_ray.files.scans import find_column, values_in_name
from bec_ray.files.sources import find_sources, read_source

IMAGE = np.random.default_rng(0).random((16, 20))


def scan(*inputs, **keys):
    lab = Lab(**keys)
    found = find_sources(inputs, lab)
    return [read_source(source, lab).variables for source in found.sources], " ".join(found.notes)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "shots").mkdir()
    return tmp_path / "shots"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("J_2", {"J": 2}),
        ("J40", {"J": 40}),
        ("hold_ms=12.5", {"hold_ms": 12.5}),
        ("shot_0012_hold_ms_5", {"hold_ms": 5}),
        ("img_hold5ms_0003", {"hold_ms": 5}),
        ("hold_5_ms_tof_2p5ms", {"hold_ms": 5, "tof_ms": 2.5}),
        ("hold-5ms_det-3MHz", {"hold_ms": 5, "det_MHz": -3}),
        ("final_depth_1e-3 det_-2", {"final_depth": 0.001, "det": -2}),
        ("2027-01-06_T=40nK", {"T_nK": 40}),
        ("Image_2020_11_24_0145", {}),
        ("Rb87_a3f9c2", {}),
    ],
)
def test_a_name_gives_its_quantities(name, values):
    assert values_in_name(name) == values


def test_a_tree_of_days_gives_each_folders_values_and_names_what_it_leaves(folder):
    for place in ("B_3G/day 1", "B_4G/day 2"):
        (folder / place).mkdir(parents=True)
        np.save(folder / place / "hold_5ms.npy", IMAGE)
    pq.write_table(pa.table({"od": IMAGE.tolist()}), folder / "a.parquet")
    (folder / "b.json").write_text(json.dumps(IMAGE.tolist()))
    (folder / "notes.docx").touch()
    values, notes = scan(folder)
    assert values == [{}, {}] and "1 of no known kind: notes.docx" in notes
    assert "2 as folders (`recursive`" in notes and "B_3G, B_4G" in notes
    values = scan(folder, recursive=True)[0]
    assert values[:2] == [{"B_G": 3 + n, "day": 1 + n, "hold_ms": 5} for n in range(2)]


@pytest.mark.parametrize(
    "text",
    [
        "file,hold_ms\nshot_2.npy,7.5\nshot_1.npy,5\n",
        "Scan of today\n\nHold;hold_ms\r\nC:\\data\\SHOT_1.npy;5\r\nC:\\data\\shot_2.npy;7,5\r\n",
        "# shot hold_ms\n1 5\n2 7.5\n3 9\n",
        "file,hold,N\n,ms,\nshot_1.npy,5 ms,n/a\nshot_2.npy,7.5 ms,NaN\n",
        "hold_ms\tname\n5\tshot_1\n7.5\tshot_2\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_beside_the_shots_gives_their_values(folder, text, encoding):
    for number in (1, 2):
        np.save(folder / f"shot_{number}.npy", IMAGE)
    (folder / "log.csv").write_text(text, encoding, newline="")
    values, notes = scan(folder)
    assert values == [{"hold_ms": 5}, {"hold_ms": 7.5}] and "read from log.csv" in notes
    assert scan(folder / "shot_2.npy")[0] == values[1:]


def test_a_log_that_names_no_shot_or_contradicts_itself_gives_nothing(folder):
    np.save(folder / "a.npy", IMAGE)
    np.savetxt(folder / "b.csv", IMAGE, delimiter=",")
    (folder / "a.json").write_text('{"tof_ms": 3, "trap": {"hz": 50}}')
    (folder / "order.csv").write_text("hold_ms,B\n5,1\n6,1\n")
    (folder / "twice.csv").write_text("file,x,y\nb.csv,1,2\nb.csv,3,2\n")
    values, notes = scan(folder)
    assert values == [{"tof_ms": 3, "trap.hz": 50}, {"y": 2}]
    assert "name no shot (give them a column `file`): order.csv" in notes


def test_a_stack_takes_a_value_for_each_shot_from_a_vector_or_a_log(folder):
    stack, expected = np.stack([IMAGE] * 16), [{"hold_ms": 2.0 * n} for n in range(16)]
    np.savez(folder / "a.npz", od=stack, hold_ms=2.0 * np.arange(16), y_um=np.arange(16))
    with h5py.File(folder / "b.h5", "w") as file:
        file["datasets/ndscan.rid_7.points.channel_od"] = stack
        file["datasets/ndscan.rid_7.points.axis_0"] = 2.0 * np.arange(16)
        file["datasets/ndscan.rid_7.axes"] = json.dumps([{"param": {"fqn": "bec.Scan.hold_ms"}}])
    assert scan(folder, stack=True)[0] == expected * 2
    np.save(folder / "c.npy", stack)
    (folder / "scan.csv").write_text("hold_ms\n" + "".join(f"{2 * n}\n" for n in range(16)))
    assert scan(folder / "c.npy", stack=True)[0] == expected


def test_a_column_is_found_as_people_type_it():
    assert find_column("hold_ms", ["file", "Hold (ms)"]) == "Hold (ms)"
    assert find_column("hold_ms", ["rb_hold_ms", "threshold_ms"]) == "rb_hold_ms"
    with pytest.raises(InputError, match="any of a_t, b_t"):
        find_column("t", ["a_t", "b_t"])


def test_a_logs_numbers_are_those_of_shots_and_not_of_quantities(folder):
    for name in ("2027-01-06_0002_hold_1ms", "cloud_3", "hold_2ms"):
        np.save(folder / name, IMAGE)
    (folder / "log.csv").write_text("shot,B\n1,10\n2,20\n3,30\n")
    assert [values.get("B") for values in scan(folder)[0]] == [20, 30, None]


@pytest.mark.parametrize(
    ("cells", "value"), [("0.5;1,234", 1234), ("0,5;1.234", 1234), ("5;1,234", "1,234")]
)
def test_a_logs_thousands_are_understood_or_left_as_text(folder, cells, value):
    np.save(folder / "a.npy", IMAGE)
    (folder / "log.csv").write_text(f"file;t;N\na.npy;{cells}\n")
    assert scan(folder)[0][0]["N"] == value
