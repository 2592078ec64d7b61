import numpy as np
import pytest
import torch
from torch.nn import functional

from bec_ray import sine_gordon as sg
from bec_ray.latent.layers import Convolution, pool
from bec_ray.latent.light_net import autocovariance
from bec_ray.latent.vae import VAE

FAMILIES = ("paper", "light")


def build(family, channels=1):
    torch.manual_seed(0)
    shots = sg.sample(3.0, shots=64 * channels, fit_noise_rad=0.03).reshape(64, channels, -1)
    return VAE(family, 6, autocovariance(shots.transpose(0, 2, 1)))


def shots(count, pixels=35, channels=1):
    phase = sg.sample(2.0, shots=count * channels, pixels=pixels, fit_noise_rad=0.03)
    return torch.tensor(phase, dtype=torch.float32).view(count, 1, channels, pixels).mT


@pytest.mark.parametrize(("family", "field"), [("paper", 23), ("light", 6)])
def test_a_pixel_is_predicted_from_its_receptive_field_alone(family, field):
    phase = shots(16, pixels=64).requires_grad_()
    build(family).predict(phase, torch.randn(16, 6))[40].square().sum().backward()
    assert phase.grad.abs().sum((0, 1, 3)).nonzero().ravel().tolist() == list(range(40 - field, 40))


def test_the_paper_preset_has_the_shapes_of_table_1():
    model, sizes = build("paper"), {}
    for name in ("encoder.convolutions", "encoder", "encoder.hidden", "encoder.last",
                 "decoder.hidden", "decoder.upsampling", "decoder"):  # fmt: skip
        model.get_submodule(name).register_forward_hook(
            lambda _, __, output, name=name: sizes.update({name: tuple(output.shape)})
        )
    mean, log_variance = model.encode(shots(5))
    model.predict(shots(5), mean)
    assert list(sizes.values()) == [
        (27, 5, 16), (5, 512), (5, 100), (5, 12), (5, 512), (35, 5, 6), (35, 5, 2)
    ]  # fmt: skip
    assert not log_variance.any()
    first = model.encoder.hidden[0].weight
    assert first.std().item() == pytest.approx((2 / 200) ** 0.5, rel=0.02)  # Kaiming, fan-out


def test_the_layers_are_torchs_own():
    x = torch.randn(27, 3, 4)
    plain, transposed = Convolution(4, 5, 4, 2), Convolution(4, 5, 3, transposed=True)
    usual = x.permute(1, 2, 0)
    for ours, theirs in (
        (plain(x), functional.conv1d(usual, plain.weight, dilation=2)),
        (
            transposed(x),
            functional.conv_transpose1d(usual, transposed.weight.flip(2).transpose(0, 1)),
        ),
        (pool(x, 16)[:16], functional.adaptive_avg_pool1d(usual, 16)),
        (pool(x, 16)[16:], functional.adaptive_max_pool1d(usual, 16)),
    ):
        torch.testing.assert_close(ours.permute(1, 2, 0), theirs)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("pixels", "channels"), [(16, 1), (128, 1), (35, 2)])
def test_any_length_and_channels_train_and_generate(family, pixels, channels):
    model, phase = build(family, channels), shots(4, pixels, channels).reshape(2, 2, pixels, -1)
    mean, log_variance = model.encode(phase)
    (log_variance.sum() - model.log_likelihood(phase, mean).sum()).backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in model.parameters())
    assert model.generate(mean, pixels, np.random.default_rng(0)).shape == (2, pixels, channels)


@pytest.mark.parametrize("family", FAMILIES)
def test_generation_draws_from_the_distribution_that_training_scores(family):
    model, z = build(family, channels=2), torch.randn(8, 6) / 2
    phase = model.generate(z, 35, np.random.default_rng(1))
    mean, log_sigma = model.predict(phase[:, None], z).detach().chunk(2, dim=-1)
    noise = (phase.diff(dim=1).transpose(0, 1) - mean[1:]) / log_sigma[1:].exp()
    drawn = np.random.default_rng(1).standard_normal((35, 8, 2), np.float32)
    np.testing.assert_allclose(noise, drawn[1:], atol=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_likelihood_is_normalised(family):
    first, step = torch.meshgrid(
        torch.arange(48) * 2 * torch.pi / 48, torch.linspace(-6, 6, 241), indexing="ij"
    )
    phase = torch.stack([first, first + step], dim=-1).view(1, -1, 2, 1)
    model = build(family)
    condition = model.decoder.condition
    model.decoder.condition = lambda z, count, _: condition(z, count, 16)
    with torch.no_grad():
        density = model.log_likelihood(phase, torch.randn(1, 6) / 2).exp()
    assert density.sum().item() * (2 * torch.pi / 48) * 0.05 == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_group_pools_its_shots_in_any_order(family):
    model, phase = build(family), shots(4).reshape(1, 4, 35, 1)
    torch.testing.assert_close(model.encode(phase), model.encode(phase.flip(1)))
    torch.testing.assert_close(model.encode(phase[:, [0, 0]]), model.encode(phase[:, :1]))
    assert not torch.allclose(model.encode(phase)[0], model.encode(phase[:, :1])[0])
