"""The shots in a lab's folders: which files make each, and a name for each that is its own."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bec_ray.core.errors import InputError
from bec_ray.files.frames import IMAGE, ROLES, parse_order, settle_roles, split_roles
from bec_ray.imaging.lab import Lab


@dataclass(frozen=True)
class Source:
    """Where one shot is: a file, or a file for each raw frame, and its place in a stack."""

    name: str
    files: tuple[tuple[str, Path], ...]  # (role, path)
    index: int | None = None
    problem: str | None = None  # why it cannot be read, where the names already show that

    @property
    def path(self) -> Path:
        return self.files[0][1]

    @property
    def paths(self) -> list[Path]:
        return [path for _, path in self.files]


def files_in(
    inputs: Sequence[Path], suffixes: Collection[str], *, may_be_empty: bool = False
) -> list[Path]:
    """The files named, and those in the folders named, once each, with shot 9 before shot 10."""
    found: dict[Path, Path] = {}
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        files = [path]
        if path.is_dir():
            files = [
                file
                for file in sorted(path.iterdir(), key=natural_order)
                if file.suffix.lower() in suffixes and not file.name.startswith((".", "~$"))
            ]
        if not files and not may_be_empty:
            raise InputError(
                f"{path} holds no files of a known kind ({' '.join(suffixes)}). Name the folders "
                "that do: those within it are not searched."
            )
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def natural_order(path: Path) -> list[Any]:
    parts = re.split(r"(\d+)", path.name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def group_frames(files: Sequence[Path], lab: Lab) -> list[Source]:
    """A source for each file, or for each set of raw frames, by their names or with `triples`."""
    if lab.triples:
        return _consecutive(files, parse_order(lab.frames) if lab.frames else ROLES)
    groups: dict[tuple[Path, str], list[tuple[str | None, Path]]] = defaultdict(list)
    beside: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        beside[file.parent].append(file)
    splits = {
        file: split
        for paths in beside.values()
        for file, split in zip(paths, split_roles([path.stem for path in paths]), strict=True)
    }
    for file in files:
        rest, role = splits[file]
        groups[(file.parent, rest) if role else (file, "")].append((role, file))
    # Where files are raw frames, one on its own is an unfinished shot, and not a density.
    settled = {key: settle_roles([role for role, _ in group]) for key, group in groups.items()}
    most = max((len(roles) for roles in settled.values() if roles), default=0)
    sources = []
    for (folder, rest), group in groups.items():
        paths, roles = [path for _, path in group], settled[folder, rest]
        name = rest or folder.absolute().name
        if roles and len(roles) == most:
            by_role = sorted(zip(roles, paths, strict=True), key=lambda pair: ROLES.index(pair[0]))
            sources.append(Source(name, tuple(by_role)))
        elif group[0][0] and (most or len({role for role, _ in group}) > 1):
            problem = (
                f"{', '.join(map(str, paths))}: these are not one each of the atoms, probe and "
                "dark frames. Add what is missing, or give the order with --triples and --frames."
            )
            sources.append(Source(name, tuple((IMAGE, path) for path in paths), problem=problem))
        else:
            sources += [Source(path.stem, ((IMAGE, path),)) for path in paths]
    return sources


def _consecutive(files: Sequence[Path], order: Sequence[str]) -> list[Source]:
    sources = []
    for start in range(0, len(files), len(order)):
        paths = files[start : start + len(order)]
        frames = tuple(pair for pair in zip(order, paths, strict=False) if pair[0] != "skip")
        source = Source(paths[0].stem, frames or ((IMAGE, paths[0]),))
        if len(paths) < len(order):
            problem = f"{paths[0]}: {len(paths)} files are left over for {len(order)} frames."
            source = replace(source, problem=problem)
        sources.append(source)
    return sources


def unique_names(sources: Sequence[Source], taken: Collection[str] = ()) -> list[Source]:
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
    return [replace(source, name=name) for source, name in zip(sources, names, strict=True)]
