"""Constants that were fitted to simulations, each set in a file beside its method's weights."""

from dataclasses import asdict, dataclass, fields
from functools import cache
from pathlib import Path
from typing import ClassVar, Self

from bec_ray.core.formats import make_header, parse_header
from bec_ray.core.staging import staged_file
from bec_ray.training.weights import own_or


@dataclass(frozen=True)
class Calibration:
    """A script in benchmarks/ writes the file, with the range of the scenes that it measured."""

    kind: ClassVar[str]
    path: ClassVar[Path]

    @classmethod
    @cache
    def shipped(cls) -> Self:
        return cls.load(cls.path)

    @classmethod
    def of(cls, model: str | None) -> Self:
        """That of an adapted model's folder, if it has one."""
        return cls.load(own_or(cls.path, model)) if model else cls.shipped()

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = parse_header(path.read_text("utf-8"), path, cls.kind)
        return cls(**{field.name: stored[field.name] for field in fields(cls)})

    def save(self, path: Path | None = None) -> None:
        with staged_file(path or self.path, overwrite=True) as file:
            file.write(f"{make_header(self.kind, **asdict(self))}\n".encode())
