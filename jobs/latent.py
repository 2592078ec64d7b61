"""The job of configs/latent_tiny.toml and configs/latent_paper.toml. See docs/clusters.md."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pyarrow as pa

from bec_ray.cli.commands.figures import Sampling
from bec_ray.cli.commands.figures.latent import latent as draw_figures
from bec_ray.cli.commands.tune import conclude
from bec_ray.cli.jobs import main
from bec_ray.core.datasets import MANIFEST, read_dataset
from bec_ray.core.errors import InputError
from bec_ray.core.progress import Progress
from bec_ray.core.stages import Step, steps_in
from bec_ray.distributed.evaluate import evaluate_vae
from bec_ray.distributed.generate import sample_dataset
from bec_ray.distributed.jobs import Job
from bec_ray.distributed.searches import tune_vae
from bec_ray.distributed.train import train_on_ray
from bec_ray.latent.config import Restarts, VaeConfig
from bec_ray.latent.inputs import load_phases
from bec_ray.latent.task import VaeTask, prepare_task
from bec_ray.sine_gordon.scan import Scan
from bec_ray.training.sweep import REPORT_FILE
from bec_ray.training.weights import MODEL_FILE


@dataclass(frozen=True, kw_only=True)
class LatentJob(Job):
    """Sample coupled 1D gases, train and tune the VAE, score it, and draw the paper's figures."""

    data: Scan
    test: Scan
    train: VaeConfig
    tune: Restarts = field(default_factory=Restarts)
    figures: Sampling = field(default_factory=Sampling)

    def __post_init__(self) -> None:
        if self.data.seed == self.test.seed:
            raise InputError("[test] needs another seed than [data], or they share shots.")
        if self.data.ideal or any(
            getattr(self.data, key) != getattr(self.test, key)
            for key in ("pixels", "pixel_um", "psf_um", "ideal")
        ):
            raise InputError("[data] and [test] need the same pixels and blur, and not `ideal`.")

    def steps(self, out: Path) -> list[Step]:
        trained = self.settings("data", "train")
        tuned = trained | self.settings("tune")
        drawn = tuned | self.settings("figures")
        rows = [
            ("generate", "data", MANIFEST, self.settings("data"), partial(self._sample, "data")),
            ("generate", "test", MANIFEST, self.settings("test"), partial(self._sample, "test")),
            ("train", "run", MODEL_FILE, trained, self._train),
            ("tune", "sweep", REPORT_FILE, tuned, self._tune),
            ("evaluate", "scores", MANIFEST, tuned | self.settings("test"), self._score),
            # The paper's figures are of single shots.
            *[("figures", "figures", "latent-fig4.png", drawn, self._draw)]
            * (self.train.group_size == 1),
        ]
        return steps_in(out, rows)

    def _sample(self, name: str, out: Path, progress: Progress) -> None:
        scan = getattr(self, name)
        sample_dataset(scan, out / name, actors=self.resources.actors, progress=progress)

    def _task(self, out: Path) -> tuple[VaeTask, pa.Table, pa.Table]:
        return prepare_task(self.train, load_phases([out / "data"]))

    def _train(self, out: Path, progress: Progress) -> None:
        train_on_ray(*self._task(out), out / "run", progress=progress, **self.resources.training())

    def _tune(self, out: Path, progress: Progress) -> None:
        sweep = tune_vae(
            *self._task(out), out / "sweep", self.resources.placement(),
            betas=self.tune.betas, restarts=self.tune.restarts, progress=progress,
        )  # fmt: skip
        conclude(sweep)

    def _score(self, out: Path, progress: Progress) -> None:
        actors = self.resources.actors
        evaluate_vae(_model(out), out / "test", out / "scores", actors=actors, progress=progress)
        print(read_dataset(out / "scores").drop_columns("row").to_pandas().round(3).to_string())

    def _draw(self, out: Path, _: Progress) -> None:
        model, sampling = {"model": _model(out)}, self.figures.to_dict()
        draw_figures(out / "figures", model, sampling, out / "sweep", overwrite=True)


def _model(out: Path) -> Path:
    """The sweep's choice, or the first run if the restarts did not agree."""
    return out / ("sweep" if (out / "sweep" / MODEL_FILE).exists() else "run")


if __name__ == "__main__":
    main(LatentJob)
