"""Simulated files to try the page and the routes on. A replica makes each when it is asked for."""

import io
import tarfile
from collections.abc import Callable
from typing import Any, NamedTuple


class Example(NamedTuple):
    route: str
    title: str
    keywords: dict[str, Any]
    simulate: Callable[[], Any]  # an array; or for a run, the array of each file

    def file(self) -> bytes:
        made = self.simulate()
        if not isinstance(made, dict):
            return _npy(made)
        with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as archive:
            for name, content in zip(made, map(_npy, made.values()), strict=True):
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        return stream.getvalue()


def _npy(array: Any) -> bytes:
    import numpy as np

    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def _thermal(energy: float, shots: int) -> Any:
    from bec_ray import pgpe

    start = pgpe.perturbed_state(energy=energy, c_nl=200, e_cut=20)
    modes = pgpe.sample_trajectories(start, range(5, 5 + shots), c_nl=200)
    return [abs(pgpe.render(each, (128, 128), 0.125)) ** 2 for each in modes]


def _scan() -> Any:
    return {
        f"simulated/energy={energy}_shot_{number}.npy": image
        for energy in (8, 9, 11)
        for number, image in enumerate(_thermal(energy, 4))
    }


def _box() -> Any:
    from bec_ray.scenes.cold_box import ColdBoxScene

    return ColdBoxScene.draw().image


def _picture() -> Any:
    from bec_ray import sine_gordon

    return sine_gordon.simulate_pictures(sine_gordon.Setting(q=3.0), 1)[0][0]


def _phases() -> Any:
    from bec_ray import sine_gordon

    return sine_gordon.sample(q=3.0, lambda_t_um=25.0, shots=200, seed=1)


_FLOWN = {"pixel_um": 0.8, "psf_um": 0.6, "tof_ms": 6, "axial_hz": 500, "atoms": 37_000}
_IMAGING, _TRAPPED = {"pixel_um": 2, "psf_um": 3}, {"pixel_x0": 0.125}
# The first of each route is the one that /docs shows.
EXAMPLES = {
    "thermal.npy": Example(
        "reconstruct", "A thermal gas in its trap", _TRAPPED, lambda: _thermal(11, 1)[0]
    ),
    "box.npy": Example("reconstruct", "A cold box after a flight", _FLOWN, _box),
    "scan.tar": Example("reconstruct", "A run of 12 shots", _TRAPPED | {"by": "energy"}, _scan),
    "fringes.npy": Example("fringes", "A picture of two gases", {"pixel_um": 2}, _picture),
    "shots.npy": Example("encode", "200 shots at Q = 3", _IMAGING, _phases),
    "ensemble.npy": Example(
        "infer", "200 shots at Q = 3 and λ_T = 25 µm", _IMAGING | {"tof_ms": 0}, _phases
    ),
}
