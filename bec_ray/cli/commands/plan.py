from typing import TYPE_CHECKING, Annotated

from typer import Option

from bec_ray.cli import options
from bec_ray.cli.flags import Given
from bec_ray.core.experiment import OPTICS
from bec_ray.evaluation.config import PlanConfig

if TYPE_CHECKING:
    from bec_ray.evaluation.plan import Outcome

_COLUMNS = "signal  recall  precision  colouring  fidelity  recovered"
_KEYS = (
    PlanConfig.options("", OPTICS)
    | PlanConfig.options("axial_hz", "atoms", "numerical_aperture", group="", unset="")
    | PlanConfig.options(
        "species",
        "scattering_length_a0",
        "photons",
        "imaged_fraction",
        group="The gas and the probe",
    )
)


def plan(
    keys: Annotated[Given, _KEYS],
    gas: Annotated[
        list[str] | None, Option(help="rotating, moving or thermal; repeat.  [default: all]")
    ] = None,
    config: options.ConfigFile = None,
) -> None:
    """Simulate your gas and camera, and say what could be recovered and what must improve."""
    from bec_ray.core.errors import InputError
    from bec_ray.evaluation import plan as planner

    lab = PlanConfig.of(config, **keys)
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
    print(f"\nEach line is {lab.shots} shots, so it is a rough guide. Signal is atoms and photons.")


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
