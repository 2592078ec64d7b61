"""The shipped VAEs on fresh simulated shots: ranks, generation, solitons, a quench and the drift.

OMP_NUM_THREADS=1 python benchmarks/vae_probes.py
"""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import spearmanr

import bec_ray
from bec_ray import sine_gordon as sg
from bec_ray.inference import vae_paper as paper
from bec_ray.inference.vae_paper import roc_curve
from bec_ray.latent.model import load_model
from bec_ray.latent.reference import FIT_NOISE_RAD, SCANS, reference_set

SEED, SHOTS = 3, 20_000


def ranks() -> None:
    print("Rank correlation with Q: the latent, and the plain mean of cos φ")
    changes: list[dict[str, Any]] = [
        {}, {"pixels": 16}, {"pixels": 128}, {"fit_noise_rad": 0}, {"fit_noise_rad": 0.1},
        {"lambda_t_um": 12}, {"psf_um": 3.3},
    ]  # fmt: skip
    for change in changes:
        settings = [replace(each, **change) for each in SCANS["q"].settings]
        shots = [sg.simulate(each, 1000, SEED, stream=n).phase for n, each in enumerate(settings)]
        print(f"  {change or 'as trained'}: {rank_line(np.concatenate(shots))}")
    pictures = [
        sg.simulate_pictures(each, 500, SEED + n)[0] for n, each in enumerate(SCANS["q"].settings)
    ]
    print(f"  the whole chain: {rank_line(sg.fit_fringes(np.concatenate(pictures), 2.0).phase)}")
    fresh = reference_set("both", SEED)
    code = bec_ray.encode(fresh.phase, 2, 3, setting=fresh.setting, model="grouped")
    labels = np.array([(each.q, each.lambda_t_um) for each in SCANS["both"].settings])
    table = spearmanr(code.mean, labels[fresh.setting]).statistic[:-2, -2:]
    print(f"  grouped, each neuron with Q and λ_T: {table.round(2).tolist()}")
    start = time.process_time()
    bec_ray.encode(fresh.phase, 2, 3)
    print(
        f"  encoding takes {1e6 * (time.process_time() - start) / len(fresh.phase):.1f} µs a shot"
    )


def rank_line(phase: np.ndarray) -> str:
    code, order = bec_ray.encode(phase, 2, 3), np.repeat(np.arange(8), len(phase) // 8)
    found = (
        spearmanr(x, order, nan_policy="omit").statistic for x in (code.latent, code.coherence)
    )
    return "{:.3f}, {:.3f}; median latent {:+.2f}".format(*found, np.nanmedian(code.latent))


def generation() -> None:
    print("Generated against data: the histogram's total variation; the ratios of the drift at")
    print("1 rad and of the diffusion; the correlation's largest gap; M⁽⁴⁾ generated, and of data")
    for name in ("single", "grouped"):
        model = load_model(name)
        for q in (0.5, 1.5, 3.0, 4.0, 6.0, 10.0):
            data = sg.sample(q, shots=SHOTS, seed=SEED, fit_noise_rad=FIT_NOISE_RAD)
            code = bec_ray.encode(data, 2, 3, model=model)
            z = code.mean.mean(0) if name == "grouped" else model.latent_at(code.coherence.mean())
            made = model.generate(z, SHOTS, seed=SEED)
            a, b = paper.curves_of(made), paper.curves_of(data)
            variation = np.abs(a.histogram.y.value - b.histogram.y.value).sum() * np.pi / 41
            drifts = [each.drift @ np.sin([1, 2]) for each in (a, b)]
            gap = np.abs(a.correlation.y.value - b.correlation.y.value).max()
            moments = [sg.fourth_moment(each, resamples=10).value for each in (made, data)]
            print(
                f"  {name}, Q = {q:g} ({code.coherence.mean():.2f}): {variation:.3f}; "
                f"{drifts[0] / drifts[1]:.2f} ({drifts[0]:.4f}, {drifts[1]:.4f}), "
                f"{np.diff(made).var() / np.diff(data).var():.2f}; {gap:.3f}; "
                f"{moments[0]:.2f}, {moments[1]:.2f}"
            )


def solitons() -> None:
    print("0.3 solitons a shot. ROC areas; then found and false alarms, of flags and of a count")
    for q in paper.COOLED_QS:
        cooled = sg.fast_cooled(
            q, solitons_per_shot=0.3, shots=SHOTS, seed=SEED, fit_noise_rad=FIT_NOISE_RAD
        )
        code, truth = bec_ray.encode(cooled.phase, 2, 3), cooled.solitons > 0
        scores = code.latent, np.abs(code.winding), -code.coherence
        areas = ", ".join(f"{roc_curve(each, truth).area:.3f}" for each in scores)
        rates = "; ".join(
            f"{flags[truth].mean():.1%}, {flags[~truth].mean():.1%}"
            for flags in (code.flag_solitons().flagged, np.rint(code.winding) != 0)
        )
        print(f"  Q = {q:g}: latent, winding, cos φ: {areas}; {rates}")


def quench() -> None:
    print("Quench to Q = 4: ⟨cos φ⟩; the median latent and M⁽⁴⁾, each beside a thermal state's; p")
    found = paper.after_quench(load_model(), 5000, SEED)
    for time_ms in (0.0, 2.0, 8.0, 20.0, 40.0):
        n = paper.HOLD_MS.index(time_ms)
        shots = sg.quench(4.0, hold_ms=[time_ms], seed=SEED)[0]
        print(
            f"  {time_ms:g} ms: {found.moments['quench'][0].value[n]:.2f};",
            *(f"{each.value[n]:.2f}" for each in found.latents.values()),
            *(f"{each[1].value[n]:.2f}" for each in found.moments.values()),
            f"; {bec_ray.infer(shots, 2, 3)}",
        )


def drift() -> None:
    for q, lambda_t_um in ((1.5, 25), (3, 25), (3, 12), (6, 25)):
        shots = sg.sample(q, lambda_t_um, 2000, seed=SEED, fit_noise_rad=FIT_NOISE_RAD)
        print(f"Q = {q}, λ_T = {lambda_t_um} µm.", bec_ray.infer(shots, 2, 3).drift().summary())


if __name__ == "__main__":
    for part in (ranks, generation, solitons, quench, drift):
        part()
