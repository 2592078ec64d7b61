"""The shots in a lab's folders: which files make each, and a name for each that is its own."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from bec_ray.core.errors import InputError
from bec_ray.files.formats.contents import Values
from bec_ray.files.frames import IMAGE, ROLES, parse_order, settle_roles, split_roles
from bec_ray.files.paths import (
    HIDDEN,
    SUFFIXES,
    Stamp,
    is_searched,
    is_shot_file,
    stamp_of,
    stem_of,
)
from bec_ray.imaging.lab import Lab


@dataclass(frozen=True)
class Source:
    """Where one shot is: a file, or a file for each raw frame, and its place in a stack."""

    stem: str  # what its files' names have in common
    files: tuple[tuple[str, Path], ...]  # (role, path)
    index: int | None = None
    count: int = 1  # of the shots in its stack
    digits: int = 4  # of the index in its name
    problem: str | None = None  # why it cannot be read, where the names already show that
    named: Values = field(default_factory=dict)  # the scan values in its names
    logged: Values = field(default_factory=dict)  # and those in a log beside it
    taken: tuple[tuple[Path, Stamp], ...] = ()  # the watcher's copy of each file

    @property
    def name(self) -> str:
        return self.stem if self.index is None else f"{self.stem}-{self.index:0{self.digits}}"

    @property
    def path(self) -> Path:
        return self.files[0][1]

    @property
    def paths(self) -> list[Path]:
        return [path for _, path in self.files]

    @property
    def readable(self) -> list[Path]:
        return [copy for copy, _ in self.taken] or self.paths

    def stamps(self) -> list[Stamp]:
        return [stamp for _, stamp in self.taken] or [stamp_of(p) or (0, 0) for p in self.paths]

    def as_named(self, message: str) -> str:
        """A message about the copies, as one about the files."""
        for copy, path in zip(self.readable, self.paths, strict=True):
            message = message.replace(str(copy), str(path))
        return message


def search(
    inputs: Sequence[Path],
    *,
    recursive: bool = False,
    without: Collection[Path] = (),
    may_be_empty: bool = False,
) -> tuple[list[Path], list[Path]]:
    """The files named and those in the folders named, and whatever else those folders hold.

    Each file comes once, with shot 9 before shot 10. Hidden files are left out of both lists.
    """
    found: dict[Path, Path] = {}
    passed: dict[Path, None] = {}

    def within(folder: Path) -> Iterator[Path]:
        for path in sorted(folder.iterdir(), key=natural_order):
            is_folder = path.is_dir()
            if is_folder and recursive and is_searched(path, without):
                yield from within(path)
            elif not is_folder and is_shot_file(path.name):
                yield path
            elif not path.name.startswith(HIDDEN) and path.resolve() not in without:
                passed[path] = None

    for path in inputs:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        files = list(within(path)) if path.is_dir() else [path]
        if not files and not may_be_empty:
            advice = "" if recursive else " --recursive also searches the folders within it."
            raise InputError(
                f"{path} holds no files of a known kind ({' '.join(SUFFIXES)}).{advice}"
            )
        for file in files:
            found.setdefault(file.resolve(), file)
    given = set(inputs)
    return list(found.values()), [path for path in passed if path not in given]


def natural_order(path: Path) -> list[Any]:
    parts = re.split(r"(\d+)", path.name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def group_frames(files: Sequence[Path], lab: Lab) -> list[Source]:
    """A source for each file, or for each set of raw frames, by their names or with `triples`."""
    groups: dict[tuple[Path, str], list[tuple[str | None, Path]]] = defaultdict(list)
    beside: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        beside[file.parent].append(file)
    if lab.triples:
        order = parse_order(lab.frames) if lab.frames else ROLES
        # A frame that one folder lacks must not shift those of the next.
        runs = (
            [files] if max(map(len, beside.values()), default=0) < len(order) else beside.values()
        )
        return [source for run in runs for source in _consecutive(run, order)]
    splits = {
        file: split
        for paths in beside.values()
        for file, split in zip(paths, split_roles(list(map(stem_of, paths))), strict=True)
    }
    for file in files:
        rest, role = splits[file]
        groups[(file.parent, rest) if role else (file, "")].append((role, file))
    # Where files are raw frames, one on its own is an unfinished shot, and not a density.
    settled = {key: settle_roles([role for role, _ in group]) for key, group in groups.items()}
    most: dict[Path, int] = defaultdict(int)  # by folder, whatever others are read with it
    for (folder, _), roles in settled.items():
        most[folder] = max(most[folder], len(roles or ()))
    sources = []
    for (folder, rest), group in groups.items():
        paths, roles = [path for _, path in group], settled[folder, rest]
        name = rest or folder.absolute().name
        if roles and len(roles) == most[folder]:
            by_role = sorted(zip(roles, paths, strict=True), key=lambda pair: ROLES.index(pair[0]))
            sources.append(Source(name, tuple(by_role)))
        elif group[0][0] and (most[folder] or len({role for role, _ in group}) > 1):
            problem = (
                f"{', '.join(map(str, paths))}: these are not one each of the atoms, probe and "
                "dark frames. Add what is missing, or give the order with --triples and --frames."
            )
            sources.append(Source(name, tuple((IMAGE, path) for path in paths), problem=problem))
        else:
            sources += [Source(stem_of(path), ((IMAGE, path),)) for path in paths]
    return sources


def _consecutive(files: Sequence[Path], order: Sequence[str]) -> list[Source]:
    sources = []
    for start in range(0, len(files), len(order)):
        paths = files[start : start + len(order)]
        frames = tuple(pair for pair in zip(order, paths, strict=False) if pair[0] != "skip")
        source = Source(stem_of(paths[0]), frames or ((IMAGE, paths[0]),))
        if len(paths) < len(order):
            problem = f"{paths[0]}: {len(paths)} files are left over for {len(order)} frames."
            source = replace(source, problem=problem)
        sources.append(source)
    return sources


def unique_names(sources: Sequence[Source], taken: Collection[str] = ()) -> list[str]:
    """Lengthen the names that are shared or `taken`, by what tells their files apart."""

    def with_kind(source: Source) -> str:
        return f"{source.name}-{source.path.suffix[1:]}"

    def with_folder(source: Source) -> str:
        return f"{source.path.absolute().parent.name}-{source.name}"

    def with_digest(source: Source) -> str:
        digest = hashlib.sha256(os.fsencode(source.path.absolute())).hexdigest()
        return f"{source.name}-{digest[:8]}"

    names = [source.name for source in sources]
    renamers: tuple[Callable[[Source], str], ...] = (with_kind, with_folder, with_digest)
    for rename in renamers:
        uses = Counter(name.casefold() for name in (*names, *taken))  # some disks ignore case
        names = [
            rename(source) if uses[name.casefold()] > 1 else name
            for source, name in zip(sources, names, strict=True)
        ]
    used = {name.casefold() for name in taken}
    for place, name in enumerate(names):
        options = (f"{name}-{number}" if number > 1 else name for number in count(1))
        names[place] = next(option for option in options if option.casefold() not in used)
        used.add(names[place].casefold())
    return names
