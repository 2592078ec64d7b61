"""Writes that appear whole or not at all."""

import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from bec_ray.core.errors import InputError, StorageError

NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
STAGE_PREFIX = ".staged-"
Target = str | Path | BinaryIO


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Raise `InputError` if writing to `path` would replace something unasked."""
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or pass --overwrite.")


def refuse_outputs(inputs: Sequence[Path], outputs: Sequence[Path], overwrite: bool) -> None:
    """Refuse, before any work, outputs that would replace something unasked, or an input."""
    taken = set(map(Path.resolve, inputs))
    for path in outputs:
        if path.resolve() in taken:
            raise InputError(f"{path} is an input, and would be replaced. Change --out.")
        refuse_existing(path, overwrite)


def check_output_folder(inputs: Sequence[Path], out: Path) -> None:
    """Refuse a folder for results that is a file, or is itself searched for inputs."""
    if out.is_file():
        raise InputError(f"{out} is a file. Give --out a folder.")
    if out.resolve() in map(Path.resolve, inputs):
        raise InputError(f"{out} holds the shots, and results would pass for more. Change --out.")


@contextmanager
def staged(path: str | Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield an unused path of the same name, and rename it to `path` if the block succeeds.

    The block makes a file or a folder there. If it fails, whatever was at `path` is untouched.
    """
    path = Path(path)
    refuse_existing(path, overwrite)
    with needing_space(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with _stage_in(path.parent) as stage:
            yield stage / path.name
            refuse_existing(path, overwrite)
            _publish(stage / path.name, path)


@contextmanager
def staged_together(folder: Path) -> Iterator[Path]:
    """Yield a folder of drafts, which replace their namesakes in `folder` once all are written.

    So a full disk leaves no half of an output for the next run to refuse. A file that another
    program holds open is reported after the rest are in place.
    """
    with needing_space(folder), _made(folder), _stage_in(folder) as stage:
        try:
            yield stage
        except StorageError as error:
            raise StorageError(str(error).replace(str(stage), str(folder))) from None
        held = []
        for draft in sorted(stage.iterdir()):
            try:
                _publish(draft, folder / draft.name)
            except PermissionError:
                held.append(str(folder / draft.name))
    if held:
        raise StorageError(
            f"{' and '.join(held)} could not be replaced, as when a spreadsheet has it open. Close "
            "it. A watch then writes it; otherwise, run the command again."
        )


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """Make a folder for the block. A new one to which nothing was written is removed again."""
    is_new = not folder.exists()
    with needing_space(folder):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def _stage_in(folder: Path) -> Iterator[Path]:
    stage = Path(tempfile.mkdtemp(prefix=STAGE_PREFIX, dir=folder)).absolute()
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _publish(draft: Path, path: Path) -> None:
    replaced = draft.with_name(f"{draft.name}.replaced")
    try:
        if draft.is_dir() and path.is_dir():  # a rename cannot replace a folder with files
            path.rename(replaced)
        draft.replace(path)
    finally:
        if replaced.exists() and not path.exists():  # interrupted between the two renames
            replaced.rename(path)


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Make a folder, and refuse it to other runs. The system frees the lock of a run that dies."""
    import filelock

    file = folder / ".lock"
    died, lock = file.exists(), filelock.FileLock(file)
    with _made(folder):
        try:
            with needing_space(folder):
                lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another run is writing to {folder}. Wait for it, or choose another --out."
            ) from None
        try:
            if died:
                remove_drafts(folder)
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release
                file.unlink()
            lock.release()


@contextmanager
def staged_file(target: Target, *, overwrite: bool = False) -> Iterator[BinaryIO]:
    """A `staged` file, open for writing. A target that is already open is yielded as it is."""
    if not isinstance(target, str | os.PathLike):
        yield target
        return
    # Its name does not matter, so it needs no folder of its own, which is slow to make.
    path = Path(target)
    draft = path.with_name(f"{STAGE_PREFIX}{secrets.token_hex(8)}")
    refuse_existing(path, overwrite)
    with needing_space(path):
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                yield file
            refuse_existing(path, overwrite)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Those of writers that were killed."""
    for draft in folder.glob(f"{STAGE_PREFIX}*"):
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink(missing_ok=True)


@contextmanager
def needing_space(path: Path) -> Iterator[None]:
    """Turn a full disk or quota, which libraries report in their own words, into one line."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_SPACE:
            raise
        raise StorageError(
            f"{path} could not be written: {os.strerror(error.errno)}. Earlier output is intact. "
            "Free some space, and run it again."
        ) from None
