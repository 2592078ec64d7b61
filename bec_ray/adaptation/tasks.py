"""Fine-tuning a shipped network on one lab's simulated shots: the flight's, or the core finder."""

import math
from abc import abstractmethod
from dataclasses import fields
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from bec_ray.core.flows import FLIGHT_PIXEL
from bec_ray.phase.flight import maps, net
from bec_ray.phase.flight.task import FlightConfig, FlightTask, flight_losses
from bec_ray.phase.flow import finder
from bec_ray.phase.flow.core_net import STRIDE, core_maps, network_inputs
from bec_ray.phase.flow.frame import Frame, resampler, sample
from bec_ray.phase.flow.learning.core_task import CoreFinderConfig, CoreTask, core_losses
from bec_ray.phase.flow.learning.maps_task import MapsConfig, MapsTask
from bec_ray.phase.flow.learning.pair_examples import from_table, to_table
from bec_ray.phase.flow.weights import KIND
from bec_ray.scenes.batch import SceneBatch
from bec_ray.scenes.flown import Shots
from bec_ray.scenes.lab import SimulatedLab, seeded
from bec_ray.scenes.lab_shot import LabShot
from bec_ray.training.config import TrainingConfig
from bec_ray.training.stream import Stream
from bec_ray.training.task import Arrays, Task
from bec_ray.training.weights import load_weights, restore, weights_digest

TRAINING, VALIDATION, CALIBRATION, SCORING = range(4)  # which draw from separate seeds
_DEPTH, _HELD_OUT = 16, 2  # shots of one trap's gases, and the traps of validation
_MOST, _RIM = 96, 6  # vortices in an example, and pixels around its cloud


class LabTask(Task):
    """`about` holds all that the lab's shots depend on.

    Attributes:
        weights, original: the shipped file, and the config and the task that trained it.
        shots, scenes: to train on, and to calibrate or score on, in about 15 minutes of two cores.
    """

    kind = KIND
    weights: ClassVar[Path]
    original: ClassVar[tuple[type[MapsConfig], type[MapsTask[Any]]]]
    shots: ClassVar[int]
    scenes: ClassVar[int]

    def __init__(
        self, lab: SimulatedLab, spread: float, training: TrainingConfig, about: dict[str, Any]
    ) -> None:
        self.lab, self.spread, self.training, self.about = lab, spread, training, about
        config, header = self.original[0], load_weights(self.weights, KIND, "np")[1]
        shared = {each.name for each in fields(config)} & header.keys() - {"training"}
        self.config = config.from_dict({name: header[name] for name in shared})

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"from": weights_digest(self.weights), "lab": self.about}

    def build_model(self) -> nn.Module:
        model = self.original[1](self.config).build_model()
        restore(model, load_weights(self.weights, KIND)[0], self.weights)
        return model

    def rows(self) -> tuple[Stream, pa.Table]:
        """To train on, and to validate on."""
        size = self.training.batch_size
        parts = [
            self.part(number, VALIDATION) for number in range(max(_HELD_OUT, size // _DEPTH + 1))
        ]
        return Stream(self.part, _DEPTH, (self.training.steps or 0) * size), pa.concat_tables(parts)

    def part(self, number: int, use: int = TRAINING) -> pa.Table:
        with seeded(self.training.seed, use, number):
            lab = self.lab.varied(self.spread)
            gases, random = lab.gases(), np.random.default_rng([self.training.seed, use, number])
            # A gas that comes again runs backwards in time, which gives another shot.
            gases += [gas.reversed() for gas in gases]
            shots = (lab.shot(gases[row % len(gases)]) for row in range(_DEPTH))
            return to_table(self._cut(self.example(shot, random), random) for shot in shots)

    def fresh(self, use: int, number: int) -> LabShot:
        with seeded(self.training.seed, use, number):
            lab = self.lab.varied(self.spread)
            gases = lab.gases()
            return lab.shot(gases[number % len(gases)])

    def unpack(self, table: pa.Table) -> Arrays:
        examples = from_table(table)["examples"]
        return {name: np.stack([each[name] for each in examples]) for name in examples[0]}

    @property
    @abstractmethod
    def side(self) -> int:
        """Of an example, in the network's pixels."""

    @abstractmethod
    def example(self, shot: LabShot, random: np.random.Generator) -> dict[str, Any]:
        """The network's `inputs` for a whole frame, as a method forms them, and the truth.

        That is `amplitude`, `places` and `charges` on the frame's pixels, and some numbers.
        """

    def _cut(self, example: dict[str, Any], random: np.random.Generator) -> Arrays:
        """A window, in one of the square's eight symmetries. Each mirror reverses the charges."""
        inputs, amplitude = example.pop("inputs"), example.pop("amplitude")
        top, left = (self._start(amplitude.max(axis) > 0.3, random) for axis in (1, 0))
        layers = np.dstack([amplitude, inputs])[top : top + self.side, left : left + self.side]
        places, charges = example.pop("places") - complex(left, top), example.pop("charges")
        for _ in range(random.integers(4)):
            layers, places = layers[::-1].swapaxes(0, 1), 1j * places + self.side - 1
        if random.integers(2):
            layers, places, charges = layers.swapaxes(0, 1), 1j * places.conj(), -charges
        room = 0, max(_MOST - len(places), 0)
        return {
            "inputs": layers[..., 1:].astype(np.float32),
            "amplitude": layers[..., 0].clip(0, 1).astype(np.float32),
            "places": np.pad(places[:_MOST], room).astype(np.complex64),
            "charges": np.pad(charges[:_MOST], room).astype(np.float32),
        } | {name: np.full((1, 1), value, np.float32) for name, value in example.items()}

    def _start(self, lit: np.ndarray, random: np.random.Generator) -> int:
        """Of a window that holds as much of the cloud and its rim as it can."""
        first, last = lit.argmax() - _RIM, len(lit) - lit[::-1].argmax() + _RIM - self.side
        low, high = np.clip(sorted([first, last]), 0, len(lit) - self.side).tolist()
        return int(random.integers(low, high + 1))


class LabFlight(LabTask):
    weights, original = maps.WEIGHTS, (FlightConfig, FlightTask)
    shots, scenes = 11_000, 36

    @property
    def side(self) -> int:
        return net.TRAINED_SIDE

    def example(self, shot: LabShot, random: np.random.Generator) -> dict[str, Any]:
        step = FLIGHT_PIXEL * self.lab.time**0.5
        width = 2 * self.lab.radius / step + 20
        side = max(STRIDE * math.ceil(width / STRIDE), self.side)
        x, y = (
            shot.axes[0].mean() + step * (np.arange(side) - side / 2 + random.uniform(-2, 2))
            for _ in range(2)
        )
        frame = Frame.whole(shot.image)
        down, across = (
            resampler(at / shot.pixel, len(shot.image), step / shot.pixel) for at in (y, x)
        )
        values, share = down @ np.array([frame.values, frame.weights]) @ across.T
        image = np.where(share > 0.6, values / share.clip(0.6), np.nan).astype(np.float32)
        # The fit looks first without μt, and then with an estimate of it.
        error = (random.random() < 0.75) * random.lognormal(0, 0.15)
        span, phase = np.float32(shot.span * error), np.float32(shot.phase * error)
        return {
            "inputs": net.flight_inputs(image[None], span, phase, np)[0],
            "amplitude": sample(shot.amplitude, shot.points(x + 1j * y[:, None])),
            "places": (shot.places - complex(x[0], y[0])) / step,
            "charges": shot.charges,
            "span": shot.span,
            "phase": shot.phase,
            "blur": shot.blur / step,
        }

    def losses(self, model: nn.Module, batch: dict[str, Tensor], done: float) -> dict[str, Tensor]:
        found = core_maps(batch["inputs"], model, torch, net.TRAINED_PIXELS).float()
        truth = batch | {"image": batch["inputs"]}
        with torch.autocast(found.device.type, enabled=False):
            return flight_losses(found, Shots(*(truth[each.name] for each in fields(Shots))))


class LabCores(LabTask):
    weights, original = finder.CORES, (CoreFinderConfig, CoreTask)
    shots, scenes = 24_000, 200

    @property
    def side(self) -> int:
        across = 2 * self.lab.radius / (self.lab.experiment.optics.pixel_um or 1)
        return STRIDE * min(math.ceil((across + 2 * _RIM) / STRIDE), 5)

    def example(self, shot: LabShot, random: np.random.Generator) -> dict[str, Any]:
        width = math.hypot(shot.healing, shot.blur) / shot.pixel
        frame = Frame.whole(shot.image).binned(int(width / 2.5) if width > 5 else 1)
        image = np.where(frame.weights > 0, frame.values, np.nan).astype(np.float32)
        more = max(-len(image) % STRIDE, self.side - len(image))
        image = np.pad(image, (0, more), constant_values=np.nan)
        axis = (frame.origin.real + frame.step * np.arange(len(image))) * shot.pixel
        hint = np.float32((random.random() < 0.2) * width / frame.step * random.lognormal(0, 0.3))
        return {
            "inputs": network_inputs(image[None], hint, np)[0],
            "amplitude": sample(shot.amplitude, shot.points(axis + 1j * axis[:, None])),
            "places": (shot.places / shot.pixel - frame.origin) / frame.step,
            "charges": shot.charges,
            "width": width / frame.step,
        }

    def losses(self, model: nn.Module, batch: dict[str, Tensor], done: float) -> dict[str, Tensor]:
        found = core_maps(batch["inputs"], model, torch).float()
        envelope, width = batch["amplitude"] ** 2, batch["width"]
        # Only a camera needs the image, the depth and the blur.
        truth = SceneBatch(envelope, envelope, batch["places"], batch["charges"] != 0, *[width] * 3)
        with torch.autocast(found.device.type, enabled=False):
            return core_losses(found, truth)
