from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Option

from bec_ray.cli.flags import Given
from bec_ray.cli.options import Seed
from bec_ray.distributed.options import Compute


def demo(
    out: Annotated[
        Path | None, Option(help="A new folder.  [default: out/demo, then out/demo-2, ...]")
    ] = None,
    seed: Seed = 0,
    *,
    compute: Annotated[Given, Compute.options("address")],
) -> None:
    """Simulate two gases, reconstruct each from its density, and score the results.

    One is thermal, in its trap, and simulated on Ray. The other is a cold box after a flight.
    """
    from bec_ray import pgpe
    from bec_ray.cli.progress import progress_bar
    from bec_ray.cli.reports import print_ensembles, print_flight_scores, print_scores
    from bec_ray.distributed.generate import simulate
    from bec_ray.phase.reconstruct import reconstruct
    from bec_ray.plots.style import save_figure
    from bec_ray.scenes.cold_box import LAB, ColdBoxScene
    from bec_ray.scenes.thermal import PIXEL_X0, thermal_scenes

    folders = (Path("out", f"demo-{n}" if n > 1 else "demo") for n in count(1))
    out = out or next(folder for folder in folders if not folder.exists())
    config = pgpe.SimulationConfig(
        trajectories=2, samples=20, settle_periods=10, sample_periods=10, e_cut=38, seed=seed
    )
    print("Simulating 15,000 rubidium atoms in a 2D trap, on Ray.", flush=True)
    with progress_bar("Simulating") as progress:
        simulate(config, out / "snapshots", progress=progress, **compute)
    print_ensembles(out / "snapshots", config)

    print("\nReconstructing from the density alone, with a random background added.", flush=True)
    cases = thermal_scenes(pgpe.read_snapshots(out / "snapshots"), background=True)[4::5]
    results = [reconstruct(case.image, pixel_x0=PIXEL_X0) for case in cases]
    print_scores(cases, results)
    results[0].save(out / "demo.npz")
    save_figure(results[0].plot("Simulated gas, E = 23"), out / "demo.png")

    print(
        f"\nA cold gas in a box, in one noisy image after {LAB['tof_ms']} ms of flight.", flush=True
    )
    box = ColdBoxScene.draw(seed)
    flown = reconstruct(box.image, **LAB)
    print_flight_scores(box, flown)
    flown.save(out / "flight.npz")
    save_figure(flown.plot("Simulated cold box after flight"), out / "flight.png")
    print(f"\nThe pictures are {out / 'demo.png'} and {out / 'flight.png'}")
