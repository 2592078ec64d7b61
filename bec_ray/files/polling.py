"""A process that copies each file as soon as it stops changing, before a camera can write over it.

It polls, which works on every platform and on network drives, where change notices do not. The
files and folders that changed last are looked at every time, and all others in turn. A thread
would not do, since a fit can hold the interpreter for longer than a shot lasts.
"""

import hashlib
import multiprocessing
import os
import shutil
import signal
import stat
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty
from typing import Any

from bec_ray.core.errors import BecRayError
from bec_ray.files.paths import Stamp, is_searched, is_shot_file, stamp_of

POLL_S = 0.1
_SWEEP_SHARE = 0.006  # of one core, for looking at the files that have long been still
_RECENT_FILES, _RECENT_FOLDERS = 32, 8
_COARSE_S = 2.5  # some disks keep times to 2 s, and so hide a change within that long of the last


@dataclass(frozen=True, eq=False)
class Version:
    """A file as it was at one time. An old file, which no camera will rewrite, is not copied."""

    path: Path
    stamp: Stamp
    copy: Path | None = None
    seen: float = float("-inf")
    inode: int = 0

    @property
    def readable(self) -> Path:
        return self.copy or self.path

    def discard(self) -> None:
        if self.copy:
            shutil.rmtree(self.copy.parent, ignore_errors=True)


def stored_versions(spool: Path) -> list[Version]:
    """The copies that an earlier watch left, in order."""
    found = []
    for note in sorted(spool.glob("*/.origin")):
        path = Path(os.fsdecode(note.read_bytes()))
        if path.name and (stamp := stamp_of(note.parent / path.name)):
            found.append(Version(path, stamp, note.parent / path.name))
    return found


@contextmanager
def polling(
    inputs: Sequence[Path], spool: Path, recursive: bool, without: Collection[Path]
) -> Iterator[Callable[[float], list[Version]]]:
    """Yield a function that waits up to so many seconds for versions of the files of `inputs`.

    There is one for each file that is there already, and another whenever one comes or changes.
    """
    context = multiprocessing.get_context("spawn")
    queue = context.Queue()
    poller = _Poller(inputs, spool, recursive, without)
    process = context.Process(target=poller.run, args=(queue, POLL_S), daemon=True)

    def receive(seconds: float) -> list[Version]:
        found: list[Version] = []
        with suppress(Empty):
            while True:
                found += queue.get(timeout=0 if found else seconds)
        if not found and not process.is_alive():
            raise BecRayError("The process that watches the files has died. Run it again.")
        return found

    process.start()
    try:
        while queue.empty():  # until it has seen what is there
            if not process.is_alive():
                receive(0)
            time.sleep(0.01)
        yield receive
    finally:
        process.kill()
        process.join()
        queue.close()


def tidy(spool: Path) -> None:
    """Remove the copies that were never finished, and the folder if that empties it."""
    for folder in spool.glob("*"):
        if not (folder / ".origin").exists():
            shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        spool.rmdir()


class _Poller:
    def __init__(
        self, inputs: Sequence[Path], spool: Path, recursive: bool, without: Collection[Path]
    ) -> None:
        self._found: list[Version] = []
        self._roots = list(map(str, inputs))
        self._spool, self._recursive, self._without = spool, recursive, without
        self._states: dict[str, tuple[int, ...] | None] = dict.fromkeys(self._roots)
        self._listings: dict[str, set[str]] = {}
        self._unsettled: set[str] = set()
        self._changed: dict[str, float] = {}  # the recent files, and when
        self._folders: dict[str, None] = {}  # the recent folders
        self._checksums: dict[str, int] = {}
        self._sweep: deque[str] = deque()
        self._credit = 0.0

    def run(self, queue: Any, poll_s: float) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
        queue.cancel_join_thread()
        self._look_at_all()
        queue.put(self._found)
        while (parent := multiprocessing.parent_process()) and parent.is_alive():
            self._found = []
            time.sleep(poll_s / 2 if self._unsettled else poll_s)
            self._look_at_recent()
            self._look_at_others(poll_s)
            if self._found:
                queue.put(self._found)

    def _look_at_all(self) -> None:
        for path in self._roots:
            self._look(path)
        by_age = sorted(self._unsettled, key=lambda path: (self._states[path] or (0, 0))[1])
        self._changed = dict.fromkeys(by_age[-_RECENT_FILES:], float("-inf"))
        for path in by_age:
            if (state := self._states[path]) and path not in self._changed:
                self._found.append(Version(Path(path), (state[0], state[1])))
                self._unsettled.discard(path)
        self._folders = dict.fromkeys(os.path.dirname(path) for path in self._changed)  # noqa: PTH120
        self._folders = {path: None for path in self._folders if path in self._listings}
        self._look_at_recent()

    def _look_at_recent(self) -> None:
        files = self._unsettled | self._changed.keys()
        # In the order of their writing, by which the frames of a shot are told from the next's.
        for path in sorted(files, key=lambda path: (self._states.get(path) or (0, 0))[1]):
            self._look(path)
        for path in dict.fromkeys((*self._roots, *self._folders)).keys() - files:
            self._look(path)

    def _look_at_others(self, poll_s: float) -> None:
        self._sweep = self._sweep or deque(self._states)
        self._credit = min(self._credit, 0) + _SWEEP_SHARE * poll_s
        start, deadline = time.thread_time(), time.monotonic() + poll_s / 2
        while self._sweep and time.thread_time() - start < self._credit:
            for _ in range(min(16, len(self._sweep))):
                if (path := self._sweep.popleft()) not in self._unsettled:
                    self._look(path, thorough=True)
            if time.monotonic() > deadline:  # a slow network must not keep it from recent files
                break
        self._credit -= time.thread_time() - start

    def _look(self, path: str, thorough: bool = False) -> None:
        try:
            status = os.stat(path)  # noqa: PTH116
            state: tuple[int, ...] = status.st_size, status.st_mtime_ns, status.st_ino
            state += (status.st_ctime_ns,)
            if stat.S_ISDIR(status.st_mode):
                if thorough or state != self._states.get(path):
                    self._list(path, state)
                return
            lately = time.monotonic() - self._changed.get(path, float("-inf")) < _COARSE_S
            if lately and status.st_mtime_ns % 10**7 == 0:
                state += (_checksum(Path(path)),)
        except OSError:  # it has gone, or the network has for now
            self._unsettled.discard(path)
            return
        if state != self._states.get(path):
            self._states[path] = state
            self._unsettled.add(path)
            _put_last(self._changed, path, time.monotonic(), _RECENT_FILES)
        elif path in self._unsettled:
            self._take(path, state)

    def _list(self, folder: str, state: tuple[int, ...]) -> None:
        names = set(os.listdir(folder))  # noqa: PTH208
        new, self._listings[folder] = names - self._listings.get(folder, set()), names
        if new:
            _put_last(self._folders, folder, None, _RECENT_FOLDERS)
        self._states[folder] = state
        for path in (Path(folder, name) for name in sorted(new)):
            is_folder = path.is_dir()
            if (
                is_searched(path, self._without) and self._recursive
                if is_folder
                else is_shot_file(path.name)
            ):
                self._states.setdefault(str(path), None)
                self._look(str(path))

    def _take(self, path: str, state: tuple[int, ...]) -> None:
        file, stamp = Path(path), (state[0], state[1])
        copy = self._spool / f"{time.time_ns():020}-{len(self._checksums):08}" / file.name
        version = Version(file, stamp, copy, time.monotonic(), state[2])
        try:
            copy.parent.mkdir(parents=True)
            shutil.copyfile(file, copy)
            os.utime(copy, ns=(stamp[1], stamp[1]))
            checksum = _checksum(copy)
            if stamp_of(file) != stamp:  # it was written to meanwhile
                version.discard()
                return
            (copy.parent / ".origin").write_bytes(os.fsencode(path))
        except OSError as error:
            version.discard()
            if error.filename == path and time.monotonic() - self._changed.get(path, 0) < 30:
                return  # Windows lets nobody read a file while its writer has it open
            version, checksum = Version(file, stamp, None, version.seen), -time.time_ns()
        self._unsettled.discard(path)
        if self._checksums.get(path) == checksum:
            version.discard()
        else:
            self._checksums[path] = checksum
            self._found.append(version)


def _put_last(recent: dict[str, Any], key: str, value: object, most: int) -> None:
    recent.pop(key, None)
    recent[key] = value
    while len(recent) > most:
        del recent[next(iter(recent))]


def _checksum(path: Path) -> int:
    with path.open("rb") as file:
        return int.from_bytes(hashlib.file_digest(file, "sha256").digest())
