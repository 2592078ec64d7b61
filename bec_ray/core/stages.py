"""A job's steps, of which a rerun does only the unfinished ones."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bec_ray.core.errors import InputError
from bec_ray.core.progress import Progress
from bec_ray.core.resuming import changed_setting, write_record

STAGES = ("generate", "train", "tune", "evaluate", "figures")


@dataclass(frozen=True)
class Step:
    """Work that fills `folder`, resumes if it is run again, and writes `last` when it has ended.

    `settings` holds everything that its output depends on, with that of the steps that it reads.
    """

    stage: str
    folder: Path
    last: str
    settings: dict[str, Any]
    run: Callable[[Progress], object]

    @property
    def record(self) -> Path:
        return self.folder.parent / "records" / f"{self.folder.name}.json"

    @property
    def done(self) -> bool:
        return (self.folder / self.last).exists()

    def start(self, progress: Progress) -> None:
        write_record(self.record, "step", stage=self.stage, settings=self.settings)
        self.run(progress)


def steps_in(out: Path, rows: Sequence[tuple[Any, ...]]) -> list[Step]:
    """Steps from rows of (stage, folder's name, last, settings, run(out, progress))."""
    return [
        Step(stage, out / name, last, of, partial(run, out)) for stage, name, last, of, run in rows
    ]


def pending_steps(steps: Sequence[Step], stages: Collection[str]) -> list[Step]:
    """The unfinished steps of these stages. Refuses a folder that other settings have filled."""
    if unknown := [stage for stage in stages if stage not in STAGES]:
        raise InputError(f"stage must be one of {', '.join(STAGES)}, got {unknown[0]!r}.")
    for step in filter(lambda step: step.folder.exists(), steps):
        if not step.record.exists():
            raise InputError(f"{step.folder} was not made by this job. Choose a new --out.")
        if change := changed_setting(step.record, "step", step.settings):
            raise InputError(
                f"{step.folder} comes from a config whose {change}. Repeat that config, remove "
                "the folder, or choose a new --out."
            )
    pending = [step for step in steps if step.stage in stages and not step.done]
    for step in steps[: steps.index(pending[-1])] if pending else ():
        if step.stage not in stages and not step.done:
            raise InputError(f"{step.folder} is not finished. Run --stage {step.stage} first.")
    return pending
