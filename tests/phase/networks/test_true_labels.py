"""Everything after the networks, given the true labels in place of their output."""

import numpy as np
import pytest
import torch

from bec_ray.core.vortices import windings
from bec_ray.pgpe import render
from bec_ray.phase.networks.colouring import colour_borders
from bec_ray.phase.networks.config import Thresholds
from bec_ray.phase.networks.cores import charges_by_circulation, find_cores, suppress, verify_cores
from bec_ray.phase.networks.flow import current, integrate
from bec_ray.phase.networks.labels import MARGIN, inner, make_labels, phase_steps
from bec_ray.phase.networks.restoration import potential, resample
from bec_ray.phase.networks.window import Window
from bec_ray.scenes.scores import VortexCounts, fidelity
from bec_ray.scenes.thermal import PIXEL_X0


def perfect(case):
    """The window of a case, the maps that perfect networks would give, and the true steps."""
    psi = torch.from_numpy(case.psi)[None]
    maps = {name: label[0].numpy() for name, label in make_labels(psi).items()}
    maps["product"] = 8 * maps["product"] - 4
    mask = inner(potential(256, (127.5, 127.5))) < 7.5**2 / 2
    window = Window({"density": 100 * abs(case.psi) ** 2, "error": 0}, mask, (MARGIN, MARGIN), 1.0)
    return window, maps, inner(phase_steps(psi)[0].numpy()) * mask


def test_labels_ignore_conjugation_and_mark_each_winding(cases):
    psi = torch.from_numpy(cases[0].psi)[None]
    labels, mirror = make_labels(psi), make_labels(psi.conj().resolve_conj() * 1j)
    within = inner(cases[0].mask)
    for name in labels:
        torch.testing.assert_close(
            labels[name] * torch.tensor(within), mirror[name] * torch.tensor(within)
        )
    turns = windings(cases[0].psi)[MARGIN : 1 - MARGIN, MARGIN : 1 - MARGIN]
    assert np.array_equal(labels["vortex"][0, 0].numpy()[within], abs(turns)[within])


def test_true_products_give_back_the_true_steps_and_vortices(cases):
    counts = VortexCounts()
    for case in cases[:4]:
        window, maps, truth = perfect(case)
        steps, vortices = window.decode(maps, Thresholds(), "products", seed=0)
        assert np.array_equal(steps, truth) or np.array_equal(steps, -truth)
        counts += case.count(vortices)
    assert min(counts.recall, counts.precision, counts.colouring) > 0.99


@pytest.mark.parametrize(("zoom", "lost"), [(1, 0.1), (4, 0.01)])
def test_true_borders_give_back_the_true_steps_but_for_regions_a_pixel_wide(cases, zoom, lost):
    psi = torch.from_numpy(render(cases[0].snapshot.modes, (256, 256), PIXEL_X0 / zoom))[None]
    maps = {name: label[0].numpy() for name, label in make_labels(psi).items()}
    mask = inner(cases[0].mask)
    signs = colour_borders(maps["border"], maps["magnitude"], mask, 0.5, np.random.default_rng(0))
    steps, truth = signs * maps["magnitude"], inner(phase_steps(psi)[0].numpy()) * mask
    assert min(((sign * steps - truth) ** 2).sum() for sign in (1, -1)) < lost * (truth**2).sum()


def test_true_steps_give_back_the_field_and_its_gradient(cases):
    case = cases[0]
    window, _, steps = perfect(case)
    amplitude = window.amplitude
    assert fidelity(integrate(steps, amplitude), inner(case.psi) * window.mask) > 0.9999
    within = inner(case.mask)
    found = (current(steps, amplitude) / window.density / PIXEL_X0)[:, within]
    truth = inner(case.phase_gradient)[:, within]
    assert ((found - truth) ** 2).sum() < 1e-4 * (truth**2).sum()


def test_the_papers_circulations_give_the_true_charges(cases):
    window, maps, steps = perfect(cases[0])
    x, y, sure = find_cores(maps["vortex"][0] * window.mask, 0.5, window.inputs["density"])
    counts = cases[0].count(window.vortices(x, y, charges_by_circulation(x, y, steps), sure))
    assert min(counts.recall, counts.precision, counts.colouring) > 0.97


def test_a_dip_is_no_vortex_unless_noise_could_hide_the_difference():
    x, y = np.meshgrid(*[np.arange(40.0) - MARGIN] * 2)
    wave = np.pi / 10  # so that there are zeros at x = 3.3, 13.3 and y = 5.8, 15.8
    density = np.sin(wave * (x - 3.3)) ** 2 + np.sin(wave * (y - 5.8)) ** 2
    probability = np.zeros((20, 20))
    probability[5, [3, 13]], probability[15, 3], probability[10, 3] = 0.95, 0.25, 0.6
    found = verify_cores(probability, 0.5, density, error=0)
    np.testing.assert_allclose(found[:2], [[3.3, 13.3, 3.3], [5.8, 5.8, 15.8]], atol=1e-3)
    assert list(verify_cores(probability, 0.5, density, error=0.01)[2]) == [0.95, 0.95, 0.6]


def test_a_split_core_counts_once_and_a_close_pair_twice():
    probability = np.zeros((12, 12))
    probability[1, 1:3] = 0.45, 0.4
    probability[6, 6:8] = 0.95, 0.9
    probability[11, 0] = 0.3
    row, column, confidence = suppress(probability, 0.5)
    assert list(zip(row, column, strict=True)) == [(6, 6), (6, 7), (1, 1)]
    assert confidence == pytest.approx([1, 0.85, 0.85])


@pytest.mark.parametrize(("start", "spacing"), [((-3, 5), 1), ((2.3, -1.6), 0.7), ((0, 1), 1.4)])
def test_resampling_is_exact_for_a_smooth_cloud(start, spacing):
    def cloud(x, y):
        return np.exp(-((x - 30) ** 2 + (y[:, None] - 26) ** 2) / 30)

    found = resample(cloud(np.arange(64), np.arange(56)), start, spacing, (50, 70))
    wanted = cloud(start[0] + spacing * np.arange(70), start[1] + spacing * np.arange(50))
    np.testing.assert_allclose(found, wanted, atol=1e-8)
