from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr

import bec_ray
from bec_ray import sine_gordon as sg
from bec_ray.core.errors import InputError
from bec_ray.latent.config import VaeConfig
from bec_ray.latent.model import load_model
from bec_ray.latent.reference import reference_set
from bec_ray.latent.restarts import choose_restart
from bec_ray.latent.task import prepare_task
from bec_ray.training.run import train


def trained(folder, inputs, stop_at=None, **settings):
    config = VaeConfig.from_dict(settings)
    return train(*prepare_task(config, inputs), folder, stop_at=stop_at)


def test_the_defaults_find_one_neuron_that_falls_with_q(tmp_path):
    model = load_model(trained(tmp_path, reference_set("q", 10)))
    fresh = reference_set("q", 11)
    assert model.active == 1
    latent = bec_ray.encode(fresh.phase, 2, 3, model=model).latent
    assert spearmanr(latent, fresh.setting).statistic < -0.8


def test_grouped_phases_get_groups_of_16_unless_a_size_is_given():
    assert (VaeConfig.grouped().group_size, VaeConfig.grouped().beta) == (16, 3)
    assert [VaeConfig.grouped(group_size=size).group_size for size in (1, 8)] == [1, 8]


@pytest.mark.parametrize(("varied", "count"), [("nothing", 0), ("q", 1), ("both", 2)])
def test_groups_count_the_parameters(tmp_path, varied, count):
    weights = trained(tmp_path, reference_set(varied, 10), group_size=16, training={"steps": 400})
    assert load_model(weights).active == count
    if not count:
        with pytest.raises(InputError, match="no active neuron"):
            bec_ray.encode(sg.sample(3.0), 2, 3, model=weights)


@pytest.mark.parametrize("preset", ["tiny", "paper"])
def test_a_paused_run_resumes_to_the_same_weights(tmp_path, preset):
    inputs, settings = reference_set("q", 0), {"steps": 4, "batch_size": 32}
    whole = trained(tmp_path / "whole", inputs, preset=preset, training=settings)
    assert trained(tmp_path / "parts", inputs, 2, preset=preset, training=settings) is None
    parts = trained(tmp_path / "parts", inputs, preset=preset, training=settings)
    states = [load_model(each).network.state_dict() for each in (parts, whole)]
    torch.testing.assert_close(*states, rtol=0, atol=0)
    if preset == "paper":
        with pytest.raises(InputError, match="shots of 35 pixels, not 40"):
            bec_ray.encode(sg.sample(3.0, pixels=40), 2, 3, model=whole)


def test_two_channels_of_a_labs_own_length_and_no_stated_blur(tmp_path):
    phase = np.concatenate([sg.sample(q, shots=1200, pixels=20, pixel_um=3.0) for q in (1, 8)])
    inputs = replace(
        reference_set("q", 0), phase=phase.reshape(-1, 2, 20), setting=np.repeat([0, 1], 600),
        pixel_um=3.0, psf_um=None,
    )  # fmt: skip
    weights = trained(tmp_path, inputs, channels=2, training={"steps": 150, "batch_size": 64})
    latent = bec_ray.encode(inputs.phase, 3.0, model=weights).latent
    assert latent[:600].mean() > latent[600:].mean() + 0.5
    assert load_model(weights).generate(0.0, shots=3).shape == (3, 2, 20)


def test_groups_hold_one_setting_and_validation_shots_are_held_out():
    inputs = reference_set("q", 0)
    marked = np.outer(np.arange(8000.0) / 4000, np.arange(35) > 0)  # each shot's first step
    task, *tables = prepare_task(VaeConfig(group_size=16), replace(inputs, phase=marked))
    steps = (np.diff(task.unpack(each)["phase"][..., 0])[..., 0] for each in tables)
    rows, held_out = (np.rint(each * 4000) for each in steps)
    assert not np.ptp(rows // 1000, axis=1).any()
    assert not np.intersect1d(rows, held_out).size


@pytest.mark.parametrize(
    ("settings", "shape", "message"),
    [
        ({}, (100, 35), "at least 200 shots"),
        ({}, (300, 15), "at least 16 pixels"),
        ({}, (300, 1025), "up to 1024 pixels"),
        ({"group_size": 200}, (300, 35), "fewer than two groups"),
        ({"preset": "large"}, (300, 35), "preset"),
        ({"beta": -1}, (300, 35), "beta must be at least 0"),
    ],
)
def test_what_cannot_be_trained_is_refused(settings, shape, message):
    inputs = replace(reference_set("q", 0), phase=np.zeros(shape), setting=np.zeros(shape[0]))
    with pytest.raises(InputError, match=message):
        prepare_task(VaeConfig.from_dict(settings), inputs)


def test_beta_is_chosen_in_the_middle_of_a_range_with_one_count():
    def rows(counts):
        return [
            {"beta": beta, "active": n, "loss": -seed} | {f"kl_{k}": 0 for k in range(6)}
            for beta, each in counts.items()
            for seed, n in enumerate(each)
        ]

    counts = {0.1: (6, 6), 0.5: (3, 1), 1: (1, 1), 1.2: (1, 1), 1.5: (1, 1)}
    best = choose_restart(rows(counts | dict.fromkeys((3, 5, 9, 20), (0, 0))))
    assert (best["beta"], best["loss"]) == (1.2, -1)
    assert choose_restart(rows({0.1: (6, 6), 3: (0, 0)}))["active"] == 0
    assert choose_restart(rows({1: (1, 2)})) is None
