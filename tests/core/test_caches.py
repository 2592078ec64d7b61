import os
from pathlib import Path
from unittest import mock

import pytest

from bec_ray.core.caches import provide_kernel_cache


@pytest.mark.parametrize("writable", ["package", "home", "neither"])
def test_kernels_get_a_temporary_cache_only_as_a_last_resort(tmp_path, writable):
    for name in ("package", "home"):
        (tmp_path / name).mkdir()

    def access(path, mode):  # root may write anywhere, whatever a folder's mode
        return path.exists() and (mode == os.F_OK or path.name == writable)

    settings = {"XDG_CACHE_HOME": str(tmp_path / "home" / ".cache"), "NUMBA_CACHE_DIR": ""}
    with mock.patch.dict(os.environ, settings), mock.patch("os.access", access):
        provide_kernel_cache(tmp_path / "package")
        chosen = os.environ["NUMBA_CACHE_DIR"]
    assert bool(chosen and Path(chosen).is_dir()) == (writable == "neither")
