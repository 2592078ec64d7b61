"""A sweep's folder, and what its trials found.

sweep.json            what all trials share; a rerun must match it
trials/<name>.json    each trial that has ended, which a rerun skips
<name>/               its training run, if it has one
model.safetensors     the chosen trial's weights
report.html, wandb/
"""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from bec_ray.core.errors import InputError
from bec_ray.core.resuming import read_record, write_record
from bec_ray.core.staging import staged
from bec_ray.training.weights import MODEL_FILE

SWEEP_FILE, REPORT_FILE = "sweep.json", "report.html"
Values = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    name: str
    params: Values
    status: Literal["finished", "stopped early", "diverged"] = "finished"
    result: Values = field(default_factory=dict)
    history: list[Values] = field(default_factory=list)  # the losses at each checkpoint

    def save(self, folder: Path) -> None:
        write_record(_record(folder, self.name), "trial", **asdict(self))


@dataclass(frozen=True)
class Sweep:
    """`metrics` names the results to show. `conclusion` says which trials were `chosen`."""

    title: str
    folder: Path
    trials: list[Trial]
    metrics: tuple[str, ...]
    chosen: list[Trial]
    conclusion: str

    @property
    def settings(self) -> Values:
        return read_record(self.folder / SWEEP_FILE, None)["settings"]

    def keep_weights(self) -> None:
        """Make the folder load as the chosen trial's model, or as none if there is no choice."""
        if not self.chosen:
            (self.folder / MODEL_FILE).unlink(missing_ok=True)
            return
        with staged(self.folder / MODEL_FILE, overwrite=True) as draft:
            shutil.copy(self.folder / self.chosen[0].name / MODEL_FILE, draft)


def ended_trials(folder: Path, points: Mapping[str, Values]) -> dict[str, Trial]:
    """Those of the trials, given as parameters by name, that an earlier run brought to an end."""
    ended = {}
    for name in filter(lambda name: _record(folder, name).exists(), points):
        stored = read_record(_record(folder, name), "trial")
        ended[name] = Trial(**{each.name: stored[each.name] for each in fields(Trial)})
        if ended[name].params != points[name]:
            raise InputError(
                f"In {folder}, {name} has {ended[name].params}, not {points[name]}. Repeat the "
                "sweep's settings to resume it, or use a new folder."
            )
    return ended


def forget_trials(folder: Path, names: Iterable[str]) -> None:
    """Remove the trials' records and their report, and nothing that a user put beside them."""
    for file in (*(_record(folder, name) for name in names), folder / REPORT_FILE):
        file.unlink(missing_ok=True)


def _record(folder: Path, name: str) -> Path:
    return folder / "trials" / f"{name}.json"
