"""What the config of every job has: tables that are other commands' configs, and resources."""

import typing
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from bec_ray.core.config import Config, check_keys, read_toml
from bec_ray.core.errors import InputError, check_integer
from bec_ray.core.stages import Step
from bec_ray.distributed.fan_out import count_actors
from bec_ray.distributed.sweeps import Placement
from bec_ray.distributed.train import scaling_config


@dataclass(frozen=True)
class Resources(Config):
    """None of these changes a result, so they may differ from one run of a job to the next.

    Attributes:
        actors: the tasks or trials at a time; by default, as many as fit.
        workers, trial_workers: Ray Train's workers in the stage "train", and inside each trial.
        gpu: whether each of those workers takes a GPU.
    """

    actors: int | None = None
    workers: int = 1
    trial_workers: int = 1
    gpu: bool = False
    wandb: str | None = None

    def __post_init__(self) -> None:
        check_integer("workers", self.workers, at_least=1)
        self.placement()

    def placement(self) -> Placement:
        gpu = self.gpu and self.trial_workers > 0
        return Placement(self.actors, self.trial_workers, gpu, wandb=self.wandb)

    def training(self) -> dict[str, Any]:
        """The keywords of `train_on_ray`."""
        return {"workers": self.workers, "gpu": self.gpu, "wandb": self.wandb}

    def check(self, stages: Collection[str]) -> None:
        """Refuse now what a later stage could never be given. Needs a `ray_session`."""
        count_actors(self.actors)
        if "train" in stages:
            scaling_config(self.workers, None, self.gpu)
        if "tune" in stages:
            self.placement().at_once()


@dataclass(frozen=True, kw_only=True)
class Job(Config, ABC):
    """In a job's file, a table may be replaced by the name of a file that holds it."""

    resources: Resources = field(default_factory=Resources)

    @abstractmethod
    def steps(self, out: Path) -> list[Step]: ...

    def settings(self, *tables: str) -> dict[str, Any]:
        return {name: self.to_dict()[name] for name in tables}

    @classmethod
    def read(cls, path: Path, **resources: Any) -> Self:
        """The job in a TOML file, under those of `resources` that are not None."""
        values = read_toml(path)
        try:
            check_keys(cls, values)
            for name, hint in typing.get_type_hints(cls).items():
                kind = next(iter(typing.get_args(hint)), hint)  # without its `| None`
                if name in values or name == "resources":
                    table = values.get(name, {})
                    table = read_toml(path.parent / table) if isinstance(table, str) else table
                    values[name] = _table(name, kind, table, resources)
            return cls.from_dict(values)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


def _table(name: str, kind: type[Config], table: Any, resources: dict[str, Any]) -> Config:
    """Each config builds itself, since some fill in a preset."""
    if not isinstance(table, Mapping):
        raise InputError(f"{name} must be a table or the name of a file, got {table!r}.")
    given = {k: v for k, v in resources.items() if v is not None} if kind is Resources else {}
    try:
        return kind.from_dict({**table, **given})
    except InputError as error:
        raise InputError(f"[{name}] {error}") from None
