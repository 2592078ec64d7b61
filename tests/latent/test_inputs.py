import h5py
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import scipy.io

from bec_ray import InputError, sine_gordon
from bec_ray.core.errors import LimitError
from bec_ray.latent.inputs import load_phases
from bec_ray.latent.shots import whole_shots

PHASES = sine_gordon.sample(2, shots=60).astype(float)
HOLD_MS = np.repeat([0.0, 5.0, 20.0], 20)


def load(*paths, **options):
    return load_phases(paths, pixel_um=2, **options)


def test_tables_give_their_pixels_and_can_be_grouped_by_their_other_columns(tmp_path):
    about = {"file": [f"s{i}.fits" for i in range(60)], "hold_ms": HOLD_MS}
    wide = pa.table(about | {f"z={2 * i - 34}um": PHASES[:, i] for i in range(35)})
    pyarrow.csv.write_csv(wide, tmp_path / "wide.csv")
    pq.write_table(wide, tmp_path / "wide.parquet")
    pq.write_table(pa.table(about | {"phi": PHASES.tolist()}), tmp_path / "lists.parquet")
    np.savez(tmp_path / "vector.npz", phi=PHASES, hold_ms=HOLD_MS, z=np.arange(35))
    for path in tmp_path.iterdir():
        inputs = load(path, group_by="hold_ms")
        assert (inputs.phase == PHASES).all() and inputs.names[2].endswith("hold_ms 20")


def test_numbered_columns_are_the_pixels_among_any_number_of_others(tmp_path):
    columns = {f"phase_{i}": PHASES[:, i] for i in range(35)}
    columns |= {a + b: HOLD_MS + 20270104 for a in "abcdefg" for b in "abcdefg"}
    pyarrow.csv.write_csv(pa.table(columns), path := tmp_path / "a.csv")
    inputs = load(path, group_by="ab")
    assert (inputs.phase == PHASES).all() and inputs.names[1].endswith("ab 20270109")
    pyarrow.csv.write_csv(pa.table(columns | {f"error_{i}": HOLD_MS for i in range(35)}), path)
    with pytest.raises(InputError, match=r"phase \(60 × 35\), error \(60 × 35\).*`array`"):
        load(path)
    assert (load(path, array="phase", group_by="ab").phase == PHASES).all()


def test_each_cell_of_a_matlab_cell_array_is_a_setting(tmp_path):
    cells = np.empty((1, 4), object)
    cells[0] = PHASES[:10], PHASES[10:59], np.zeros((0, 0)), PHASES[59:]
    scipy.io.savemat(tmp_path / "v7.mat", {"phase": cells})
    with h5py.File(tmp_path / "v73.mat", "w", userblock_size=512) as file:
        parts = [file.create_dataset(f"#refs#/{i}", data=cells[0, i].T) for i in (0, 1, 3)]
        file.create_dataset("phase", data=[[part.ref] for part in parts], dtype=h5py.ref_dtype)
    with (tmp_path / "v73.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    for path in tmp_path.iterdir():
        inputs = load(path)
        assert (inputs.phase == PHASES).all() and np.bincount(inputs.setting).tolist() == [
            10,
            49,
            1,
        ]


def test_hold_times_name_the_cells_even_when_one_is_empty(tmp_path):
    cells = np.empty(3, object)
    cells[:] = PHASES[:10], np.zeros((0, 0)), PHASES[10:]
    scipy.io.savemat(tmp_path / "a.mat", {"phase": cells, "hold": [1, 4, 9]})
    assert [name[-6:] for name in load(tmp_path / "a.mat").names] == ["hold 1", "hold 9"]


@pytest.mark.parametrize("shots", [20, 35, 60])
def test_swapped_axes_are_refused_until_a_flag_settles_it(tmp_path, shots):
    np.savetxt(tmp_path / "a.txt", PHASES[:shots].T)
    with pytest.raises(InputError, match="`layout` pixels-by-shots"):
        load(tmp_path / "a.txt")
    assert (load(tmp_path / "a.txt", layout="pixels-by-shots").phase == PHASES[:shots]).all()


def test_a_third_axis_must_be_named(tmp_path):
    np.save(tmp_path / "a.npy", PHASES.reshape(3, 20, 35).transpose(1, 2, 0))
    with pytest.raises(InputError, match=r"20 × 35 × 3.*`layout`"):
        load(tmp_path / "a.npy")
    inputs = load(tmp_path / "a.npy", layout="shots-by-pixels-by-settings")
    assert (inputs.phase == PHASES).all() and len(inputs.names) == 3


def test_wrapped_phases_give_the_same_shots(tmp_path):
    np.save(tmp_path / "a.npy", PHASES % (2 * np.pi))
    wrapped = whole_shots(load(tmp_path / "a.npy").phase)[0]
    np.testing.assert_allclose(wrapped, whole_shots(PHASES)[0], atol=1e-5)


def test_a_bad_file_in_a_folder_is_listed_and_the_rest_are_read(tmp_path):
    np.save(tmp_path / "a.npy", PHASES)
    np.savetxt(tmp_path / "b.CSV", PHASES, delimiter=";")
    (tmp_path / "c.mat").touch()
    inputs = load(tmp_path)
    assert inputs.phase.shape == (120, 35) and len(inputs.names) == 2
    assert inputs.failures == [f"{tmp_path / 'c.mat'}: it is empty. Save it again."]


def test_too_many_shots_are_refused_from_the_header(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("phase", (3 * 10**7, 35), "f4", chunks=(1000, 35))
    with pytest.raises(LimitError, match="30,000,000 shots"):
        load(tmp_path / "a.h5")


def test_the_settings_are_found_in_any_letter_case_and_by_a_column_of_files(tmp_path):
    about = {"Setting": HOLD_MS, "File": ["a.h5", "b.h5"] * 30}
    table = pa.table(about | {f"phase_{i}": PHASES[:, i] for i in range(35)})
    pyarrow.csv.write_csv(table, path := tmp_path / "a.csv")
    assert np.bincount(load(path).setting).tolist() == [20] * 3
    assert np.bincount(load(path, group_by="setting").setting).tolist() == [20] * 3
    assert load(path, group_by="file").setting.tolist() == [0, 1] * 30


def test_values_from_names_and_logs_group_the_shots_and_reach_the_tables(tmp_path):
    for number, name in enumerate(("J_2/a", "J_2/b", "J_10/a")):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, PHASES[20 * number :][:20])
    inputs = load(tmp_path, recursive=True, group_by="j")
    assert inputs.names == ["J 2", "J 10"] and np.bincount(inputs.setting).tolist() == [40, 20]
    assert [values["J"] for values in inputs.values()] == [2, 10]
    assert inputs.columns()["file"][20].as_py().endswith("b.npy")
    (tmp_path / "J_10" / "a.csv").write_text("hold_ms\n" + "1\n3\n" * 10)
    assert load(tmp_path / "J_10", group_by="hold_ms").setting.tolist() == [0, 1] * 10
