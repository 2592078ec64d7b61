from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bec_ray.cli import options


def phase(
    dataset: Annotated[Path, Argument(help="A simulated dataset, for the image of Figs. 1 and 4.")],
    out: Annotated[Path, Option(help="The folder for the figures.")],
    scores: Annotated[
        list[Path] | None,
        Option(help="Output of `bec-ray evaluate`, for Figs. 2 and 5; repeat for each method."),
    ] = None,
    model: Annotated[Path | None, Option(help="Weights for Figs. 1 and 4.")] = None,
    energy: Annotated[float, Option(help="The first image of this energy is shown.")] = 23,
    overwrite: options.Overwrite = False,
) -> None:
    """Figs. 1, 2, 4 and 5 of the paper on phase reconstruction.

    Scores with a background go into Fig. 2, and those without into Fig. 5.
    """
    from bec_ray.core.datasets import read_dataset, read_manifest
    from bec_ray.core.errors import InputError
    from bec_ray.core.staging import refuse_existing
    from bec_ray.distributed.evaluate import KIND, pool_by_energy
    from bec_ray.pgpe import read_snapshots
    from bec_ray.phase.benchmark import make_cases
    from bec_ray.phase.networks.illustration import colouring_stages, truth_and_answer
    from bec_ray.plots import networks as plots
    from bec_ray.plots.style import save_figure

    methods: dict[bool, dict[str, Any]] = {True: {}, False: {}}
    for path in scores or []:
        made = read_manifest(path, KIND)["config"]
        name = ", ".join(filter(None, (made["settings"][key] for key in ("method", "colouring"))))
        group = methods[made["background"]]
        group[f"{name} ({path.name})" if name in group else name] = pool_by_energy(
            read_dataset(path)
        )
    ensemble = [snapshot for snapshot in read_snapshots(dataset) if snapshot.energy == energy]
    if not ensemble:
        raise InputError(f"{dataset} has no rows at energy {energy:g}. Choose one with --energy.")
    case, weights = make_cases(ensemble, background=True)[0], str(model) if model else None
    title = f"A simulated cloud at E = {energy:g}, imaged with a background"
    figures = {
        "phase-fig1.png": plots.plot_beside_truth(*truth_and_answer(case, weights), title),
        "phase-fig4.png": plots.plot_colouring(*colouring_stages(case, weights), title),
    }
    for number, background, words in ((2, True, "with a"), (5, False, "without")):
        if methods[background]:
            title = f"Simulated images {words} background"
            figures[f"phase-fig{number}.png"] = plots.plot_scores(methods[background], title)
    for name in figures:
        refuse_existing(out / name, overwrite)
    for name, figure in figures.items():
        save_figure(figure, out / name, overwrite=overwrite)
    print(f"Wrote {', '.join(sorted(figures))} to {out}.")
