from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bec_ray.cli import options
from bec_ray.cli.commands.figures import write_figures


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
    from bec_ray.core.datasets import dataset_files, read_dataset, read_manifest, read_rows
    from bec_ray.core.errors import InputError
    from bec_ray.evaluation.benchmark import KIND, pool_by_energy
    from bec_ray.evaluation.illustration import colouring_stages, truth_and_answer
    from bec_ray.pgpe import snapshots
    from bec_ray.plots import networks as plots
    from bec_ray.scenes.thermal import thermal_scenes

    methods: dict[bool, dict[str, Any]] = {True: {}, False: {}}
    for path in scores or []:
        made = read_manifest(path, KIND)["config"]
        name = ", ".join(filter(None, (made["settings"][key] for key in ("method", "colouring"))))
        group = methods[made["background"]]
        group[f"{name} ({path.name})" if name in group else name] = pool_by_energy(
            read_dataset(path)
        )
    read_manifest(dataset, snapshots.KIND)
    rows = read_rows(dataset_files(dataset), filters=[("energy", "=", energy)])
    ensemble = list(snapshots.from_table(rows))
    if not ensemble:
        raise InputError(f"{dataset} has no rows at energy {energy:g}. Choose one with --energy.")
    case, weights = thermal_scenes(ensemble, background=True)[0], str(model) if model else None
    title = f"A simulated cloud at E = {energy:g}, imaged with a background"
    figures: dict[str, Callable[[], Any]] = {
        "phase-fig1.png": lambda: plots.plot_beside_truth(*truth_and_answer(case, weights), title),
        "phase-fig4.png": lambda: plots.plot_colouring(*colouring_stages(case, weights), title),
    }
    for number, background, words in ((2, True, "with a"), (5, False, "without")):
        if methods[background]:
            shown = methods[background], f"Simulated images {words} background"
            figures[f"phase-fig{number}.png"] = partial(plots.plot_scores, *shown)
    write_figures(figures, out, overwrite)
