"""Fringe fits of simulated pictures: against the Cramér–Rao bound, and scipy's curve_fit.

    OMP_NUM_THREADS=1 python benchmarks/fringe_fit.py

Times are CPU time.
"""

import time

import numpy as np
from scipy.optimize import curve_fit

from bec_ray import sine_gordon as sg

PIXEL_UM, X = 2.0, np.arange(71.0) - 35


def row(x: np.ndarray, *parameters: float) -> np.ndarray:
    a, x0, w, c, k, phi, b = parameters
    return a * np.exp(-(((x - x0) / w) ** 2)) * (1 + c * np.cos(k * x + phi)) + b


def rendered(noise: float, shots: int) -> tuple[np.ndarray, np.ndarray]:
    """Pictures with no flight, so that every row's true parameters are known: (7, rows)."""
    camera, phases = sg.Camera(tof_ms=0, noise=noise), sg.sample(2, shots=shots, seed=7)
    k = 2 * np.pi * PIXEL_UM / camera.period_um
    truth = np.broadcast_arrays(
        1, 0, camera.width_um / PIXEL_UM, camera.contrast, k, phases.ravel(), 0
    )
    return sg.render_fringes(phases, pixel_um=PIXEL_UM, camera=camera, seed=8), np.array(truth)


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.nanmean(values**2)))


def accuracy() -> None:
    print("noise, RMS phase error, over the bound, over the stated error, faint rows")
    for noise in (0.01, 0.05, 0.1, 0.2, 0.3, 0.4):
        pictures, truth = rendered(noise, 500)
        nudged = truth[:, None, :, None] + 1e-20j * np.eye(7)[:, :, None, None]
        jacobian = row(X, *nudged).imag.transpose(1, 0, 2) / 1e-20
        bound = noise * np.sqrt(np.linalg.inv(jacobian @ jacobian.mT)[:, 5, 5])
        fringes = sg.fit_fringes(pictures, PIXEL_UM)
        error = sg.wrap(fringes.phase.ravel() - truth[5])
        print(
            f"{noise:4} {rms(error):.4f} {rms(error) / rms(bound):.3f} "
            f"{rms(error / fringes.phase_error.ravel()):.3f} {fringes.faint.mean():.2%}"
        )


def few_fringes() -> None:
    print("period, k w, faint rows, RMS phase error, the same in the worst eighth of the circle")
    level = np.linspace(-np.pi, np.pi, 24, endpoint=False)[:, None] + np.zeros(35)
    phases = np.concatenate([level, *(sg.sample(q, shots=100, seed=7) for q in (0, 3, 10))])
    eighth = np.floor(4 * sg.wrap(phases) / np.pi) % 8
    for period_um in (50, 72):
        camera = sg.Camera(tof_ms=0, period_um=period_um)
        kw = 2 * np.pi * camera.width_um / period_um
        pictures = sg.render_fringes(phases, pixel_um=PIXEL_UM, camera=camera, seed=8)
        error = sg.wrap(sg.fit_fringes(pictures, PIXEL_UM).phase - phases)
        print(
            f"{period_um} {kw:.1f} {np.isnan(error).mean():.2%} "
            f"{rms(error):.3f} {max(rms(error[eighth == n]) for n in range(8)):.3f}"
        )


def speed() -> None:
    pictures, truth = rendered(0.1, 1000)
    rows = pictures.reshape(-1, len(X)).astype(float)
    own, peer = [], []
    for _ in range(3):
        start = time.process_time()
        sg.fit_fringes(pictures, PIXEL_UM)
        middle = time.process_time()
        for values, answer in zip(rows[:1000], truth.T, strict=False):
            curve_fit(row, X, values, answer + 1e-3)  # a parameter at exactly 0 would slow it
        own.append(1e6 * (middle - start) / len(rows))
        peer.append(1e6 * (time.process_time() - middle) / 1000)
    print(
        f"µs a row: bec-ray {min(own):.1f}, with its search; curve_fit {min(peer):.0f}, started at "
        f"the true values: {min(peer) / min(own):.0f}×"
    )


def whole_chain() -> None:
    print("Through flight and blur: ⟨cos φ⟩ of the blurred phase and of the fits, RMS difference")
    for q in (1, 3, 8):
        pictures, truth = sg.simulate_pictures(sg.Setting(q=q), 4000)
        fringes = sg.fit_fringes(pictures, PIXEL_UM)
        print(
            f"Q = {q}: {np.cos(truth.phase).mean():.3f} {np.nanmean(np.cos(fringes.phase)):.3f} "
            f"{rms(sg.wrap(fringes.phase - truth.phase)):.3f} rad; "
            f"flagged {fringes.flagged.mean():.1%}"
        )
    for q in (4, 8):
        pictures, truth = sg.simulate_pictures(sg.Setting(q=q, solitons_per_shot=1.0), 2000)
        fringes = sg.fit_fringes(pictures, PIXEL_UM)
        single = (truth.solitons == 1) & (np.abs(truth.soliton_um[:, 0] - 34) < 20)
        lost = (np.nanmax(np.abs(fringes.phase - truth.phase), axis=1) > np.pi)[single]
        print(
            f"Q = {q}, {single.sum()} shots with one central soliton: its winding is lost in "
            f"{lost.mean():.0%}, of which {fringes.flagged[single][lost].mean():.0%} are flagged"
        )


if __name__ == "__main__":
    accuracy()
    few_fringes()
    speed()
    whole_chain()
