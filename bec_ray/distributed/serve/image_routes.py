"""/reconstruct and /fringes."""

import io
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from bec_ray import pgpe, phase
from bec_ray.core.errors import InputError
from bec_ray.distributed.serve.route import ChoiceError, Result, Route, Run
from bec_ray.files.readers import count_shots, read_shot
from bec_ray.imaging.lab import Lab, window_of
from bec_ray.latent.saving import save_result
from bec_ray.phase.adapted import RECORD, is_adapted
from bec_ray.phase.reconstruct import reconstruct
from bec_ray.phase.result import ARRAYS, Reconstruction
from bec_ray.phase.settings import ReconstructionConfig
from bec_ray.sine_gordon import Fringes, fit_files, fit_fringes, render_fringes


class Reconstruct(Route):
    kind = "reconstruction"

    def warm(self) -> None:
        from bec_ray.phase.networks.model import SHIPPED, load_model
        from bec_ray.training.weights import own_or, weights_digest

        model, adapted = self.config.model, is_adapted(self.config.model)
        networks = None if adapted else model
        load_model(networks)
        self.models = {"networks": weights_digest(networks or SHIPPED)}
        if adapted:
            self.models["adapted"] = weights_digest(Path(model or "", RECORD))
        for file in sorted(Path(phase.__file__).parent.glob("*/*.safetensors")):
            if (method := file.parent.name) != "networks":
                name = method if file.stem == method else f"{method} {file.stem}"
                self.models[name] = weights_digest(own_or(file, model))
        modes = pgpe.perturbed_state(energy=11, c_nl=200, e_cut=20)
        reconstruct(abs(pgpe.render(modes, (128, 128), 0.125)) ** 2, pixel_x0=0.125)

    def compute(self, given: io.BytesIO | Run, index: int | None = None, **keywords: Any) -> Result:
        by = keywords.pop("by", None)
        of_lab = {key: keywords.pop(key) for key in Lab.options() if key in keywords}
        lab = Lab.of(self.lab, **of_lab)
        if self.config.model and "model" not in keywords:
            adapted = is_adapted(self.config.model)
            method = keywords.get("method", "auto" if adapted else "networks")
            if (method == "networks") != adapted:
                keywords |= {"method": method, "model": self.config.model}
        if isinstance(given, Run):
            return self._of_run(given, lab, by, keywords)
        settings = ReconstructionConfig.for_lab(lab, **keywords)
        shot = read_shot(given, lab, index=index, limit=self.config.max_values)
        return self._of_shot(reconstruct(shot, **settings.to_dict()))

    def _of_shot(self, result: Reconstruction) -> Result:
        # The answer names the weights and the mask, and not their places on the server.
        model, mask = result.settings["model"], result.settings["mask"]
        digest = self.models.get("adapted") or self.models.get("networks")  # none in a run
        result.settings["model"] = model and (digest or Path(model).name)
        result.settings["mask"] = mask and Path(mask).name
        small = {k: v for k, v in vars(result).items() if k not in ARRAYS}
        small |= {"vortices": result.vortices.to_pylist(), "note": result.charge_note}
        return Result(small, result.save, result.plot, result.png)

    def _of_run(self, run: Run, lab: Lab, by: str | None, keywords: dict[str, Any]) -> Result:
        """The report; or the one shot's own answer, as of three raw frames."""
        from bec_ray.phase.batch import reconstruct_files
        from bec_ray.plots.report import PAGE, TABLE, Report, read_pictured

        processes = self.config.replicas
        if not (run.out / PAGE).exists():  # else every shot is done, and only `by` may differ
            shots = reconstruct_files(
                run.files, run.out, lab, pictures=False, processes=processes,
                listener=run.listener, **keywords,
            )  # fmt: skip
            if set(shots["verdict"].to_pylist()) == {"failed"}:
                raise InputError(run.listener.failures[0])
            if len(shots) == 1:
                return self._of_shot(Reconstruction.load(next(run.out.glob("*.npz"))))
        read = read_pictured(run.out, processes=processes)
        verdicts = Counter(shot.verdict for shot in read)
        run.listener.failures = [shot.reason for shot in read if shot.verdict == "failed"]
        offered = {name: name for name in read.varied or read.variables}
        try:
            by = read.variable(by or next(iter(read.varied), None))
        except InputError as error:
            raise ChoiceError(str(error), "by", offered) from None
        Report(read, by).save(run.out, overwrite=True)
        stored = [PAGE, TABLE, "shots.csv", "vortices.csv", "results.zip"]
        values = {"kind": "run", "verdicts": verdicts, "by": by, "stored": stored}
        return Result(values | ({"choices": {"by": offered}} if offered.keys() - {by} else {}))


class FitFringes(Route):
    kind = "fringes"

    def warm(self) -> None:
        fit_fringes(render_fringes(np.ones(16), pixel_um=2.0), pixel_um=2.0)

    def compute(
        self,
        given: io.BytesIO | Run,
        origin: Any = "ensemble",
        transpose: bool = False,
        **keywords: Any,
    ) -> Result:
        lab = Lab.of(self.lab, **keywords)
        if lab.object_pixel_um is None:
            raise InputError("Give pixel_um, the size of a pixel at the atoms.")
        with suppress(ValueError):
            origin = float(origin)
        if isinstance(given, Run):
            return self._of_run(given, lab, origin, transpose)
        shots = []
        for index in (
            range(count_shots(given, lab, self.config.max_values)) if lab.stack else [None]
        ):
            given.seek(0)
            shots.append(read_shot(given, lab, index=index, limit=self.config.max_values))
        window = window_of(lab.roi, shots[0].image.shape)
        stack = np.array([shot.image[window] for shot in shots])
        stack = stack.swapaxes(1, 2) if transpose else stack
        pictures = stack if lab.stack else stack[0]
        fringes = fit_fringes(pictures, lab.object_pixel_um, origin)
        return self._result(fringes, lambda: fringes.plot(pictures), shot=shots[0].about())

    def _of_run(self, run: Run, lab: Lab, origin: Any, transpose: bool) -> Result:
        keys: dict[str, Any] = {"origin": origin, "transpose": transpose, "listener": run.listener}
        fitted = fit_files(run.files, run.out, lab, overwrite=True, **keys)
        assert fitted and fitted.figure  # only a watch may see no picture
        del run.listener.notes[-2:]  # its summary, and where its files are
        result = self._result(fitted.fringes, lambda: fitted.figure)
        return result._replace(values=result.values | {"stored": ["phases.csv", "results.zip"]})

    def _result(self, fringes: Fringes, plot: Callable[[], Any], **about: Any) -> Result:
        names = [*(field.name for field in fields(fringes)), "faint", "jump", "flagged"]
        arrays = {name: getattr(fringes, name) for name in names}
        about["summary"] = fringes.summary()
        return Result(
            arrays | about,
            lambda path: save_result(path, self.kind, arrays, about, overwrite=False),
            plot,
        )
