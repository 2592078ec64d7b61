"""Somewhere for numba to keep compiled kernels, without which it refuses to import them."""

import atexit
import os
from pathlib import Path


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111


def provide_kernel_cache(package: Path) -> None:
    """numba uses the package's folder, or else the user's cache. A container may allow neither.

    Then this process and its children get a temporary folder. One that outlived them would have
    a name that others could guess, and numba's cache is made of pickles.
    """
    if os.environ.get("NUMBA_CACHE_DIR") or _writable(package) or _writable(user_cache()):
        return
    import tempfile

    folder = tempfile.TemporaryDirectory(prefix="bec-ray-", ignore_cleanup_errors=True)
    atexit.register(folder.cleanup)
    os.environ["NUMBA_CACHE_DIR"] = folder.name


def _writable(folder: Path) -> bool:
    """Whether the folder can be written to, or made."""
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    return os.access(nearest, os.W_OK)
