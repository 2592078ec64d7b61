"""Choose settings on validation data, with Ray Tune. Repeat a command to resume its sweep."""

from typing import TYPE_CHECKING

from bec_ray.cli.progress import say

if TYPE_CHECKING:
    from bec_ray.training.sweep import Sweep


def conclude(sweep: Sweep) -> None:
    """Write the sweep's report, and print what it found."""
    from bec_ray.plots.sweeps import write_report

    say([sweep.conclusion])
    print(f"Wrote {write_report(sweep)}", flush=True)
