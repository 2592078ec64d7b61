"""The VAE's training and generation, beside SPIVAE's, in CPU time on one thread.

    OMP_NUM_THREADS=1 python benchmarks/vae_speed.py

SPIVAE (PyPI `spivae`) is no dependency of bec-ray: install it in an environment of its own. Both
train Table 1's model on the same simulated batches of 512 shots, with the total-correlation loss
and Adam, in turns. SPIVAE runs in a bare loop, which spares it fastai's overhead.
"""

import time
from collections.abc import Callable

import numpy as np
import torch
from SPIVAE.models import VAEWaveNet
from SPIVAE.utils import BtcvaeLoss

from bec_ray.latent.config import VaeConfig
from bec_ray.latent.reference import reference_set
from bec_ray.latent.task import prepare_task
from bec_ray.sine_gordon import wrap
from bec_ray.training.step import Learner

BATCH, ROUNDS, STEPS = 512, 8, 5


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    start = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - start) / repeats


def main() -> None:
    inputs, rng = reference_set("q", seed=0), np.random.default_rng(0)
    learners = {}
    for preset in ("paper", "light"):
        config = VaeConfig.from_dict({"preset": preset, "training": {"batch_size": BATCH}})
        learners[preset] = Learner(prepare_task(config, inputs)[0], 1000, torch.device("cpu"))
    peer = VAEWaveNet(
        res_kernel_size=4, layer_size=3, use_pad=True, nf=[16] * 4, encoder=[200, 100],
        decoder=[100, 200], o_dim=35, avg_size=16,
    )  # fmt: skip
    loss = BtcvaeLoss(peer.receptive_field, c=6, use_pad=True)
    optimiser = torch.optim.Adam(peer.parameters(), 1e-4)

    def batch() -> np.ndarray:
        return inputs.phase[rng.integers(len(inputs.phase), size=BATCH)].astype(np.float32)

    def peer_step() -> None:
        phase = batch()
        increments = torch.from_numpy(np.diff(phase, prepend=phase[:, :1]))
        optimiser.zero_grad()
        loss(peer(torch.from_numpy(wrap(phase))[:, None]), increments[..., None]).backward()
        optimiser.step()

    steps = {"SPIVAE": peer_step} | {
        name: lambda each=each: each.train_step({"phase": batch()[:, None, :, None]})
        for name, each in learners.items()
    }
    models = {"SPIVAE": peer} | {name: each.model for name, each in learners.items()}
    rounds = np.array(
        [[seconds(step, STEPS) for step in steps.values()] for _ in range(ROUNDS + 1)]
    )
    print(f"A training step of {BATCH} shots: the median of {ROUNDS} rounds, and the ratio's range")
    for (name, model), times in zip(models.items(), rounds[1:].T, strict=True):
        weights, ratio = sum(p.numel() for p in model.parameters()), rounds[1:, 0] / times
        print(
            f"  {name:7} {weights:7} weights {1e3 * np.median(times):6.1f} ms "
            f"{np.median(ratio):5.1f} times ({ratio.min():.1f} to {ratio.max():.1f})"
        )
    print("Generating 1000 shots")
    condition = torch.zeros(1000, 6, 35 + peer.receptive_field + 1)
    print(f"  SPIVAE  {seconds(lambda: peer.sample_batch(1000, 1000, 35, condition)):.3f} s")
    for name, each in learners.items():
        taken = seconds(lambda each=each: each.model.generate(torch.zeros(1000, 6), 35, rng), 3)
        print(f"  {name:7} {taken:.3f} s")


if __name__ == "__main__":
    main()
