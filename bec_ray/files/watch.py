"""The one watcher: from the versions of files that a camera writes, to whole shots."""

import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bec_ray.core.errors import BadShotError, InputError
from bec_ray.files.folders import Source, group_frames, natural_order, search
from bec_ray.files.frames import split_role
from bec_ray.files.paths import Stamp, stamp_of, stem_of
from bec_ray.files.polling import POLL_S, Version, polling, stored_versions, tidy
from bec_ray.files.readers import count_frames
from bec_ray.files.sources import Layout, not_shots, passed_over, unstack, without_previews
from bec_ray.imaging.lab import Lab

QUIET_S = 1.0  # a whole shot waits so long for more rows or frames, unless the next one comes
PATIENCE_S = 30.0  # and one that is still not whole after so long is reported


class Watcher:
    """Watches `inputs`. Copies wait in `out`/.taken until they are done, and so outlive a kill."""

    def __init__(self, inputs: Sequence[Path], lab: Lab, out: Path) -> None:
        self.inputs, self._lab = [path.absolute() for path in inputs], lab
        self._spool, self._without = out / ".taken", not_shots(lab, out)
        self.layout = Layout(self.inputs)
        self._waiting: dict[Path, list[Version]] = defaultdict(list)
        self._frames: dict[Version, int] = {}  # how many each holds; 0 if it cannot be read
        self._by_inode: dict[tuple[int, Stamp], Version] = {}  # of those that wait
        self._done: dict[Path, Stamp] = {}
        self._files: set[Path] = set()
        self._groups: dict[Path, Source] | None = None
        self._logs_changed = False

    @property
    def unfinished(self) -> int:
        """How many copies are still waiting."""
        return len(stored_versions(self._spool))

    def logs_changed(self) -> bool:
        changed, self._logs_changed = self._logs_changed, False
        return changed

    def arrivals(self, note: Callable[[str], None]) -> Generator[list[Source]]:
        """Yield the shots that have become whole, for ever, and [] while there are none.

        Once `note` has been told that the watch is on, no shot is missed.
        """
        for line in passed_over(self._search()[1]):
            note(line)
        self._resume()
        try:
            with polling(self.inputs, self._spool, self._lab.recursive, self._without) as receive:
                note(f"Watching {', '.join(map(str, self.inputs))}. Ctrl-C stops.")
                while True:
                    for version in receive(POLL_S if self._waiting else 0.5):
                        self._receive(version)
                    yield from self._rounds(PATIENCE_S)
                    yield []
        finally:
            tidy(self._spool)

    def leftovers(self) -> Iterator[list[Source]]:
        """Yield the shots that an earlier watch took and did not finish."""
        self._resume()
        if self._waiting:
            self._files.update(f for f in self._search()[0] if not self.layout.is_log(f))
            yield from self._rounds(0)
        tidy(self._spool)

    def _search(self) -> tuple[list[Path], list[Path]]:
        recursive = self._lab.recursive
        return search(self.inputs, recursive=recursive, without=self._without, may_be_empty=True)

    def _resume(self) -> None:
        for version in stored_versions(self._spool):
            if any(map(version.path.is_relative_to, self.inputs)):
                self._receive(version)

    def _receive(self, new: Version) -> None:
        if self.layout.refresh(new.path) if new.copy else self.layout.is_log(new.path):
            self._logs_changed = True
            self._forget(new.path)
            new.discard()
            return
        versions = self._waiting[new.path]
        if versions and versions[-1].stamp == new.stamp and not new.copy:
            return
        if versions and (self._begins(versions[-1], new) or not self._count(versions[-1])):
            self._discard(versions.pop())  # it was half written
        versions.append(new)
        if new.path not in self._files:
            self._files.add(new.path)
            self._groups = None
        if new.copy:
            self._drop_renamed(new)

    def _drop_renamed(self, new: Version) -> None:
        """A camera may write under a passing name first."""
        old = self._by_inode.pop((new.inode, new.stamp), new)
        self._by_inode[new.inode, new.stamp] = new
        if old.path != new.path and stamp_of(old.path) != old.stamp:
            self._waiting[old.path].remove(old)
            self._discard(old)
            if not self._waiting[old.path]:
                self._forget(old.path)

    def _forget(self, path: Path) -> None:
        for version in self._waiting.pop(path, ()):
            self._discard(version)
        if path in self._files:
            self._files.remove(path)
            self._groups = None

    def _discard(self, version: Version) -> None:
        self._frames.pop(version, None)
        if self._by_inode.get((version.inode, version.stamp)) is version:
            del self._by_inode[version.inode, version.stamp]
        version.discard()

    @staticmethod
    def _begins(old: Version, new: Version) -> bool:
        if not (old.copy and new.copy):
            return not old.copy  # whose content has gone
        with old.copy.open("rb") as first, new.copy.open("rb") as second:
            blocks = iter(lambda: first.read(2**20), b"")
            return all(block == second.read(len(block)) for block in blocks)

    def _count(self, version: Version) -> int:
        if version not in self._frames:
            try:
                self._frames[version] = count_frames(version.readable, self._lab)
            except InputError as error:
                self._frames[version] = 3 * isinstance(error, BadShotError)
        return self._frames[version]

    def _rounds(self, patience_s: float) -> Iterator[list[Source]]:
        """Yield the shots that are due, with a file's versions in rounds of their own."""
        while self._waiting:
            groups = self._grouped()
            for path in self._waiting.keys() - groups.keys():  # a preview, or a skipped frame
                for version in self._waiting.pop(path):
                    self._discard(version)
            waiting = {id(group): group for path, group in groups.items() if path in self._waiting}
            due = [(group, self._next_shot(group, patience_s)) for group in waiting.values()]
            sources = [self._source(group, shot) for group, shot in due if shot]
            if not sources:
                return
            shots = [shot for source in sources for shot in unstack(source, self._lab)]
            yield list(map(self.layout.describe, shots))
            for version in (version for _, shot in due for version in shot):
                self._done[version.path] = version.stamp
                self._waiting[version.path].remove(version)
                self._discard(version)
                if not self._waiting[version.path]:
                    del self._waiting[version.path]

    def _grouped(self) -> dict[Path, Source]:
        if self._groups is None:
            files = sorted(self._files, key=lambda file: (file.parent, natural_order(file)))
            groups = group_frames(without_previews(files)[0], self._lab)
            self._groups = {path: group for group in groups for path in group.paths}
        return self._groups

    def _next_shot(self, group: Source, patience_s: float) -> list[Version]:
        """The versions that make the group's next shot, or [] if more may be on their way."""
        versions = [version for path in group.paths for version in self._waiting.get(path, ())]
        shot: dict[Path, Version] = {}
        for version in sorted(versions, key=lambda version: (version.stamp[1], version.seen)):
            if version.path in shot:
                return _before(version, shot, group)
            shot[version.path] = version
        taken = list(shot.values())
        age = time.monotonic() - max(version.seen for version in taken)
        if age > patience_s or (age > QUIET_S and self._is_whole(group, taken)):
            return taken
        return []

    def _is_whole(self, group: Source, versions: list[Version]) -> bool:
        if group.problem or not all(map(self._count, versions)):
            return False
        fresh = {version.path for version in versions}
        if len(fresh) < len(group.files):  # a camera that reuses its names rewrites them in turn
            return False
        # A file that is named as a raw frame may have fellows yet to come.
        few = len(group.files) == 2 or self._count(versions[0]) == len(group.files) == 1
        return self._lab.triples or not (few and any(split_role(stem_of(p))[1] for p in fresh))

    def _source(self, group: Source, shot: list[Version]) -> Source:
        """The group's shot from `shot`, and for a frame that was not written again, its file."""
        fresh = {version.path: version for version in shot}
        problem = group.problem
        for path in (path for path in group.paths if path not in fresh):
            if path in self._waiting or stamp_of(path) != self._done.get(path, stamp_of(path)):
                problem = problem or f"{group.path}: this shot lacks its {path.name}."
        versions = [
            fresh.get(path) or Version(path, stamp_of(path) or (0, 0)) for path in group.paths
        ]
        taken = tuple((version.readable, version.stamp) for version in versions)
        return replace(group, taken=taken, problem=problem)


def _before(following: Version, shot: dict[Path, Version], group: Source) -> list[Version]:
    """The frames of `shot`, less an atoms frame that lies nearer to the probe that follows it.

    The watch then began within a shot, or one lost a frame, and all later ones would be mispaired.
    """
    by_role = {role: shot[path] for role, path in group.files if path in shot}
    atoms, probe = by_role.get("atoms"), by_role.get("probe")
    if atoms and probe and following.path == probe.path:
        written = atoms.stamp[1]
        if written - probe.stamp[1] > 2 * (following.stamp[1] - written) + 10**8:
            return [version for version in shot.values() if version.stamp[1] < written]
    return list(shot.values())
