import h5py
import numpy as np
import pytest
import scipy.io

import bec_ray
from bec_ray import InputError, pgpe
from bec_ray.core.vortices import places_of

Z = np.arange(120) + 1j * np.arange(110)[:, None]
R = abs(Z - 60 - 55j)
PLACES, CHARGES = np.array([88.3 + 40.2j, 31.6 + 52.7j, 66 + 84j, 69.4 + 85.3j]), [1, -1, 1, -1]
LAB = {"pixel_um": 0.4, "tof_ms": 0}
CLOUDS = {
    "harmonic": np.sqrt((1 - (R / 50) ** 2).clip(0)),
    "hard box": 1.0 * (R < 45),
    "soft ring": (1 - np.tanh(R - 45)) * (1 + np.tanh(R - 14)) / 4,
    "no edge": 1 + 0 * R,
}


def field(cloud="harmonic", core=2.0):
    psi = CLOUDS[cloud] + 0j
    for place, charge in zip(PLACES, CHARGES, strict=True):
        z = Z - place if charge > 0 else (Z - place).conj()
        psi = psi * z / np.sqrt(abs(z) ** 2 + core**2)
    return psi


@pytest.mark.parametrize("noise", [0, 1e-9, 0.03])
@pytest.mark.parametrize(
    ("cloud", "core"), [*((c, 2) for c in CLOUDS), ("hard box", 0.4), ("hard box", 6)]
)
def test_a_field_gives_its_vortices_and_none_from_the_empty_space(cloud, core, noise):
    speckle = np.random.default_rng(0).normal(size=(*Z.shape, 2)) @ [1, 1j]
    psi = 1e-7 * (field(cloud, core) + noise * speckle * (CLOUDS[cloud] < 0.1))
    result = bec_ray.reconstruct(psi, **LAB)
    assert (result.verdict, result.absolute, len(result.vortices)) == ("certified", True, 4)
    assert places_of(result.vortices) == pytest.approx(PLACES, abs=0.25)
    assert result.vortices["charge"].to_pylist() == CHARGES


def test_the_flow_is_exact_without_a_period():
    result = bec_ray.reconstruct(field("no edge"), pixel_x0=0.1)
    arms = Z[..., None] - PLACES
    far = abs(arms).min(axis=-1) > 2
    exact = (1j * np.array(CHARGES) / arms[far].conj()).sum(axis=-1) / 0.1
    assert [1, 1j] @ result.phase_gradient[:, far] == pytest.approx(exact, rel=0.01, abs=1e-3)


def test_a_field_is_read_from_each_kind_of_file_and_from_a_stack(tmp_path):
    psi, shots = field(), tmp_path / "shots"
    shots.mkdir()
    np.save(shots / "a.npy", psi.astype("c8"))
    np.savez(shots / "b.npz", psi=psi, x=np.arange(120))
    scipy.io.savemat(shots / "c.mat", {"psi": psi})
    with h5py.File(shots / "d.h5", "w") as file:
        file["psi"] = psi
    with h5py.File(shots / "e.mat", "w", userblock_size=512) as file:
        file["psi"] = np.rec.fromarrays([psi.T.real, psi.T.imag], names="real,imag")
    with (shots / "e.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    for _ in range(2):  # the second run keeps them
        table = bec_ray.reconstruct_files(shots, tmp_path / "out", pictures=False, **LAB)
        assert table["vortices"].to_pylist() == [4] * 5
    assert bec_ray.Reconstruction.load(tmp_path / "out" / "e.npz").psi == pytest.approx(psi)
    np.save(tmp_path / "stack.npy", [psi, psi.conj(), psi])
    assert bec_ray.read_image(tmp_path / "stack.npy", index=1) == pytest.approx(psi.conj())
    with pytest.raises(InputError, match="several complex fields"):
        bec_ray.read_shot(tmp_path / "stack.npy")


def test_a_region_a_mask_and_an_empty_field():
    assert len(bec_ray.reconstruct(field(), roi=(0, 0, 120, 70), **LAB).vortices) == 2
    assert len(bec_ray.reconstruct(field(), mask=Z.real > 50, **LAB).vortices) == 3
    assert bec_ray.reconstruct(np.nan * field(), **LAB).verdict == "undetermined"


def test_a_score_counts_misses_false_cores_and_wrong_signs():
    result, lone = bec_ray.reconstruct(field(), **LAB), Z - 50.5 - 30.5j
    other = bec_ray.score(result, field() * lone / np.sqrt(abs(lone) ** 2 + 4))
    assert (other.recall, other.precision, other.charge_accuracy) == (0.8, 1, 1)
    shifted = bec_ray.score(result, np.roll(field(), 9, axis=0))
    assert (shifted.recall, shifted.precision, shifted.found) == (0, 0, 4)
    mirrored = bec_ray.score(result, field().conj())  # which an absolute result may not excuse
    assert mirrored.charge_accuracy == 0 and mirrored.fidelity < 0.5
    axes = 0.4 * np.arange(4, 120, 2), 0.4 * np.arange(0, 110, 2)
    coarse = bec_ray.score(result, 3j * field()[::2, 4::2], axes_um=axes)
    assert (coarse.matched, coarse.true, coarse.fidelity) == (4, 4, pytest.approx(1))
    for truth, words in ((abs(field()), "complex field"), (field()[1:], "Give axes_um")):
        with pytest.raises(InputError, match=words):
            bec_ray.score(result, truth)


def test_a_certified_thermal_gas_scores_well_up_to_its_overall_sign(thermal_modes):
    for psi in pgpe.render(thermal_modes[:3], (128, 128), 0.125):
        result = bec_ray.reconstruct(abs(psi) ** 2, pixel_x0=0.125)
        for truth in (psi, psi.conj()):
            found = bec_ray.score(result, truth)
            # A pair that is closer than a pixel shows on one grid and not on another.
            assert min(found.recall, found.precision) > 0.95 and found.charge_accuracy == 1
            assert found.fidelity > 0.999 and found.true > 0.85 * len(result.vortices)
