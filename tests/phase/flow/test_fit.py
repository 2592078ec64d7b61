"""The flow fit, on simulated clouds and on what is not one."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import zoom
from skimage import data

from bec_ray import pgpe, read_image
from bec_ray.core.experiment import Experiment
from bec_ray.imaging.camera import Camera
from bec_ray.phase.flow.fit import FlowFit
from bec_ray.phase.observation import Observation
from bec_ray.phase.result import Reconstruction
from bec_ray.scenes.cold import ColdScene
from bec_ray.scenes.cold_states import moving_state
from bec_ray.scenes.scores import VortexCounts, fidelity, relative_hits

CAMERA = Camera(0.1)


def fit(case=None, image=None, weights=None, camera=None, trapped=True, **options):
    options |= {} if trapped else {"experiment": Experiment()}
    image = case.image if image is None else image
    return FlowFit(Observation(image, camera or case.camera, weights, **options)).result


def assert_all_right(case, result):
    counts = case.count(result.vortices)
    assert counts.true == counts.found == counts.right_charges > 1


def assert_places_only(case, result, least=1.0):
    assert case.count(result.vortices).recall >= least
    assert not result.vortices["charge"].to_numpy().any()
    assert result.vortices["confidence"].to_numpy().max() < 0.8
    assert np.isnan(result.psi).all() and result.details["omega"] is None


def assert_nothing(result):
    assert result.verdict == "undetermined" and result.reason.endswith(".")
    assert len(result.vortices) == 0 and np.isnan(result.psi).all()


@pytest.mark.parametrize("noise", [0, 0.1])
def test_another_programs_rotating_condensate(shared_data, noise):
    field = np.loadtxt(shared_data / "rotating_condensate" / "4vortex_init.dat", dtype=complex)
    field = field.reshape(257, 257)
    density = abs(field) ** 2
    image = density + np.random.default_rng(0).normal(0, noise * density.max(), density.shape)
    result = fit(image=image, camera=Camera(0.05))
    assert result.verdict == "estimated" and result.vortices["charge"].to_pylist() == [1] * 4
    assert result.details["omega"] == pytest.approx(0.71, abs=0.03)
    assert result.details["c_nl"] == pytest.approx(100, rel=0.25)
    assert fidelity(result.psi, field) > 0.95


@pytest.mark.parametrize("count", [2, 7, 30])
@pytest.mark.parametrize(("camera", "noise"), [(CAMERA, 0), (Camera(0.15, 0.15, True), 0.05)])
def test_a_rotating_ground_state_gives_every_core_and_charge(lattices, count, camera, noise):
    state = lattices[count]
    case = ColdScene(state, camera, noise)
    result = fit(case)
    assert_all_right(case, result)
    assert result.details["omega"] == pytest.approx(abs(state.omega), abs=0.03)
    assert result.details["trap_aspect"] == pytest.approx(state.aspect, abs=0.05)
    assert result.details["c_nl"] == pytest.approx(state.c_nl, rel=0.2)
    assert fidelity(result.psi, case.psi) > 0.85


def test_a_known_rotation_fixes_the_sign_of_everything(lattices):
    state = lattices[7]
    case, sense = ColdScene(state, CAMERA), int(np.sign(state.omega))
    result, reverse = fit(case, rotation=sense), fit(case, rotation=-sense)
    assert set(result.vortices["charge"].to_pylist()) == {sense}
    assert result.absolute and not fit(case).absolute
    assert result.details["omega"] == pytest.approx(state.omega, abs=0.03)
    assert np.allclose(reverse.psi, result.psi.conj())
    down, across = np.gradient(case.psi, CAMERA.pixel_x0)
    current = (case.psi.conj() * np.array([across, down])).imag
    error = abs(case.psi) ** 2 * result.phase_gradient - current
    assert np.linalg.norm(error) < 0.1 * np.linalg.norm(current)


def test_moving_vortices_of_mixed_sign(moving):
    cases = [ColdScene(state, CAMERA) for state in moving]
    tables = [fit(case).vortices for case in cases]
    counts = sum(map(ColdScene.count, cases, tables, strict=True), VortexCounts())
    hits = np.concatenate(
        [
            relative_hits(t["charge"].to_numpy(), t["confidence"].to_numpy(), case.true_charges(t))
            for case, t in zip(cases, tables, strict=True)
        ]
    )
    for table in tables:
        assert ((table["charge"].to_numpy() != 0) == (table["confidence"].to_numpy() >= 0.8)).all()
    assert (hits > 0).sum() >= 0.95 * np.count_nonzero(hits) > 35
    assert min(counts.recall, counts.precision) >= 0.95 and counts.colouring > 0.8


def test_cores_are_found_through_noise_and_blur_and_no_charge_is_claimed(moving):
    cases = [ColdScene(state, Camera(0.15, 0.15), 0.08) for state in moving[1::2]]
    results = [fit(case) for case in cases]
    counts = sum((c.count(r.vortices) for c, r in zip(cases, results, strict=True)), VortexCounts())
    assert min(counts.recall, counts.precision) > 0.85
    for result in results:
        assert not result.vortices["charge"].to_numpy().any() and np.isnan(result.psi).all()


def test_units_masks_a_halo_and_noise_that_grows_with_density(lattices, tmp_path):
    case, random = ColdScene(lattices[7], CAMERA), np.random.default_rng(2)
    x, y = case.axes
    image = case.density + 0.2 * np.exp(-(x**2 + y[:, None] ** 2) / 72) + 0.01 * x
    image = 3e12 * (random.poisson(200 * (image + 0.2)) / 200 - 5)
    weights = 1e-9 * (random.random(image.shape) > 0.05)
    result = fit(case, np.where(weights > 0, image, np.nan), weights)
    assert_all_right(case, result)
    assert (abs(result.psi) ** 2).sum() == pytest.approx(3e12 * case.density.sum(), rel=0.1)
    result.save(tmp_path / "shot.npz")
    assert Reconstruction.load(tmp_path / "shot.npz").details == result.details


def test_no_field_is_given_where_a_mask_could_hide_a_vortex(lattices):
    case = ColdScene(lattices[7], CAMERA)
    whole = fit(case)
    rows, columns = np.indices(case.image.shape)
    seen = np.hypot(columns - whole.centre[0] - 3, rows - whole.centre[1]) > 9
    assert np.isfinite(whole.psi).all() and np.isnan(fit(case, weights=1.0 * seen).psi).all()


def test_a_large_frame_is_binned_without_moving_the_cores(lattices):
    case = ColdScene(lattices[7], Camera(0.02))
    assert_all_right(case, fit(case))


def test_after_flight_the_places_need_no_scale(lattices):
    case = ColdScene(lattices[30].released(np.random.default_rng(3)), Camera(0.2), 0.05)
    assert_places_only(case, fit(case, camera=Camera(1.0), trapped=False))


@pytest.fixture(scope="module")
def rippled(moving):
    state = replace(moving[-1], damping=0.0)
    state = state.imprinted(np.array([1.1, -1.1]) + 0.05j, np.array([1, -1]), core=0)
    state = state.later(0.5).flown(1.2, axial=8)
    case = ColdScene(state, Camera(0.15, 0.1), 0.05)
    return case, fit(case, camera=Camera(1.0, 0.1 / 0.15), trapped=False)


def test_the_deep_ripples_of_a_flight_are_not_taken_for_a_thermal_gas(rippled):
    result = rippled[1]
    assert result.verdict == "estimated" and result.details["roughness"] > 0.3
    assert len(result.vortices) > 0 and not result.vortices["charge"].to_numpy().any()


@pytest.mark.xfail(reason="The core finder places only half of these within a pixel.")
def test_cores_among_deep_ripples_are_placed_within_a_pixel(rippled):
    assert_places_only(*rippled, least=0.7)


def test_outside_the_model_there_are_places_without_charges(lattices, moving):
    case = ColdScene(lattices[7], CAMERA, 0.01)
    assert_places_only(case, fit(case, camera=Camera(0.125)))
    assert_places_only(case, fit(case, case.thick_image()))
    box = ColdScene(moving_state(np.random.default_rng(4), 8, damping=0.03, box=True), CAMERA)
    assert_places_only(box, fit(box))
    case = ColdScene(moving[2], CAMERA)
    assert_places_only(case, fit(case, case.thick_image()))


def test_a_lattice_of_bent_lines_in_3d_gives_its_cores_and_no_wrong_charge(lattices):
    case = ColdScene(lattices[7], CAMERA, 0.01)
    vortices = fit(case, case.column_image()).vortices
    assert len(vortices) == 7 and len(set(vortices["charge"].to_pylist()) - {0}) <= 1


@pytest.mark.parametrize("noise", [0, 0.03, 0.2])
def test_a_cloud_without_vortices_gives_none(noise):
    result = fit(ColdScene(moving_state(np.random.default_rng(5), 0), CAMERA, noise))
    assert (result.verdict, len(result.vortices)) == ("estimated", 0)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_thermal_cloud_is_refused(thermal_modes, noise):
    for density in abs(pgpe.render(thermal_modes[:2], (160, 160), 0.1)) ** 2:
        image = density / density.max() + np.random.default_rng(6).normal(0, noise / 3, (160, 160))
        assert_nothing(fit(image=image, camera=CAMERA))


def test_what_is_no_cloud_is_refused(lattices):
    random, x = np.random.default_rng(7), np.linspace(-2.5, 2.5, 120)
    fringes = np.exp(-(x**2) - x[:, None] ** 2) * (1 + 0.9 * np.cos(12 * x))
    noise = random.normal(size=(90, 70))
    others = [noise, zoom(noise[:12, :12], 9), fringes, data.camera()[::2, ::2] * 1.0, noise[:3]]
    others += [np.ones((50, 50)), np.full((50, 50), np.nan), -ColdScene(lattices[7], CAMERA).image]
    for image in others:
        for trapped in (True, False):
            assert_nothing(fit(image=image, camera=CAMERA, trapped=trapped))


def test_a_real_shot_without_vortices_gives_none(shared_data):
    image = read_image(next((shared_data / "absorption_fits").glob("*.fits")))
    for trapped in (True, False):
        assert len(fit(image=image, camera=CAMERA, trapped=trapped).vortices) == 0
