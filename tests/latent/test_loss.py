import math

import pytest
import torch

from bec_ray.latent.task import information_terms, kl_divergence


def test_the_kl_term_is_that_of_two_gaussians():
    mean, log_variance = torch.tensor([0.0, 1.5, -0.3]), torch.tensor([0.0, -2.0, 0.7])
    posterior = torch.distributions.Normal(mean, (log_variance / 2).exp())
    expected = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0.0, 1.0))
    torch.testing.assert_close(kl_divergence(mean, log_variance), expected)


@pytest.mark.parametrize("correlation", [0.0, 0.9])
def test_information_terms_of_gaussians_with_a_known_answer(correlation):
    torch.manual_seed(0)
    between, within = torch.tensor([[1, correlation], [correlation, 1]]), 0.25
    total, found = between + within * torch.eye(2), []
    for _ in range(40):
        mean = torch.randn(512, 2) @ torch.linalg.cholesky(between).T
        z = mean + math.sqrt(within) * torch.randn_like(mean)
        found.append(information_terms(z, mean, torch.full_like(z, math.log(within)), 8000))
    information, dependence = torch.tensor(found).mean(0).tolist()
    assert information == pytest.approx(total.logdet().item() / 2 - math.log(within), abs=0.04)
    assert dependence == pytest.approx(math.log(1 + within) - total.logdet().item() / 2, abs=0.025)


def test_sharp_posteriors_carry_the_information_of_the_whole_data_set():
    mean = torch.arange(8.0, dtype=torch.float64)[:, None]
    information, _ = information_terms(mean, mean, torch.full_like(mean, -8), rows=1000)
    assert information.item() == pytest.approx(math.log(1000))


def test_the_gradient_of_the_information_terms():
    torch.manual_seed(0)
    values = [torch.randn(5, 3, dtype=torch.float64, requires_grad=True) for _ in range(3)]
    assert torch.autograd.gradcheck(lambda *each: information_terms(*each, 40), values)
