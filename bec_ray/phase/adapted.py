"""The folder that `bec-ray adapt` writes, and whether a shot is of the experiment that it knows.

Its weights and calibration have the names of the package's own files, and take their place.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.core.experiment import Experiment
from bec_ray.core.resuming import read_record

RECORD, KIND = "model.json", "adapted model"
SETTINGS = "adapt.json"  # of the run that makes it
_UNLIKE = {"area": 1.25, "noise": 1.7}  # factors beyond the simulated range


def is_adapted(model: str | Path | None) -> bool:
    """Whether `adapt` made this folder, or has begun to."""
    return model is not None and any(Path(model, name).is_file() for name in (RECORD, SETTINGS))


def record_of(model: str | Path) -> dict[str, Any]:
    """What docs/adapting.md lists."""
    if not Path(model).exists():
        raise InputError(f"{model} does not exist. Give `model` the folder that `adapt` wrote.")
    if not is_adapted(model):
        raise InputError(
            f"{model} is not a folder that bec-ray adapt wrote. For the weights of the networks, "
            "choose `method` networks."
        )
    if not Path(model, RECORD).is_file():
        raise InputError(f"{model} is not finished. Repeat its bec-ray adapt command.")
    record = read_record(Path(model, RECORD), KIND)
    if not record.keys() >= {"experiment", "spread", "appearance", "files"}:
        raise InputError(f"{model}/{RECORD} is damaged. Adapt the model again.")
    if lost := [name for name in record["files"] if not Path(model, name).is_file()]:
        raise InputError(f"{model} has lost its {lost[0]}. Copy the whole folder.")
    return record


def describe(experiment: Experiment) -> dict[str, Any]:
    """What a model depends on, of all that `reconstruct` is told. None is not known."""
    optics, trap = experiment.optics, experiment.trap
    return {
        "trap": trap.kind,
        "trap_hz": trap.trap_hz and math.prod(np.broadcast_to(trap.trap_hz, 2).tolist()) ** 0.5,
        "axial_hz": trap.axial_hz,
        **vars(experiment.gas),
        "tof_ms": experiment.flight.tof_ms,
        **{name: getattr(optics, name) for name in ("pixel_um", "psf_um", "numerical_aperture")},
    }


def appearance(image: np.ndarray, pixel_um: float) -> dict[str, float] | None:
    """The cloud's area in µm², and a pixel's noise there as a share of its density."""
    from bec_ray.phase.flow.frame import Frame, local_mean

    frame = Frame.whole(image)
    if min(image.shape) < 16 or not (known := frame.weights > 0).any():
        return None
    wide, near = (local_mean(frame.values, frame.weights, width) for width in (3, 1))
    floor, peak = np.quantile(wide[known], [0.05, 0.999])
    if not (lit := known & (wide > (floor + peak) / 2)).any():
        return None
    noise = 1.48 * np.median(abs(frame.values - near)[lit]) / (wide[lit].mean() - floor)
    return {"area": float(lit.sum() * pixel_um**2), "noise": float(noise)}


def remark(model: str | None, experiment: Experiment, image: np.ndarray) -> str:
    """How a shot differs from those that an adapted `model` was made for; or empty."""
    if not model:
        return ""
    if not (differences := "; ".join(_differences(record_of(model), experiment, image))):
        return ""
    return f"This model was adapted to another experiment: {differences}. Try without `model`."


def _differences(record: dict[str, Any], given: Experiment, image: np.ndarray) -> Iterator[str]:
    for name, value in describe(given).items():
        if None in (value, own := record["experiment"].get(name)):
            continue
        if isinstance(value, str):
            if value != own:
                yield f"its `{name}` is {own}, not {value}"
        # The atom number drifts from shot to shot, and the rest is set.
        elif not math.isclose(
            value, own, rel_tol=0.02 + record["spread"] * (1 + (name == "atoms"))
        ):
            yield f"its `{name}` is {own:.5g}, not {value:.5g}"
    seen = given.optics.pixel_um and appearance(image, given.optics.pixel_um)
    for name, value in (seen or {}).items():
        low, high = record["appearance"][name]
        if not low / _UNLIKE[name] <= value <= high * _UNLIKE[name]:
            form = "{:,.0f} µm²" if name == "area" else "{:.1%}"
            low, high, value = map(form.format, (low, high, value))
            yield f"its clouds' {name} is {low} to {high}, not {value}"
