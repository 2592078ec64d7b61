"""The one place that starts Ray, or joins a cluster."""

import ipaddress
import logging
import os
import secrets
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from bec_ray.core.errors import BecRayError, InputError
from bec_ray.core.machine import cpu_count, environment, granted_memory
from bec_ray.core.staging import NO_SPACE
from bec_ray.distributed import patches

# Left alone, a Ray head listens on every interface with no password, and contacts cloud hosts.
_ALWAYS = {
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or each worker rebuilds the environment
}
_LOOPBACK_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}
# A user who sets one of these has chosen cloud storage or online logging, and gets it.
_UNLESS_SET = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "GRPC_VERBOSITY": "ERROR",  # or a worker node notes that its head has closed
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # one per process, because Ray caches it
}
# Or a thread that outlives the session, as Serve's do, would start a second Ray, unconfined.
_NO_AUTO_START = {"RAY_ENABLE_AUTO_CONNECT": "0"}
_STORE_SHARE = 0.2  # of the memory. Tasks write their own rows, so little passes through Ray.
_LONGEST_TEMP = 25  # a node adds up to 80 bytes, and a socket's path may have 107


@contextmanager
def ray_session(
    address: str | None = None,
    *,
    cpus: int | None = None,
    gpus: int | None = None,
    logs: bool = False,
) -> Iterator[None]:
    """Have Ray for the length of the block.

    A Ray that is already running in this process is used as it is. With `address`, or
    RAY_ADDRESS as under `ray job submit`, the block joins that cluster. Otherwise an embedded
    Ray starts with `cpus` and `gpus` logical resources, stays on this machine, and stops with
    the block. What workers print stays in Ray's log files, unless an embedded Ray has `logs`.
    """
    running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    address = address or os.environ.get("RAY_ADDRESS")
    with ExitStack() as stack:
        if not running:
            _restore_sigterm(stack)
            if address and address != "local":
                _join(stack, address)
            else:
                _embed(stack, cpus, gpus, logs)
            _unwind_on_sigterm()
            _quieten_data()
        try:
            yield
        except Exception as error:
            if (cause := own_cause(error)) is error:
                raise
            raise cause from None


@contextmanager
def ray_node(
    head: Mapping[str, str] | None = None, *, ip: str = "127.0.0.1", cpus: int | None = None
) -> Iterator[tuple[Any, dict[str, str]]]:
    """Run a node that others can join, on free ports. Yields it, and the environment to join with.

    Given `head`, the environment that another node yielded, it is a worker of that one. It listens
    at `ip`, behind a token. The dashboard and its job API stay on loopback.
    """
    with ExitStack() as stack:
        token = {"RAY_AUTH_TOKEN": head["RAY_AUTH_TOKEN"]} if head else {}
        settings = _confine(stack, ipaddress.ip_address(ip).is_loopback, token)
        Node = patches.node_class(_real_home())
        # A submitted job finds its cluster through this folder, so no other Ray may share it.
        temp = stack.enter_context(
            tempfile.TemporaryDirectory("", "ray", _short_temp(), ignore_cleanup_errors=True)
        )
        with _private_home(stack), _starting():
            node = Node(
                ip,
                head=not head,
                gcs_address=head and head["RAY_ADDRESS"],
                include_dashboard=not head,
                dashboard_host="127.0.0.1",
                dashboard_port=0,
                dashboard_agent_listen_port=0,
                temp_dir=temp,
                **_resources(cpus, "memory"),
            )
        stack.callback(node.kill_all_processes, check_alive=False, allow_graceful=True, wait=True)
        _unwind_on_sigterm()
        places = {"RAY_ADDRESS": node.gcs_address}
        yield node, settings | places | {"RAY_API_SERVER_ADDRESS": f"http://{node.webui_url}"}


def ray_requested(actors: int | None, address: str | None) -> bool:
    """Whether the user has asked for Ray, for work that could do without it."""
    return actors is not None or bool(address or os.environ.get("RAY_ADDRESS"))


def own_cause(error: BaseException) -> BaseException:
    """The bec-ray error or full disk that a worker met, out of Ray's wrapping; else `error`."""
    cause: BaseException | None = error
    while cause is not None:
        wrapper = hasattr(cause, "cause")  # which also inherits the class of what it wraps
        if isinstance(cause, BecRayError) and not wrapper:
            return cause
        if isinstance(cause, OSError) and cause.errno in NO_SPACE and not wrapper:
            return BecRayError(f"{os.strerror(cause.errno)}. Free some space, and run it again.")
        failures = getattr(cause, "worker_failures", {}).values()  # Ray Train's
        cause = next(iter(failures), None) or getattr(cause, "cause", None) or cause.__cause__
    return error


def _join(stack: ExitStack, address: str) -> None:
    with environment(_NO_AUTO_START):
        import ray

    stack.callback(ray.shutdown)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"Could not join the Ray cluster at {address}: {cause}") from None


def _embed(stack: ExitStack, cpus: int | None, gpus: int | None, logs: bool) -> None:
    _confine(stack, True, {"RAY_TMPDIR": _short_temp()} | _NO_AUTO_START)
    import ray

    real_home, private_home = _real_home(), _private_home(stack)
    stack.callback(ray.shutdown)
    with private_home, _starting():
        ray.init(
            "local",
            num_gpus=gpus,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=logs,
            runtime_env={"env_vars": real_home},
            **_resources(cpus, "_memory"),
        )


@contextmanager
def _starting() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Ray raises the base class when one of its processes is late
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise BecRayError(
            f"Ray did not start: {cause}. If the machine is overloaded, try again when it is not."
        ) from error


def _confine(stack: ExitStack, loopback: bool, more: dict[str, str]) -> dict[str, str]:
    """Put Ray's settings in force, import it, and return them."""
    settings = {key: os.environ.get(key, value) for key, value in _UNLESS_SET.items()}
    settings |= _ALWAYS | (_LOOPBACK_ONLY if loopback else {}) | more
    stack.enter_context(environment(settings))
    if patches.listens_beyond_loopback() and loopback:
        raise BecRayError(
            "Ray was imported before bec-ray could confine it to this machine. Remove the earlier "
            "`import ray`, or call ray.init() yourself first."
        )
    return settings


def _private_home(stack: ExitStack) -> Any:
    """The dashboard process asks cloud metadata addresses unless its home holds this file."""
    home = stack.enter_context(tempfile.TemporaryDirectory(prefix="bec-ray-"))
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    return environment({"HOME": home, "USERPROFILE": home})


def _real_home() -> dict[str, str]:
    return {"HOME": str(Path.home())}


def _resources(cpus: int | None, memory_key: str) -> dict[str, Any]:
    """What a node offers. Ray itself sees no limit that Slurm sets, and would take the node."""
    offer = {"num_cpus": cpus or cpu_count(), "resources": {"TPU": 0}}  # no TPU metadata look-up
    if memory := granted_memory():
        store = min(max(int(_STORE_SHARE * memory), 2**27), 2**33)
        offer |= {"object_store_memory": store, memory_key: max(memory - store, 2**27)}
    return offer


def _short_temp() -> str:
    folder = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    return folder if len(os.fsencode(folder)) <= _LONGEST_TEMP or os.name == "nt" else "/tmp"


def _restore_sigterm(stack: ExitStack) -> None:
    """A notebook or a host program gets its own handler back."""
    handler = signal.getsignal(signal.SIGTERM)
    if handler is not None and threading.current_thread() is threading.main_thread():
        stack.callback(signal.signal, signal.SIGTERM, handler)


def _unwind_on_sigterm() -> None:
    """Slurm and Kubernetes stop a job so. Ray's own handler dumps a stack, and aborts after 3 s."""

    def leave(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # a second one would cut the clean-up short
        sys.exit(128 + number)

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, leave)


def _quieten_data() -> None:
    """Commands show their own progress, and their own one-line errors."""
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    patches.silence_false_alarm()
