"""Active neurons and rank correlations over restarts of the VAE, trained under Ray Tune.

    OMP_NUM_THREADS=1 python benchmarks/vae_restarts.py FOLDER [CASE...]

Every figure is measured on fresh simulated shots, which no restart was trained or chosen on.
The runs are kept in FOLDER, and a repeated command resumes them.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from bec_ray.distributed.searches import tune_vae
from bec_ray.distributed.start import ray_session
from bec_ray.distributed.sweeps import Placement
from bec_ray.latent.config import GROUP_SIZE, VaeConfig
from bec_ray.latent.model import ACTIVE_NATS, load_model
from bec_ray.latent.reference import SCANS, reference_set
from bec_ray.latent.restarts import choose_restart, neuron_terms
from bec_ray.latent.task import prepare_task

GROUPED = {"group_size": GROUP_SIZE}
# For each case: what varies, the config, the values of β (none for the default), and the restarts.
CASES = {
    "beta": ("q", {"training": {"seed": 100}}, (0.3, 0.6, 0.9, 1.2, 1.5, 2, 3), 2),
    "single": ("q", {}, (), 20),
    "nothing": ("nothing", GROUPED, (), 20),
    "q": ("q", GROUPED, (), 20),
    "both": ("both", GROUPED, (), 20),
    "paper": ("q", {"preset": "paper"}, (), 20),
}


def measure(name: str, folder: Path) -> None:
    varied, settings, betas, restarts = CASES[name]
    config = VaeConfig.from_dict(settings)
    prepared = prepare_task(config, reference_set(varied, seed=1))
    sweep = tune_vae(*prepared, folder / name, Placement(1), betas=betas, restarts=restarts)
    rows = [trial.result for trial in sweep.trials if trial.result]
    fresh, scan, size = reference_set(varied, seed=2), SCANS[varied], config.group_size
    whole = np.arange(len(fresh.phase)) % scan.shots < scan.shots // size * size
    phase = fresh.phase[whole].astype(np.float32).reshape(-1, size, scan.pixels, 1)
    labels = np.array([(each.q, each.lambda_t_um) for each in scan.settings])
    labels = labels[fresh.setting[whole][::size], : ["nothing", "q", "both"].index(varied)]
    group = np.repeat(np.arange(len(phase)), size)
    print(f"{name}: {config.preset}, groups of {size}, varied: {varied}")
    if varied != "nothing":
        plain = spearmanr(np.cos(phase).mean(axis=(1, 2, 3)), labels[:, 0]).statistic
        print(f"  the plain mean of cos φ has a rank correlation with Q of {plain:.3f}")
    for beta in sorted({row["beta"] for row in rows}):
        terms, ranks = [], []
        for row in (row for row in rows if row["beta"] == beta):
            model = load_model(folder / name / row["folder"])
            terms.append(np.sort(neuron_terms(model, phase)[0])[::-1])
            mean = model.posterior(phase.reshape(-1, scan.pixels, 1), group)[0]
            ranks.append([spearmanr(mean[:, n], x).statistic for n, x in enumerate(labels.T)])
        counts = Counter(int(np.sum(each > ACTIVE_NATS)) for each in terms)
        print(f"  β = {beta:g}: restarts by their active neurons {dict(counts)}")
        print(f"    KL of the strongest three: {span(np.array(terms)[:, :3])}")
        print(
            f"    rank correlation of neuron 1 with Q, and of 2 with λ_T: {span(np.array(ranks))}"
        )
    if betas and (best := choose_restart(rows)):
        print(f"  chosen on held-out shots: β = {best['beta']:g}")
    sys.stdout.flush()


def span(values: np.ndarray) -> str:
    return ", ".join(f"{column.min():.3f} to {column.max():.3f}" for column in values.T)


if __name__ == "__main__":
    with ray_session(cpus=1):
        for case in sys.argv[2:] or CASES:
            measure(case, Path(sys.argv[1]))
