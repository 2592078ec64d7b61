from pathlib import Path
from typing import Annotated

from typer import Option

from bec_ray.cli import options
from bec_ray.cli.flags import Given
from bec_ray.evaluation.config import Scoring
from bec_ray.phase.settings import METHOD, ReconstructionConfig

_COLUMNS = (
    "energy  images  undetermined  recall  precision  colouring  |Δ∇φ|²   |∇φ|²  fidelity  CPU s"
)
_LINE = (
    "{energy:>6} {images:7} {undetermined:13} {recall:7.3f} {precision:10.3f} {colouring:10.3f} "
    "{gradient_error:7.2f} {gradient_square:7.2f} {fidelity:9.4f} {cpu_seconds:6.2f}"
)


def evaluate(
    dataset: options.Dataset,
    out: Annotated[Path, Option(help="The scores to write: Parquet, with a row for each image.")],
    method: Annotated[Given, ReconstructionConfig.options(METHOD)],
    compute: options.OnRay,
    images: Annotated[Given, Scoring.options()],
    overwrite: options.Overwrite = False,
) -> None:
    """Score a method against the truth, on the benchmark images of a simulated dataset."""
    from bec_ray.cli.progress import progress_bar
    from bec_ray.distributed import evaluate as scoring
    from bec_ray.scenes.thermal import PIXEL_X0

    settings = ReconstructionConfig(pixel_x0=PIXEL_X0, **method)
    settings.check_model()
    with progress_bar("Scoring") as progress:
        scoring.evaluate(
            dataset, out, settings, overwrite=overwrite, progress=progress, **images, **compute
        )
    print_scores(out)


def print_scores(out: Path) -> None:
    from bec_ray.core.datasets import read_dataset
    from bec_ray.evaluation.benchmark import KIND, pool, pool_by_energy

    scores = read_dataset(out, KIND)
    print(_COLUMNS)
    for row in pool_by_energy(scores).to_pylist():
        print(_LINE.format(**row | {"energy": f"{row['energy']:g}"}))
    print(_LINE.format(energy="all", **pool(scores)))
    print(f"Simulated images. Fidelity and time are medians. Each image's scores are in {out}.")
