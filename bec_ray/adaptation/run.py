"""An adaptation's folder, from the lab's file to a model that is handed over only if it is better.

adapt.json    the settings; a rerun must match them
run/          the training run
candidate/    the trained model, with its calibration
model.json    the experiment and the scores, written after a better candidate is copied beside it
"""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit

from bec_ray.adaptation.calibrate import calibrate
from bec_ray.adaptation.config import AdaptConfig
from bec_ray.adaptation.measure import RealShots
from bec_ray.adaptation.tasks import SCORING, VALIDATION, LabCores, LabFlight, LabTask
from bec_ray.core.errors import InputError
from bec_ray.core.experiment import RAW
from bec_ray.core.progress import Progress
from bec_ray.core.resuming import start_or_resume, write_record
from bec_ray.core.staging import STAGE_PREFIX, staged
from bec_ray.evaluation.tally import Tally, reconstructed, stated
from bec_ray.files.pool import Work, in_processes
from bec_ray.imaging.lab import FILES
from bec_ray.phase import adapted
from bec_ray.scenes.lab_shot import LabShot
from bec_ray.training.config import TrainingConfig

type Mapper = Callable[[Work, Sequence[Any]], Iterable[Any]]
_SURE = 0.95


@dataclass(frozen=True, eq=False)
class Adaptation:
    config: AdaptConfig
    folder: Path
    real: RealShots | None = None

    @classmethod
    def open(cls, config: AdaptConfig, folder: str | Path, shots: str | Path | None = None) -> Self:
        """Take `folder`, or check that it holds the same adaptation. `shots` is a folder."""
        if config.tof_ms is None:
            raise InputError("A model needs tof_ms, the time of flight: 0 in the trap.")
        real = None if shots is None else RealShots.read(Path(shots), config)
        job = cls(config, Path(folder).absolute(), real)
        settings = job.task.describe() | {"training": job.task.training.to_dict()}
        start_or_resume(job.folder / adapted.SETTINGS, "adaptation", "model", settings)
        return job

    @cached_property
    def task(self) -> LabTask:
        config = self.config
        lab = self.real.imitated(config) if self.real else config.simulated()
        kind = LabFlight if config.tof_ms else LabCores
        steps = config.steps or -(-kind.shots // config.batch_size)
        training = TrainingConfig(
            steps=steps, batch_size=config.batch_size, optimiser="muon", schedule="trapezoid",
            learning_rate=config.learning_rate, clip_norm=60, checkpoint_every=-(-steps // 20),
            seed=config.seed,
        )  # fmt: skip
        about = {name: getattr(config, name) for name in config.options(without=(FILES, RAW))}
        about |= {
            "optics": config.experiment.optics.to_dict(),
            "shots": self.real and self.real.digest,
        }
        return kind(lab, config.spread, training, about)

    @cached_property
    def examples(self) -> list[LabShot]:
        return [self.task.fresh(VALIDATION, number) for number in range(4)]

    @property
    def finished(self) -> bool:
        return (self.folder / adapted.RECORD).exists()

    def finish(
        self, weights: Path, mapper: Mapper | None = None, progress: Progress | None = None
    ) -> None:
        """Calibrate the trained `weights`, score them beside the shipped ones, and keep the better.

        `mapper` spreads the shots over processes, or over a cluster that shares the folder.
        """
        task, candidate = self.task, self.folder / "candidate"
        count, done = self.config.scenes or task.scenes, 0

        def each(work: Work) -> Iterator[Any]:
            nonlocal done
            for result in (mapper or partial(in_processes, most=None))(work, range(count)):
                yield result
                done += 1
                if progress:
                    progress(done, 2 * count)

        if not (candidate / adapted.RECORD).exists():
            _copy(weights, candidate / task.weights.name)
            calibrate(task, candidate, each)
            self._record(candidate, [_appearance(shot) for shot in self.examples], files=[])
        done = count
        shipped, own, looks = zip(*each(partial(_scored, task, str(candidate))), strict=True)
        kept = [file for file in sorted(candidate.iterdir()) if file.name != adapted.RECORD]
        kept = [f for f in kept if is_better(own, shipped) and not f.name.startswith(STAGE_PREFIX)]
        for file in kept:
            _copy(file, self.folder / file.name)
        scores = {"shipped": asdict(Tally.total(shipped)), "adapted": asdict(Tally.total(own))}
        self._record(self.folder, looks, files=[file.name for file in kept], scores=scores)

    def _record(self, folder: Path, looks: Sequence[dict[str, float] | None], **more: Any) -> None:
        if self.real:
            pixel = self.config.experiment.optics.pixel_um or 0
            looks = [*looks, *(adapted.appearance(image, pixel) for image in self.real.images)]
        seen = {name: [each[name] for each in looks if each] or [0] for name in ("area", "noise")}
        write_record(
            folder / adapted.RECORD, adapted.KIND, spread=self.config.spread,
            experiment=adapted.describe(self.config.experiment),
            appearance={name: [min(values), max(values)] for name, values in seen.items()}, **more,
        )  # fmt: skip

    def lines(self) -> Iterator[str]:
        """The scores of a finished adaptation, and which model its folder holds."""
        record = adapted.record_of(self.folder)
        scores = {name: Tally(**counts) for name, counts in record["scores"].items()}
        counts = "missed", "false", "wrong", "errors", "withheld"
        shots, true = scores["shipped"].shots, scores["shipped"].true
        yield f"On {shots} fresh simulated shots, with {true} clear vortices:"
        yield " " * 8 + "".join(f"{name:>10}" for name in (*counts, "fidelity"))
        for name, each in scores.items():
            cells = "".join(f"{getattr(each, count):10}" for count in counts)
            yield f"{name:8}{cells}{each.fidelity:10.2f}"
        if record["files"]:
            yield f"The adapted model is better. Use it with --model {self.folder}"
        else:
            yield (
                f"The adapted model is not surely better, so {self.folder} stands for the shipped "
                "one. More `steps` or `scenes`, in a new folder, may change that."
            )


def is_better(own: Sequence[Tally], shipped: Sequence[Tally]) -> bool:
    """On the same shots: surely fewer errors, not by withholding signs, and no worse fields."""

    def excess(figure: str) -> tuple[float, float]:
        """Its mean, and its margin by Student's t."""
        gaps = [getattr(a, figure) - getattr(b, figure) for a, b in zip(own, shipped, strict=True)]
        error = np.std(gaps, ddof=1) / len(gaps) ** 0.5
        return float(np.mean(gaps)), float(stdtrit(len(gaps) - 1, _SURE) * error)

    return sum(excess("cost")) < 0 and excess("errors")[0] <= 0 and sum(excess("fidelity")) >= 0


def _appearance(shot: LabShot) -> dict[str, float] | None:
    return adapted.appearance(shot.image, shot.pixel)


def _scored(task: LabTask, model: str, number: int) -> tuple[Tally, Tally, dict[str, float] | None]:
    shot, keywords = task.fresh(SCORING, number), stated(task.lab.experiment)
    shipped, own = (reconstructed(shot, model=each, **keywords) for each in (None, model))
    return shipped, own, _appearance(shot)


def _copy(source: Path, target: Path) -> None:
    with staged(target, overwrite=True) as draft:
        shutil.copy(source, draft)
