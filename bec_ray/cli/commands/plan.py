from typing import TYPE_CHECKING, Annotated

from typer import Option

from bec_ray.cli import options

if TYPE_CHECKING:
    from bec_ray.evaluation.plan import Outcome

_COLUMNS = "signal  recall  precision  colouring  fidelity  recovered"


def plan(
    trap_hz: Annotated[float | None, Option(help="Radial trap frequency.")] = None,
    axial_hz: Annotated[float | None, Option(help="Axial trap frequency.")] = None,
    atoms: Annotated[float | None, Option(help="Atoms in the cloud.")] = None,
    pixel_um: Annotated[float | None, Option(help="Pixel size at the atoms.")] = None,
    psf_um: Annotated[float | None, Option(help="Gaussian blur σ at the atoms.")] = None,
    numerical_aperture: Annotated[
        float | None, Option(help="A real pupil, in place of --psf-um.")
    ] = None,
    defocus_um: Annotated[float | None, Option(help="From that pupil's focus.")] = None,
    species: Annotated[str | None, Option(help="Isotope.")] = None,
    scattering_length_a0: Annotated[
        float | None, Option(help="In Bohr radii.  [default: the species']")
    ] = None,
    photons: Annotated[
        float | None, Option(help="Detected in a pixel of the probe frame.  [default: 1000]")
    ] = None,
    imaged_fraction: Annotated[
        float | None, Option(help="The share of atoms imaged.  [default: optical density 1.5]")
    ] = None,
    gas: Annotated[
        list[str] | None, Option(help="rotating, moving or thermal; repeat.  [default: all]")
    ] = None,
    shots: Annotated[int | None, Option(help="Images for each line.  [default: 2]")] = None,
    seed: options.Seed = 0,
    config: options.ConfigFile = None,
) -> None:
    """Simulate your gas and camera, and say what could be recovered and what must improve."""
    flags = locals()
    from bec_ray.core.errors import InputError
    from bec_ray.evaluation import plan as planner

    keys = planner.PlanConfig.__dataclass_fields__
    lab = planner.PlanConfig.load(config, **{key: flags[key] for key in keys})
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
            print(f"  {_advice(outcomes, lab.atoms)}")
    print(f"\nEach line is {lab.shots} shots, so it is a rough guide. Signal is atoms and photons.")


def _print_heading(outcome: Outcome) -> None:
    imaged, depth, optics = outcome.imaged_atoms, outcome.optical_density, outcome.optics
    print(f"  {imaged:,.0f} atoms are imaged, at a peak optical density of {depth:.2g}.")
    lens = "blur/µm" if optics.numerical_aperture is None else "NA"
    print(f"  pixel/µm {lens:>8}{'  defocus/µm' * bool(optics.defocus_um)}  {_COLUMNS}")


def _line(outcome: Outcome, with_defocus: bool) -> str:
    optics, counts = outcome.optics, outcome.counts
    lens = optics.numerical_aperture or optics.psf_um
    defocus = f"{optics.defocus_um:12.1f}" * with_defocus
    return (
        f"{optics.pixel_um:10.2f} {lens:8.2f}{defocus} {outcome.signal:6}× "
        f"{counts.recall:7.2f} {counts.precision:10.2f} {counts.colouring:10.2f} "
        f"{outcome.fidelity:9.2f}  {outcome.recovered}"
    ).replace("nan", "  -")


def _advice(outcomes: list[Outcome], atoms: float) -> str:
    now, advice = outcomes[0], []
    for goal in ("places", "charges"):
        enough = next((outcome for outcome in outcomes if goal in outcome.recovered), None)
        if enough is None:
            advice.append(f"No imaging that was tried gives the {goal}.")
        elif enough is not now:
            optics, needs = enough.optics, []
            if optics.pixel_um != now.optics.pixel_um:
                lens = (
                    f"a blur of {optics.psf_um:.2f} µm"
                    if optics.numerical_aperture is None
                    else f"a numerical aperture of {optics.numerical_aperture:.2f}"
                )
                needs.append(f"pixels of {optics.pixel_um:.2f} µm with {lens}")
            if optics.defocus_um != now.optics.defocus_um:
                needs.append("the cloud in focus")
            if enough.signal > 1:
                beyond = ", which is more atoms than the cloud has" * (enough.imaged_atoms > atoms)
                needs.append(f"{enough.signal:,} times the signal{beyond}")
            advice.append(f"The {goal} came with {' and '.join(needs)}.")
    return " ".join([f"As it is: {now.recovered}.", *advice])
