"""Coverage, errors, false rejections, power and time of `bec_ray.infer`, on simulated ensembles.

    OMP_NUM_THREADS=1 python benchmarks/inference.py [PART...]

The parts are strong, profile, referenced and power; `inference_gpe.py` covers the whole chain.

Q, λ_T (10 to 40 µm), the shots (50 to 2000) and the fit noise (0.01 to 0.15 rad) are drawn
log-uniformly, and shots have 35 pixels of 2 µm, blurred by 3 µm.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import kstest

import bec_ray
from bec_ray import sine_gordon as sg
from bec_ray.sine_gordon.paper import matched
from bec_ray.sine_gordon.sampler import BLOCK, block_rng, draw_fields, grid_for

SEED = 70_000


def draws(
    count: int, stream: int, qs: tuple[float, float]
) -> Iterator[tuple[sg.Setting, int, int]]:
    """A setting, its number of shots, and a seed."""
    rng = np.random.default_rng([SEED, stream])
    for number in range(count):
        q, length, shots, noise = np.exp(
            rng.uniform(np.log([qs[0], 10, 50, 0.01]), np.log([qs[1], 40, 2000, 0.15]))
        )
        setting = sg.Setting(q=q, lambda_t_um=length, fit_noise_rad=noise)
        yield setting, int(shots), SEED + 1000 * stream + number


def score(phases: np.ndarray, truth: sg.Setting, **keywords: Any) -> list[float]:
    start = time.process_time()
    state = bec_ray.infer(phases, truth.pixel_um, **{"psf_um": truth.psf_um} | keywords)
    pairs = (state.q, truth.q), (state.lambda_t_um, truth.lambda_t_um)
    return [
        *(found.low <= true <= found.high for found, true in pairs),
        *(found.value / true - 1 for found, true in pairs),
        state.equilibrium_p_value,
        time.process_time() - start,
    ]


def report(name: str, rows: Any) -> None:
    """An undetermined ensemble counts as not covered."""
    table = np.array(rows, float)
    covered, errors, chance, seconds = table[:, :2], table[:, 2:4], table[:, 4], table[:, 5]
    known = chance[~np.isnan(chance)]

    def pair(values: np.ndarray, form: str) -> str:
        return " / ".join(format(value, form) for value in values)

    print(
        f"{name} ({len(table)}); Q / λ_T: covered {pair(covered.mean(0), '.1%')}, "
        f"median bias {pair(np.nanmedian(errors, 0), '+.1%')}, "
        f"median error {pair(np.nanmedian(np.abs(errors), 0), '.1%')}\n"
        f"    p < 0.01 in {np.sum(known < 0.01)}, p < 0.1 in {np.sum(known < 0.1)}, uniform at "
        f"p = {kstest(known, 'uniform').pvalue:.2f} (KS); undetermined {len(table) - len(known)}; "
        f"median {np.median(seconds):.2f} s, longest {seconds.max():.2f} s",
        flush=True,
    )


def strong() -> None:
    cases = list(draws(100, 3, (6, 40)))
    rows = np.array([score(sg.simulate(s, shots, seed).phase, s) for s, shots, seed in cases])
    q = np.array([setting.q for setting, _, _ in cases])
    report("Q from 6 to 40", rows)
    report("Q from 6 to 12", rows[q < 12])
    report("Q from 20 to 40", rows[q > 20])


def profile() -> None:
    rows = []
    for setting, shots, seed in draws(30, 4, (1, 10)):
        truth = replace(setting, density_drop=0.5)
        rows.append(score(sg.simulate(truth, shots, seed).phase, truth))
    report("A density that halves", rows)


def referenced() -> None:
    """In turns: less the central pixel, the first, the mean, and the centre before the blur."""
    rows = []
    for setting, shots, seed in draws(40, 5, (1, 10)):
        phase, grid = sg.simulate(setting, shots, seed).phase, grid_for(setting)
        blocks = (
            draw_fields(setting, grid, block_rng(seed, 0, n)) for n in range(1 + shots // BLOCK)
        )
        ideal = np.concatenate([fields.phase[grid.points // 2] for fields in blocks])[:shots]
        reference = (phase[:, 17], phase[:, 0], phase.mean(axis=1), ideal)[seed % 4]
        rows.append(score(phase - reference[:, None], setting))
    report("Each shot less a reference", rows)


def power() -> None:
    """M⁽⁴⁾ is told the true imaging and λ_T, and held against 99 thermal ensembles."""
    print("Rejections at 1%, of 10 ensembles of 1000 shots: infer, M⁽⁴⁾; and infer's largest p")

    def moment(phases: np.ndarray) -> float:
        return float(sg.fourth_moment(phases, resamples=10).value)

    cases = {
        f"Q = {q}, solitons in {share:.1%}": sg.Setting(q=q, solitons_per_shot=-np.log1p(-share))
        for q, share in ((8, 0.05), (8, 0.01), (4, 0.05))
    } | {"20 ms after a quench to Q = 4": sg.Setting(q=4, hold_ms=20)}
    for number, (name, setting) in enumerate(cases.items()):
        ensembles = sg.simulate(setting, 10_000, SEED + number).phase.reshape(10, 1000, -1)
        thermal = matched(np.cos(ensembles).mean(), 0, 99_000, SEED - 1, max_q=9)
        null = [moment(each) for each in thermal.reshape(99, 1000, -1)]
        # Solitons raise M⁽⁴⁾ and the quench lowers it; each is tested on its own side.
        sign = -1 if setting.hold_ms else 1
        by_moment = sum(sign * moment(each) > max(sign * np.array(null)) for each in ensembles)
        flight = 0 if number else None  # the first case with every default; the rest as M⁽⁴⁾ is
        states = [bec_ray.infer(each, 2, 3, tof_ms=flight) for each in ensembles]
        chances = np.array([each.equilibrium_p_value for each in states])
        print(f"  {name}: {np.sum(chances < 0.01)}, {by_moment}; {chances.max():.4f}", flush=True)


if __name__ == "__main__":
    bec_ray.infer(sg.sample(3.0, shots=20), 2, 3, tof_ms=0)  # loads the compiled code
    parts = {part.__name__: part for part in (strong, profile, referenced, power)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
