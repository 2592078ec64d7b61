"""Runs in wandb, which stay on this machine unless the user asks otherwise."""

import os
from pathlib import Path
from typing import Any

from bec_ray.core.errors import InputError

WANDB_MODES = ("offline", "online", "disabled")


def wandb_mode(given: str | None) -> str:
    mode = given or os.environ.get("WANDB_MODE") or "offline"
    if mode not in WANDB_MODES:
        name = "wandb" if given else "The variable WANDB_MODE"
        raise InputError(f"{name} must be one of {', '.join(WANDB_MODES)}, got {mode!r}.")
    return mode


def open_wandb(mode: str, folder: Path, name: str, kind: str, config: dict[str, Any]) -> Any:
    """A new run. Those of one folder form a group: a sweep's trials, or a resumed run's parts."""
    # A cluster's nodes do not have the driver's environment.
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    return wandb.init(
        project=os.environ.get("WANDB_PROJECT", "bec-ray"),
        name=name,
        group=folder.name,
        job_type=kind,
        dir=folder,
        config=config,
        reinit="create_new",
        settings=wandb.Settings(mode=mode, silent=True, console="off"),
    )
