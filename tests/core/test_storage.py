import csv
import errno
import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from bec_ray.core import datasets
from bec_ray.core.errors import BecRayError, InputError, StorageError
from bec_ray.core.staging import staged
from bec_ray.core.tables import write_csv

TABLE = pa.table({"row": [1, 0], "v": datasets.to_list_column(np.array([[3.0, 4], [1, 2]]))})


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="full"), staged(tmp_path / "a", overwrite=True) as draft:
        draft.write_text("half")
        raise OSError("disk full")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("a", "old")]


def test_a_dataset_reads_back_in_row_order_and_is_replaced_only_on_request(tmp_path):
    path = tmp_path / "data"
    datasets.write_dataset(path, "toy", {"seed": np.int64(3)}, TABLE)
    with pytest.raises(InputError, match="already exists"):
        datasets.write_dataset(path, "toy", {}, TABLE)
    assert datasets.read_manifest(path)["config"] == {"seed": 3}
    datasets.write_dataset(path, "toy", {}, TABLE, overwrite=True)
    values = datasets.from_list_column(datasets.read_dataset(path, "toy")["v"])
    assert values.tolist() == [[1, 2], [3, 4]]


def test_neither_a_folders_name_nor_a_copy_from_a_mac_changes_a_dataset(tmp_path):
    path = tmp_path / "v=23" / "data"
    datasets.write_dataset(path, "toy", {}, TABLE)
    (path / "._part-000000.parquet").write_bytes(b"\0\5\x16\7")
    assert datasets.read_dataset(path).to_pylist() == TABLE.to_pylist()[::-1]


def test_overwrite_never_replaces_a_folder_of_other_files(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(InputError, match="is not a dataset"):
        datasets.write_dataset(tmp_path, "toy", {}, TABLE, overwrite=True)
    assert (tmp_path / "thesis.tex").read_text() == "mine"


def test_a_dataset_with_rows_missing_is_never_published(tmp_path):
    with (
        pytest.raises(BecRayError, match="0 rows"),
        datasets.new_dataset(tmp_path / "d", "x", {}, 2),
    ):
        pass
    assert not list(tmp_path.iterdir())


def test_a_wrong_kind_a_newer_format_and_lost_files_are_refused(tmp_path):
    path = tmp_path / "data"
    datasets.write_dataset(path, "toy", {}, TABLE)
    with pytest.raises(InputError, match="holds 'toy' data, but 'pgpe'"):
        datasets.read_dataset(path, "pgpe")
    datasets.dataset_files(path)[0].unlink()
    with pytest.raises(InputError, match="0 of its 2 rows"):
        datasets.read_dataset(path)
    (path / datasets.MANIFEST).write_text(json.dumps({"kind": "toy", "format_version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        datasets.read_dataset(path)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_csv(pa.table({"name": ["=1+1", 'é, "b"'], "x": [-1, 2]}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file)) == [["name", "x"], ["'=1+1", "-1"], ['é, "b"', "2"]]


def test_a_folder_is_put_back_if_its_replacement_cannot_take_its_place(tmp_path, monkeypatch):
    datasets.write_dataset(tmp_path / "d", "toy", {}, TABLE)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "replace", full)
    with (
        pytest.raises(StorageError, match="Earlier output is intact"),
        staged(tmp_path / "d", overwrite=True) as draft,
    ):
        draft.mkdir()
    assert datasets.read_dataset(tmp_path / "d").num_rows == 2


def test_unfinished_parts_are_offered_only_to_the_same_settings(tmp_path):
    with suppress(KeyboardInterrupt), datasets.new_dataset(tmp_path / "d", "x", {}, 4) as folder:
        datasets.write_part(folder, 0, TABLE)
        raise KeyboardInterrupt
    for config, offered in (({"seed": 1}, False), ({}, True)):
        with suppress(KeyError), datasets.new_dataset(tmp_path / "d", "x", config, 4) as folder:
            assert datasets.has_part(folder, 0) == offered
            raise KeyError
    assert list(tmp_path.iterdir()) == [folder]
