"""/encode and /infer."""

import io
import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

import bec_ray
from bec_ray.core.errors import InputError, check_integer
from bec_ray.distributed.serve.config import ServeConfig
from bec_ray.distributed.serve.messages import Answer, Question
from bec_ray.distributed.serve.route import ChoiceError, Result, Route, Run
from bec_ray.inference.config import InferenceConfig
from bec_ray.latent.arrays import read_phase_file
from bec_ray.latent.config import READING
from bec_ray.latent.inputs import load_phases
from bec_ray.sine_gordon import sample
from bec_ray.sine_gordon.phases import check_phases

if TYPE_CHECKING:
    from bec_ray.inference.encode import Encoding, SolitonFlags


class _Phases(NamedTuple):
    phase: np.ndarray
    setting: np.ndarray  # numbered from 0
    names: list[str]  # of each setting
    imaging: tuple[float, float | None]  # pixel_um and psf_um
    notes: list[str]


class _PhaseRoute(Route):
    def read(self, given: io.BytesIO | Run, keywords: dict[str, Any], channels: int = 1) -> _Phases:
        """Takes the keywords that it uses out of `keywords`."""
        pixel_um = keywords.pop("pixel_um", self.lab.object_pixel_um)
        psf_um = keywords.pop("psf_um", self.lab.psf_um)
        options = {key: keywords.pop(key) for key in READING if key in keywords}
        if isinstance(given, Run):
            run = load_phases(
                [given.files], pixel_um=pixel_um, psf_um=psf_um, channels=channels, **options
            )
            given.listener.failures += run.failures
            return _Phases(run.phase, run.setting, run.names, (run.pixel_um, run.psf_um), run.notes)
        if pixel_um is None:
            raise InputError("Give pixel_um, the size of a pixel along the gas.")
        found = read_phase_file(given, **options, channels=channels, limit=self.config.max_values)
        setting, names = np.zeros(len(found.phase), np.int64), ["All"]
        if found.setting in found.columns:
            values, setting = np.unique(found.columns[found.setting], return_inverse=True)
            names = [f"{found.setting} {value}" for value in values]
        return _Phases(found.phase, setting, names, (pixel_um, psf_um), found.notes)


class Encode(_PhaseRoute):
    kind = "encoding"

    def __init__(self, config: ServeConfig) -> None:
        from bec_ray.latent.model import load_model, model_file
        from bec_ray.training.weights import weights_digest

        super().__init__(config)
        self.models = {"vae": weights_digest(model_file(config.vae))}
        # Messages name the model, and must not show its place on the server.
        self.vae = replace(load_model(config.vae), name=self.models["vae"])

    def warm(self) -> None:
        channels, own = self.vae.config.channels, self.vae.phases
        shape = 2, *[channels] * (channels > 1), own["pixels"]
        bec_ray.encode(np.zeros(shape), own["pixel_um"], own["psf_um"], model=self.vae)

    def without_config(self) -> Self:
        return type(self)(super().without_config().config)

    def read(self, given: io.BytesIO | Run, keywords: dict[str, Any], channels: int = 1) -> _Phases:
        """The VAE knows only a Gaussian blur, so a lab's pupil counts as the one most like it."""
        if self.lab.numerical_aperture:
            blur_um = math.hypot(self.lab.psf_um or 0, self.lab.experiment.pupil_um)
            keywords.setdefault("psf_um", blur_um)
        return super().read(given, keywords, channels)

    def compute(
        self,
        given: io.BytesIO | Run,
        model: str | None = None,
        solitons: bool = False,
        **keywords: Any,
    ) -> Result:
        from bec_ray.latent.model import load_model

        vae = load_model(model or self.vae)
        shots = self.read(given, keywords, vae.config.channels)
        code = bec_ray.encode(shots.phase, *shots.imaging, setting=shots.setting, model=vae)
        return _encoded(code, shots, code.flag_solitons(**keywords) if solitons else None)

    def answer_all(self, questions: list[Question]) -> list[Answer]:
        """One pass of the network for all that are alike. Any other is answered alone."""
        if len(questions) == 1:
            return super().answer_all(questions)
        groups: defaultdict[Any, dict[int, _Phases]] = defaultdict(dict)
        for number, question in enumerate(questions):
            with suppress(Exception):
                file, keywords = self.unpack(question)
                given = self.read(file, keywords, self.vae.config.channels)
                if keywords or "ignore_config" in question.keywords:
                    continue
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


def _encoded(code: Encoding, given: _Phases, flags: SolitonFlags | None = None) -> Result:
    code, flagged = replace(code, setting=given.setting), flags.flagged if flags else None
    about = {"model": code.model.name, "settings": code.settings, "notes": given.notes + code.notes}
    about |= {"names": given.names}
    about |= {"soliton": flags.flagged, "threshold": flags.threshold} if flags else {}
    return Result(code.arrays() | about, code.save, lambda: code.plot(None, flagged, given.names))


class Infer(_PhaseRoute):
    kind = "inference"

    def warm(self) -> None:
        bec_ray.infer(sample(q=3.0, shots=20, pixels=16), 2.0, 3.0, tof_ms=0)

    def compute(
        self,
        given: io.BytesIO | Run,
        setting: int | None = None,
        drift: bool = False,
        **keywords: Any,
    ) -> Result:
        shots = self.read(given, keywords)
        last = len(shots.names) - 1
        if last > 0 and setting is None:
            message = f"The phases are of several settings. Give `setting`, from 0 to {last}."
            raise ChoiceError(message, "setting", {str(n): s for n, s in enumerate(shots.names)})
        chosen = shots.setting == check_integer("setting", setting or 0, at_most=max(last, 0))
        known = InferenceConfig.keywords(self.lab, **keywords)
        state = bec_ray.infer(shots.phase[chosen], *shots.imaging, **known)
        values = state.to_dict() | {"summary": state.summary(), "notes": shots.notes + state.notes}
        if drift and state.verdict == "thermal":
            values["drift"] = state.drift().summary()
        return Result(values, state.save, state.plot)
