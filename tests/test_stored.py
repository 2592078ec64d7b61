"""Files of each format version, as the release that introduced it wrote them, still open whole."""

import json
from pathlib import Path

import numpy as np
import pytest

import bec_ray
from bec_ray import pgpe, sine_gordon
from bec_ray.core.formats import FORMAT_VERSION
from bec_ray.phase.scores import fidelity

each_version = pytest.mark.parametrize(
    "folder", [Path(__file__).parent / "fixtures" / f"v{n + 1}" for n in range(FORMAT_VERSION)]
)


@each_version
def test_a_reconstruction_is_still_that_of_its_datasets_first_row(folder):
    first, _ = pgpe.read_snapshots(folder / "pgpe")
    assert pgpe.energy(first.modes, c_nl=first.c_nl) == pytest.approx(first.energy, rel=1e-3)
    result = bec_ray.Reconstruction.load(folder / "reconstruction.npz")
    assert fidelity(result.psi, pgpe.render(first.modes, (44, 44), result.pixel_x0)) > 0.999
    assert (result.verdict, len(result.vortices)) == ("certified", 11)


@each_version
def test_phases_and_what_was_made_of_them_open(folder):
    stored = sine_gordon.read_phases(folder / "phases")
    assert (stored.phase.shape, stored.pixel_um, stored.psf_um) == ((2, 35), 2, 3)
    for name, key, shape in (("encoding", "latent", (40,)), ("inference", "q", (3,))):
        with np.load(folder / f"{name}.npz") as file:
            assert json.loads(str(file["header"]))["kind"] == name and file[key].shape == shape
