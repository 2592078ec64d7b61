"""The job of configs/phase_tiny.toml and configs/phase_paper.toml. See docs/clusters.md."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from bec_ray.cli.commands.evaluate import print_scores
from bec_ray.cli.commands.figures.phase import phase as draw_figures
from bec_ray.cli.commands.tune import conclude
from bec_ray.cli.jobs import main
from bec_ray.core.config import Config
from bec_ray.core.datasets import MANIFEST
from bec_ray.core.errors import InputError, check_integer
from bec_ray.core.progress import Progress
from bec_ray.core.stages import Step, steps_in
from bec_ray.distributed.evaluate import evaluate
from bec_ray.distributed.generate import simulate
from bec_ray.distributed.jobs import Job
from bec_ray.distributed.searches import tune_networks, tune_thresholds
from bec_ray.distributed.sweeps import Placement
from bec_ray.distributed.train import train_on_ray
from bec_ray.evaluation.config import Scoring, ThresholdSearch
from bec_ray.pgpe import SimulationConfig
from bec_ray.phase.networks.config import NetworksConfig
from bec_ray.phase.networks.model import load_model
from bec_ray.phase.networks.search import Search
from bec_ray.phase.networks.task import prepare_task
from bec_ray.phase.settings import ReconstructionConfig
from bec_ray.scenes.thermal import PIXEL_X0
from bec_ray.training.sweep import REPORT_FILE
from bec_ray.training.weights import MODEL_FILE


@dataclass(frozen=True)
class Evaluation(Config):
    methods: tuple[str, ...] = ("networks", "wave")
    per_energy: int | None = None  # by default, every test image
    seed: int = 0

    def __post_init__(self) -> None:
        Scoring(per_energy=self.per_energy)  # which checks it
        check_integer("The number of methods", len(self.methods), at_least=1)
        for method in self.methods:
            self.settings(method)

    def settings(self, method: Any, model: Path = Path()) -> ReconstructionConfig:
        weights = str(model) if method == "networks" else None
        return ReconstructionConfig(pixel_x0=PIXEL_X0, method=method, model=weights, seed=self.seed)


@dataclass(frozen=True)
class Figures(Config):
    energy: float = 23.0  # Figs. 1 and 4 show the first test image of the energy nearest to this


@dataclass(frozen=True, kw_only=True)
class PhaseJob(Job):
    """Simulate 2D gases, train and tune the networks, score them, and draw the paper's figures."""

    data: SimulationConfig
    test: SimulationConfig
    train: NetworksConfig
    search: Search | None = None  # with none, only the thresholds are tuned
    thresholds: ThresholdSearch = field(default_factory=ThresholdSearch)
    evaluate: Evaluation = field(default_factory=Evaluation)
    figures: Figures = field(default_factory=Figures)

    def __post_init__(self) -> None:
        if self.data.seed == self.test.seed:
            raise InputError("[test] needs another seed than [data], or they share trajectories.")
        if self.search and not self.resources.trial_workers:
            raise InputError("[search] needs resources.trial_workers of 1 or more.")

    def steps(self, out: Path) -> list[Step]:
        trained = self.settings("data", "train")
        searched = trained | self.settings("search")
        tuned = searched | self.settings("thresholds")
        scored = tuned | self.settings("test", "evaluate")
        last_figure = f"phase-fig{2 if self.train.background else 5}.png"
        rows = [
            ("generate", "data", MANIFEST, self.settings("data"), partial(self._simulate, "data")),
            ("generate", "test", MANIFEST, self.settings("test"), partial(self._simulate, "test")),
            ("train", "run", MODEL_FILE, trained, self._train),
            *[("tune", "sweep", REPORT_FILE, searched, self._search)] * bool(self.search),
            ("tune", "tuned", MODEL_FILE, tuned, self._tune_thresholds),
            *[
                ("evaluate", f"scores-{method}", MANIFEST, scored, partial(self._score, method))
                for method in self.evaluate.methods
            ],
            ("figures", "figures", last_figure, scored | self.settings("figures"), self._draw),
        ]
        return steps_in(out, rows)

    def _simulate(self, name: str, out: Path, progress: Progress) -> None:
        simulate(getattr(self, name), out / name, actors=self.resources.actors, progress=progress)

    def _train(self, out: Path, progress: Progress) -> None:
        prepared = prepare_task(self.train, out / "data")
        train_on_ray(*prepared, out / "run", progress=progress, **self.resources.training())

    def _search(self, out: Path, progress: Progress) -> None:
        assert self.search
        prepared, placement = prepare_task(self.train, out / "data"), self.resources.placement()
        conclude(tune_networks(*prepared, out / "sweep", self.search, placement, progress))

    def _tune_thresholds(self, out: Path, progress: Progress) -> None:
        folders = [out / "run", *[out / "sweep"] * bool(self.search)]
        best = min(folders, key=lambda each: load_model(each).header["losses"]["validation_loss"])
        placement = Placement(self.resources.actors, wandb=self.resources.wandb)
        sweep = tune_thresholds(
            best, out / "data", out / "tuned" / MODEL_FILE, placement,
            images=self.thresholds.images, progress=progress,
        )  # fmt: skip
        conclude(sweep)

    def _score(self, method: str, out: Path, progress: Progress) -> None:
        evaluate(
            out / "test", out / f"scores-{method}", self.evaluate.settings(method, out / "tuned"),
            background=self.train.background, per_energy=self.evaluate.per_energy,
            actors=self.resources.actors, progress=progress,
        )  # fmt: skip
        print_scores(out / f"scores-{method}")

    def _draw(self, out: Path, _: Progress) -> None:
        scores = [out / f"scores-{method}" for method in self.evaluate.methods]
        energy = min(self.test.energies, key=lambda each: abs(each - self.figures.energy))
        draw_figures(out / "test", out / "figures", scores, out / "tuned", energy, overwrite=True)


if __name__ == "__main__":
    main(PhaseJob)
