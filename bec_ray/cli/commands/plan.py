import time
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from bec_ray.cli import options
from bec_ray.cli.flags import Given
from bec_ray.cli.progress import progress_bar, say
from bec_ray.core.errors import InputError
from bec_ray.evaluation.config import PlanConfig

if TYPE_CHECKING:
    from bec_ray.evaluation.plan import Outcome

_COLUMNS = "signal  recall  precision  colouring  fidelity  recovered"


def plan(
    keys: Annotated[Given, options.simulating(PlanConfig)],
    gas: Annotated[
        list[str] | None,
        Option(
            help="Plan the imaging in a round trap, for a rotating, moving or thermal gas; repeat."
            "  [default: all three, if there is no --tof-ms]"
        ),
    ] = None,
    config: options.ConfigFile = None,
    out: Annotated[
        Path | None, Option(help="The picture, or its folder.  [default: a new plan.png]")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Simulate your gas and camera, and find the best flight and what to improve."""
    start, lab = time.time(), PlanConfig.of(config, **keys)
    if gas or (lab.tof_ms is None and lab.experiment.trap.round):
        _plan_in_trap(lab, gas)
        return
    picture = _picture(out, overwrite)

    from threadpoolctl import threadpool_limits

    from bec_ray.core.machine import environment
    from bec_ray.evaluation.flights import plan_flight
    from bec_ray.files.pool import ONE_THREAD
    from bec_ray.plots.planning import draw_plan
    from bec_ray.plots.style import save_figure

    # The gases are small, and on a busy machine threads spend the minute waiting for each other.
    with environment(ONE_THREAD), threadpool_limits(1), progress_bar("Planning") as progress:
        found = plan_flight(lab, start, progress)
    say(found.lines())
    save_figure(draw_plan(found), picture, overwrite=overwrite)
    print(f"Wrote {picture}")


def _picture(out: Path | None, overwrite: bool) -> Path:
    from bec_ray.core.staging import refuse_existing

    if out is None:
        names = (Path(f"plan-{number}.png" if number > 1 else "plan.png") for number in count(1))
        return next(name for name in names if overwrite or not name.exists())
    picture = out if out.suffix.lower() in (".png", ".pdf", ".svg") else out / "plan.png"
    if picture.parent.is_file():
        raise InputError(
            f"{picture.parent} is a file. Give --out a folder, or a .png, .pdf or .svg."
        )
    refuse_existing(picture, overwrite)
    return picture


def _plan_in_trap(lab: PlanConfig, gas: list[str] | None) -> None:
    from bec_ray.evaluation import plan as planner

    lab.check_round()
    if unknown := set(gas or ()) - set(planner.GASES):
        raise InputError(f"--gas must be one of {', '.join(planner.GASES)}, got {unknown.pop()!r}.")
    core_um = lab.x0_um / (2 * lab.mu) ** 0.5
    print(f"C_nl = {lab.c_nl:.0f}, μ = {lab.mu:.1f} ħω, healing length {core_um:.2f} µm.")
    for kind in gas or planner.GASES:
        print(f"\n{planner.GASES[kind].capitalize()}, simulated:")
        outcomes: list[Outcome] = []
        try:
            for outcome in planner.plan(lab, kind):
                if not outcomes:
                    _print_heading(outcome)
                outcomes.append(outcome)
                print(_line(outcome, lab.defocus_um != 0), flush=True)
        except InputError as error:
            print(f"  Not planned. {error}")
        else:
            print(f"  {planner.advice(lab, outcomes)}")
    shots = lab.shots or planner.SHOTS
    print(f"\nEach line is {shots} shots, so it is a rough guide. Signal is atoms and photons.")
    print("A flight shows more. To find the best one, add --tof-ms 0.")


def _print_heading(outcome: Outcome) -> None:
    imaged, depth, optics = outcome.imaged_atoms, outcome.optical_density, outcome.optics
    print(f"  {imaged:,.0f} atoms are imaged, at a peak optical density of {depth:.2g}.")
    lens = "blur/µm" if optics.numerical_aperture is None else "NA"
    print(f"  pixel/µm {lens:>8}{'  defocus/µm' * bool(optics.defocus_um)}  {_COLUMNS}")


def _line(outcome: Outcome, with_defocus: bool) -> str:
    optics, counts = outcome.optics, outcome.counts
    lens = optics.numerical_aperture or optics.psf_um or 0
    defocus = f"{optics.defocus_um:12.1f}" * with_defocus
    return (
        f"{optics.pixel_um:10.2f} {lens:8.2f}{defocus} {outcome.signal:6}× "
        f"{counts.recall:7.2f} {counts.precision:10.2f} {counts.colouring:10.2f} "
        f"{outcome.fidelity:9.2f}  {outcome.recovered}"
    ).replace("nan", "  -")
