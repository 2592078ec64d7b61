"""The command line of the entry points in jobs/."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bec_ray.cli import run_plainly
from bec_ray.cli.flags import Given, add_command
from bec_ray.core.errors import InputError
from bec_ray.core.stages import STAGES, pending_steps
from bec_ray.distributed.jobs import Job
from bec_ray.distributed.options import Compute
from bec_ray.distributed.start import ray_session

_QUIET_S = 10


def main(kind: type[Job]) -> None:
    def run(
        config: Annotated[Path, Argument(help="The job's TOML file.")],
        out: Annotated[Path, Option(help="The job's folder, which every node must see.")],
        stage: Annotated[
            list[str] | None, Option(help=f"One of {', '.join(STAGES)}; repeat for several.")
        ] = None,
        check: Annotated[bool, Option("--check", help="Only list what is left to do.")] = False,
        *,
        compute: Annotated[Given, Compute.options("actors", "workers", "gpu", default=None)],
        cluster: Annotated[Given, Compute.options("address")],
    ) -> None:
        job = kind.read(config, **compute)
        if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ and not out.is_absolute():
            raise InputError("A submitted job's own folder is temporary. Give --out a full path.")
        steps = job.steps(out.absolute())
        pending = pending_steps(steps, stage or STAGES)
        for step in steps:
            state = "to do" if step in pending else "finished" if step.done else "not asked for"
            print(f"{step.stage:9} {step.folder.name:22} {state}", flush=True)
        if check or not pending:
            return
        with ray_session(**cluster):
            job.resources.check({step.stage for step in pending})
            for step in pending:
                start = time.monotonic()
                step.start(_log_lines(step.folder.name))
                print(f"Finished {step.folder} in {time.monotonic() - start:.0f} s.", flush=True)

    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    run.__doc__ = kind.__doc__
    add_command(app, "job", run)
    run_plainly(app)


def _log_lines(name: str) -> Callable[[int, int], None]:
    """Progress for a log file, in which a bar cannot move."""
    last = time.monotonic()

    def report(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last > _QUIET_S:
            last = time.monotonic()
            print(f"{name}: {done} of {total}", flush=True)

    return report
