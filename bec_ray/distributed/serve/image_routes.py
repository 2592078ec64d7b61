"""/reconstruct and /fringes."""

import io
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from bec_ray import pgpe, phase
from bec_ray.core.errors import InputError
from bec_ray.distributed.serve.config import ServeConfig
from bec_ray.distributed.serve.route import Result, Route
from bec_ray.files.readers import count_shots, read_shot
from bec_ray.imaging.lab import Lab, window_of
from bec_ray.latent.saving import save_result
from bec_ray.phase.adapted import RECORD, is_adapted
from bec_ray.phase.reconstruct import reconstruct
from bec_ray.phase.result import ARRAYS
from bec_ray.phase.settings import ReconstructionConfig
from bec_ray.sine_gordon import fit_fringes, render_fringes


class Reconstruct(Route):
    kind = "reconstruction"

    def __init__(self, config: ServeConfig) -> None:
        from bec_ray.phase.networks.model import SHIPPED, load_model
        from bec_ray.training.weights import own_or, weights_digest

        super().__init__(config)
        self.adapted = is_adapted(config.model)
        networks = None if self.adapted else config.model
        load_model(networks)
        self.models = {"networks": weights_digest(networks or SHIPPED)}
        if self.adapted:
            self.models["adapted"] = weights_digest(Path(config.model or "", RECORD))
        for file in sorted(Path(phase.__file__).parent.glob("*/*.safetensors")):
            if (method := file.parent.name) != "networks":
                name = method if file.stem == method else f"{method} {file.stem}"
                self.models[name] = weights_digest(own_or(file, config.model))
        modes = pgpe.perturbed_state(energy=11, c_nl=200, e_cut=20)
        reconstruct(abs(pgpe.render(modes, (128, 128), 0.125)) ** 2, pixel_x0=0.125)

    def compute(self, file: io.BytesIO, index: int | None = None, **keywords: Any) -> Result:
        of_lab = {key: keywords.pop(key) for key in Lab.options() if key in keywords}
        lab = Lab.of(self.lab, **of_lab)
        method = keywords.get("method", "auto" if self.adapted else "networks")
        if self.config.model and (method == "networks") != self.adapted:
            keywords |= {"method": method, "model": self.config.model}
        settings = ReconstructionConfig.for_lab(lab, **keywords)
        shot = read_shot(file, lab, index=index, limit=self.config.max_values)
        result = reconstruct(shot, **settings.to_dict())
        # The answer names the weights and the mask, and not their places on the server.
        result.settings["model"] = (
            settings.model and self.models["adapted" if self.adapted else "networks"]
        )
        result.settings["mask"] = settings.mask and Path(settings.mask).name
        small = {k: v for k, v in vars(result).items() if k not in ARRAYS}
        small |= {"vortices": result.vortices.to_pylist(), "note": result.charge_note}
        return Result(small, result.save, result.png)


class FitFringes(Route):
    kind = "fringes"

    def __init__(self, config: ServeConfig) -> None:
        super().__init__(config)
        fit_fringes(render_fringes(np.ones(16), pixel_um=2.0), pixel_um=2.0)

    def compute(
        self, file: io.BytesIO, origin: Any = "ensemble", transpose: bool = False, **keywords: Any
    ) -> Result:
        lab = Lab.of(self.lab, **keywords)
        if lab.object_pixel_um is None:
            raise InputError("Give pixel_um, the size of a pixel at the atoms.")
        with suppress(ValueError):
            origin = float(origin)
        shots = []
        for index in range(count_shots(file, lab, self.config.max_values)) if lab.stack else [None]:
            file.seek(0)
            shots.append(read_shot(file, lab, index=index, limit=self.config.max_values))
        window = window_of(lab.roi, shots[0].image.shape)
        stack = np.array([shot.image[window] for shot in shots])
        stack = stack.swapaxes(1, 2) if transpose else stack
        pictures = stack if lab.stack else stack[0]
        fringes = fit_fringes(pictures, lab.object_pixel_um, origin)
        names = [*(field.name for field in fields(fringes)), "faint", "jump", "flagged"]
        arrays = {name: getattr(fringes, name) for name in names}
        about = {"summary": fringes.summary(), "shot": shots[0].about()}
        return Result(
            arrays | about,
            lambda path: save_result(path, self.kind, arrays, about, overwrite=False),
            lambda: fringes.plot(pictures)._repr_png_(),
        )
