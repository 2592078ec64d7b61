"""/encode and /infer."""

import io
import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import bec_ray
from bec_ray.core.errors import InputError, check_integer
from bec_ray.distributed.serve.config import ServeConfig
from bec_ray.distributed.serve.messages import Answer, Question
from bec_ray.distributed.serve.route import Result, Route
from bec_ray.inference.config import InferenceConfig
from bec_ray.latent.arrays import read_phase_file
from bec_ray.sine_gordon import sample
from bec_ray.sine_gordon.phases import check_phases

if TYPE_CHECKING:
    from bec_ray.inference.encode import Encoding


class _Phases(NamedTuple):
    phase: np.ndarray
    setting: np.ndarray  # numbered from 0
    imaging: tuple[float, float | None]  # pixel_um and psf_um
    notes: list[str]


class _PhaseRoute(Route):
    channels = 1

    def read(self, file: io.BytesIO, keywords: dict[str, Any]) -> _Phases:
        """Takes the keywords that it uses out of `keywords`."""
        pixel_um = keywords.pop("pixel_um", self.lab.object_pixel_um)
        if pixel_um is None:
            raise InputError("Give pixel_um, the size of a pixel along the gas.")
        options = {key: keywords.pop(key, None) for key in ("array", "layout", "labels")}
        found = read_phase_file(
            file, **options, channels=self.channels, limit=self.config.max_values
        )
        setting = np.zeros(len(found.phase), np.int64)
        if found.setting in found.columns:
            setting = np.unique(found.columns[found.setting], return_inverse=True)[1]
        imaging = pixel_um, keywords.pop("psf_um", self.lab.psf_um)
        return _Phases(found.phase, setting, imaging, found.notes)


class Encode(_PhaseRoute):
    kind = "encoding"

    def __init__(self, config: ServeConfig) -> None:
        from bec_ray.latent.model import load_model, model_file
        from bec_ray.training.weights import weights_digest

        super().__init__(config)
        self.models = {"vae": weights_digest(model_file(config.vae))}
        # Messages name the model, and must not show its place on the server.
        self.vae = replace(load_model(config.vae), name=self.models["vae"])
        self.channels, own = self.vae.config.channels, self.vae.phases
        shape = 2, *[self.channels] * (self.channels > 1), own["pixels"]
        bec_ray.encode(np.zeros(shape), own["pixel_um"], own["psf_um"], model=self.vae)

    def read(self, file: io.BytesIO, keywords: dict[str, Any]) -> _Phases:
        """The VAE knows only a Gaussian blur, so a lab's pupil counts as the one most like it."""
        if self.lab.numerical_aperture:
            blur_um = math.hypot(self.lab.psf_um or 0, self.lab.experiment.pupil_um)
            keywords.setdefault("psf_um", blur_um)
        return super().read(file, keywords)

    def compute(self, file: io.BytesIO, **keywords: Any) -> Result:
        return self._together([self.read(file, keywords)])[0]

    def answer_all(self, questions: list[Question]) -> list[Answer]:
        """One pass of the network for all that are alike. Any that fails is answered alone."""
        if len(questions) == 1:
            return super().answer_all(questions)
        groups: defaultdict[Any, dict[int, _Phases]] = defaultdict(dict)
        for number, question in enumerate(questions):
            with suppress(Exception):
                given = self.read(*self.unpack(question))
                # Among the others' shots, one's degrees or empty array would pass unnoticed.
                check_phases(given.phase.reshape(-1, given.phase.shape[-1]))
                groups[given.imaging, given.phase.shape[1:]][number] = given
        answers = {}
        for group in groups.values():
            with suppress(Exception):
                for number, result in zip(group, self._together(list(group.values())), strict=True):
                    if not np.isnan(result.values["coherence"]).all():
                        answers[number] = self.render(result, questions[number])
        return [answers.get(n) or self.answer(question) for n, question in enumerate(questions)]

    def _together(self, parts: list[_Phases]) -> list[Result]:
        starts = np.cumsum([0, *(len(part.phase) for part in parts)]).tolist()
        # A grouped model must not group one request's shots with another's.
        setting = np.concatenate([p.setting + n for p, n in zip(parts, starts, strict=False)])
        phase = np.concatenate([part.phase for part in parts])
        code = bec_ray.encode(phase, *parts[0].imaging, setting=setting, model=self.vae)
        return [
            _encoded(code[start:end], part)
            for part, start, end in zip(parts, starts, starts[1:], strict=False)
        ]


def _encoded(code: Encoding, given: _Phases) -> Result:
    code = replace(code, setting=given.setting)
    about = {"model": code.model.name, "settings": code.settings, "notes": given.notes + code.notes}
    return Result(code.arrays() | about, code.save, code._repr_png_)


class Infer(_PhaseRoute):
    kind = "inference"

    def __init__(self, config: ServeConfig) -> None:
        super().__init__(config)
        bec_ray.infer(sample(q=3.0, shots=20, pixels=16), 2.0, 3.0, tof_ms=0)

    def compute(self, file: io.BytesIO, setting: int | None = None, **keywords: Any) -> Result:
        given = self.read(file, keywords)
        last = int(given.setting.max(initial=0))
        if last and setting is None:
            raise InputError(f"The file holds several settings. Give setting, from 0 to {last}.")
        chosen = given.setting == check_integer("setting", setting or 0, at_most=last)
        known = InferenceConfig.keywords(self.lab, **keywords)
        state = bec_ray.infer(given.phase[chosen], *given.imaging, **known)
        values = state.to_dict() | {"summary": state.summary(), "notes": given.notes + state.notes}
        return Result(values, state.save, state._repr_png_)
