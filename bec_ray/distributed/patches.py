"""Every change that bec-ray makes to Ray's internals, with its reason. All are for Ray 2.61.

The tests in tests/distributed look at the sockets of a node and of a replica.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from bec_ray.core.machine import environment


@contextmanager
def without_address_look_ups(ip: str) -> Iterator[None]:
    """Ray finds its own address by opening a socket toward a public name server.

    A node is told its address instead. Its runtime-env agent, which looks only to name the node
    in messages, is told that it is no part of a cluster.
    """
    from ray._private import ray_constants, services

    name = "_build_python_executable_command_memory_profileable"
    usual = getattr(services, name)

    def command(process: str, *arguments: Any, **keywords: Any) -> list[str]:
        agent = process == ray_constants.PROCESS_TYPE_RUNTIME_ENV_AGENT and os.name == "posix"
        prefix = ["env", f"{ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR}=0"] if agent else []
        return [*prefix, *usual(process, *arguments, **keywords)]

    with (
        _replaced(services, "get_node_ip_address", lambda *_, **__: ip),
        _replaced(services, name, command),
    ):
        yield


def node_class(for_workers: Mapping[str, str]) -> Any:
    """Ray's `Node`, whose workers get other variables than its dashboard: their real home."""
    from ray._private.node import Node

    class NodeOfWorkers(Node):
        def start_raylet(self, *arguments: Any, **keywords: Any) -> None:
            with environment(for_workers):
                super().start_raylet(*arguments, **keywords)

    return NodeOfWorkers


def listen_on_own_address() -> None:
    """Serve opens each replica's gRPC port on every interface, and has no setting for it."""
    import ray
    from ray.serve._private import replica

    if ray.util.get_node_ip_address() == "127.0.0.1":
        add_port = replica.add_port_to_grpc_server
        replica.add_port_to_grpc_server = lambda server, _: add_port(server, "127.0.0.1:0")


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)
