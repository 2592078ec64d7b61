from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from bec_ray.cli import options
from bec_ray.cli.progress import complain, progress_bar, say


def report(
    results: Annotated[
        list[Path], Argument(metavar="RESULTS...", help="Folders that `reconstruct` wrote.")
    ],
    out: Annotated[Path, Option(help="The folder for report.html and summary.csv.")],
    by: Annotated[
        str | None, Option(help="The scan's variable.  [default: the one that is varied]")
    ] = None,
    watch: Annotated[
        bool, Option("--watch", help="Keep the report up to date as results come, until Ctrl-C.")
    ] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """The number and order of a run's vortices against a variable, with each shot's picture."""
    import signal

    from bec_ray.plots import report as reports

    reports.check_folder(out, overwrite)
    if watch:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        made = reports.follow(results, out, by, lambda line: say([line]))
    else:
        with progress_bar("Reading") as progress:
            made = reports.report(results, by, progress=progress, processes=None)
        made.save(out, overwrite=overwrite)
    if made:
        complain(made.run.damaged)
        say([*made.lines(), f"Wrote {reports.PAGE} and {reports.TABLE} to {out}."])
    raise Exit(2 if made and made.run.damaged else 0)
