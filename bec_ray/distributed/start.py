"""The one place that starts Ray, or joins a cluster."""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from bec_ray.core.errors import BecRayError, InputError
from bec_ray.core.machine import cpu_count

# Left alone, a Ray head listens on every interface with no password, and contacts cloud hosts.
_CONFINED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listen on loopback only
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or each worker rebuilds the environment
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}
# A user who sets one of these has chosen cloud storage or online logging, and gets it.
_UNLESS_SET = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # one per process, because Ray caches it
}


@contextmanager
def ray_session(
    address: str | None = None,
    *,
    cpus: int | None = None,
    gpus: int | None = None,
    dashboard: bool = False,
) -> Iterator[None]:
    """Have Ray for the length of the block.

    A Ray that is already running in this process is used as it is. With `address`, or
    RAY_ADDRESS as under `ray job submit`, the block joins that cluster. Otherwise an embedded
    Ray starts with `cpus` and `gpus` logical resources, stays on this machine, and stops with
    the block.
    """
    running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    address = address or os.environ.get("RAY_ADDRESS")
    with ExitStack() as stack:
        if not running:
            if address and address != "local":
                _join(stack, address)
            else:
                _embed(stack, cpus or cpu_count(), gpus, dashboard)
            _quieten_data()
        try:
            yield
        except sys.modules["ray"].exceptions.RayTaskError as error:
            raise _own_cause(error) from None


def _join(stack: ExitStack, address: str) -> None:
    import ray

    stack.callback(ray.shutdown)
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"Could not join the Ray cluster at {address}: {cause}") from None


def _embed(stack: ExitStack, cpus: int, gpus: int | None, dashboard: bool) -> None:
    stack.enter_context(mock.patch.dict(os.environ, _UNLESS_SET | dict(os.environ) | _CONFINED))
    import ray

    if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise BecRayError(
            "Ray was imported before bec-ray could confine it to this machine. Remove the earlier "
            "`import ray`, or call ray.init() yourself first."
        )
    # The dashboard process asks cloud metadata addresses unless its home holds this file.
    home = stack.enter_context(tempfile.TemporaryDirectory(prefix="bec-ray-"))
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    real_home = {"HOME": str(Path.home())}
    stack.callback(ray.shutdown)
    with mock.patch.dict(os.environ, HOME=home, USERPROFILE=home):
        ray.init(
            "local",
            num_cpus=cpus,
            num_gpus=gpus,
            resources={"TPU": 0},  # skips the TPU metadata look-up
            include_dashboard=dashboard,
            logging_level=logging.ERROR,
            runtime_env={"env_vars": real_home},
        )


def _quieten_data() -> None:
    """Commands show their own progress, and their own one-line errors."""
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    # Data's actor pools make Ray's core print a false alarm about restarts (ray#53727). It has no
    # switch, but comes once in a process, so it is set off here, unseen.
    decoy = ray.remote(type("Decoy", (), {"__init__": lambda self, _: None}))
    with open(os.devnull, "w") as nowhere, open(os.dup(2)) as errors:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        try:
            ray.kill(decoy.options(max_restarts=1).remote(ray.put(None)))
        finally:
            os.dup2(errors.fileno(), 2)


def _own_cause(error: BaseException) -> BaseException:
    """The bec-ray error that a worker raised, out of Ray's wrapping; otherwise `error`."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, BecRayError) and type(cause).__module__ == BecRayError.__module__:
            return cause
        cause = getattr(cause, "cause", None) or cause.__cause__
    return error
