"""A cluster whose nodes find each other through one file, on storage that they share.

The file is a shell script that exports the cluster's address and token.
"""

import os
import shlex
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from bec_ray.core.errors import BecRayError, InputError
from bec_ray.core.staging import staged
from bec_ray.distributed.start import ray_node

_FIRST_LINE = "# Source this file to use the cluster of `bec-ray cluster`. It holds a secret."
_PATIENCE_S = 600
_VIRTUAL = ("docker", "br-", "veth", "virbr", "cni", "podman")  # interfaces within one machine


@contextmanager
def head_node(file: Path, *, host: str, cpus: int | None, nodes: int = 1) -> Iterator[Any]:
    """Run the head, and yield it once `nodes` nodes are up, with this one."""
    if read_environment(file):
        raise InputError(
            f"{file} belongs to a running cluster. Stop it, or choose another file. If it has "
            "stopped and another program has its port, remove the file."
        )
    with ray_node(ip=_resolve(host), cpus=cpus) as (node, environment):
        lines = [f"export {key}={shlex.quote(value)}" for key, value in environment.items()]
        with staged(file, overwrite=True) as draft:
            draft.touch(0o600)
            draft.write_text("\n".join([_FIRST_LINE, *lines, ""]), "utf-8")
        try:
            _wait(lambda: node.count_nodes() >= nodes, f"all {nodes} nodes")
            yield node
        finally:
            file.unlink(missing_ok=True)


@contextmanager
def worker_node(file: Path, *, host: str, cpus: int | None) -> Iterator[Any]:
    """Wait for the head to write `file`, and join it."""
    ip = _resolve(host)
    head = _wait(lambda: read_environment(file), f"the head that writes {file}")
    with ray_node(head, ip=ip, cpus=cpus) as (node, _):
        yield node


def stay(node: Any, file: Path) -> None:
    """Return when the head removes `file`."""
    while file.exists():
        if not node.is_running() and file.exists():
            raise BecRayError("Ray stopped on this node, or lost its head. Start it again.")
        time.sleep(0.5)


def run_on(file: Path, command: Sequence[str]) -> int:
    """Run a command with the cluster's environment, and return its exit status."""
    with subprocess.Popen(command, env=os.environ | read_environment(file)) as process:
        try:
            status = process.wait()
        finally:
            process.terminate()  # if this one was told to stop
    return status if status >= 0 else 128 - status


def read_environment(file: Path) -> dict[str, str]:
    """The variables that join the file's cluster; none if it is not running."""
    if not file.exists():
        return {}
    first, _, rest = file.read_text("utf-8", "replace").partition("\n")
    if first != _FIRST_LINE:
        raise InputError(f"{file} exists and is not a cluster's file. Choose a new name.")
    try:
        environment = dict(word.split("=", 1) for word in shlex.split(rest) if "=" in word)
        host, _, port = environment["RAY_ADDRESS"].rpartition(":")
        socket.create_connection((host, int(port)), timeout=10).close()
    except OSError, KeyError, ValueError:  # a head that died left the file, or its beginning
        return {}
    return environment


def _resolve(host: str) -> str:
    try:
        ip = socket.gethostbyname(host)
        socket.create_server((ip, 0)).close()
    except OSError, UnicodeError:
        raise InputError(f"host must be a name or address of this machine, got {host!r}.") from None
    if ip == "0.0.0.0":
        raise InputError("host must be the one address at which the other nodes reach this one.")
    if not ip.startswith("127."):
        return ip
    if host.startswith("127.") or host.partition(".")[0].lower() == "localhost":
        return "127.0.0.1"
    # Debian gives a machine's own name 127.0.1.1, at which no other machine can reach it.
    own = [
        address.address
        for name, addresses in psutil.net_if_addrs().items()
        for address in addresses
        if address.family == socket.AF_INET
        and not address.address.startswith(("127.", "169.254."))
        and not name.startswith(_VIRTUAL)
    ]
    if len(own) > 1:
        raise InputError(
            f"{host} resolves to {ip}, which other machines cannot reach. Give --host one of "
            f"{', '.join(own)}, or correct /etc/hosts."
        )
    return own[0] if own else "127.0.0.1"


def _wait(found: Callable[[], Any], what: str) -> Any:
    deadline = time.monotonic() + _PATIENCE_S
    while not (result := found()):
        if time.monotonic() > deadline:
            raise BecRayError(
                f"Waited {_PATIENCE_S} s for {what}. Check that the nodes share the file, and "
                "can reach each other's --host."
            )
        time.sleep(0.5)
    return result
