"""Work that can be resumed: a file records its settings, and a rerun must repeat them."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from bec_ray.core.errors import InputError
from bec_ray.core.formats import make_header, parse_header
from bec_ray.core.staging import staged


def start_or_resume(file: Path, kind: str, name: str, settings: Mapping[str, Any]) -> None:
    """Record `settings` in `file`, in a new folder; or check that the folder holds the same."""
    folder = file.parent
    if file.exists():
        if change := changed_setting(file, kind, settings):
            raise InputError(
                f"{folder} holds a {name} whose {change}. Repeat its settings to resume it, or "
                "use a new folder."
            )
    elif folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not a {name}. Choose a new folder.")
    else:
        write_record(file, kind, settings=settings)


def changed_setting(file: Path, kind: str, settings: Mapping[str, Any]) -> str | None:
    """The first difference from the settings that `file` records, as "seed is 0, not 1"."""
    stored = read_record(file, kind)["settings"]
    old, new = (dict(leaves(json.loads(json.dumps(each)))) for each in (stored, settings))
    changed = (key for key in new | old if old.get(key) != new.get(key))
    return next((f"{key} is {old.get(key)!r}, not {new.get(key)!r}" for key in changed), None)


def write_record(file: Path, kind: str, **details: Any) -> None:
    with staged(file, overwrite=True) as draft:
        draft.write_text(make_header(kind, **details), "utf-8")


def read_record(file: Path, kind: str | None) -> dict[str, Any]:
    return parse_header(file.read_text("utf-8"), file, kind)


def leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of nested settings, under its dotted name."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
