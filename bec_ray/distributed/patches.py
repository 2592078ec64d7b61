"""Every use that bec-ray makes of Ray's internals, and every change to them.

Each names its reason, the version of Ray that needs it, and the test that fails without it. When
pyproject.toml admits a newer Ray, remove those whose tests pass without them.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from bec_ray.core.machine import environment


def listens_beyond_loopback() -> bool:
    """Ray settles this when it is imported, and has no public way to ask.

    Ray 2.61; `test_a_ray_imported_too_early_is_not_started`.
    """
    from ray._private import ray_constants

    return bool(ray_constants.ENABLE_RAY_CLUSTER)


def node_class(for_workers: Mapping[str, str]) -> Any:
    """Ray's `Node`, for `start.ray_node`. Only the command `ray start` is public, and it gives its
    workers the dashboard's variables. Here they also get `for_workers`: their real home.

    Ray 2.61; `test_a_nodes_workers_have_the_users_home`.
    """
    from ray._private import node, parameter, utils

    class Node(node.Node):
        def __init__(self, ip: str, *, head: bool, **settings: Any) -> None:
            with _without_address_look_ups(ip):
                super().__init__(parameter.RayParams(node_ip_address=ip, **settings), head=head)
            utils.write_ray_address(self.gcs_address, settings["temp_dir"])

        def start_raylet(self, *arguments: Any, **keywords: Any) -> None:
            with environment(for_workers):
                super().start_raylet(*arguments, **keywords)

        def is_running(self) -> bool:
            return self.all_processes["raylet"][0].process.poll() is None

        def count_nodes(self) -> int:
            return len(self.get_gcs_client().get_all_node_info())

    return Node


@contextmanager
def _without_address_look_ups(ip: str) -> Iterator[None]:
    """Ray finds its own address by opening a socket toward a public name server.

    A node is told its address instead. Its runtime-env agent, which looks only to name the node
    in messages, is told that it is no part of a cluster.

    Ray 2.61; `test_a_node_beyond_loopback_reaches_only_its_own_address`.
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


def silence_false_alarm() -> None:
    """Data's actor pools make Ray's core warn about restarts (ray#53727). The warning has no
    switch, but comes once in a process, so it is set off here, unseen.

    Ray 2.61; `test_embedded_ray_is_silent_and_keeps_to_loopback`.
    """
    import ray

    decoy = ray.remote(type("Decoy", (), {"__init__": lambda self, _: None}))
    with open(os.devnull, "w") as nowhere, open(os.dup(2)) as errors:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        try:
            ray.kill(decoy.options(max_restarts=1).remote(ray.put(None)))
        finally:
            os.dup2(errors.fileno(), 2)


def trainer_class() -> Any:
    """`TorchTrainer` without its cleaner of placement groups. That actor needs the dashboard, which
    an embedded Ray lacks, and so prints a traceback and lingers.

    Ray 2.61; `test_training_leaves_no_cleaner_behind`.
    """
    from ray.train.torch import TorchTrainer
    from ray.train.v2._internal.callbacks import placement_group_callback

    class Trainer(TorchTrainer):
        def _create_default_callbacks(self) -> list[Any]:
            cleaner = placement_group_callback.PlacementGroupCleanerCallback
            return [c for c in super()._create_default_callbacks() if not isinstance(c, cleaner)]

    return Trainer


def listen_on_own_address() -> None:
    """Serve opens each replica's gRPC port on every interface, and has no setting for it.

    Ray 2.61; `test_it_is_warm_names_its_models_and_listens_on_loopback_only`.
    """
    import ray
    from ray.serve._private import replica

    if ray.util.get_node_ip_address() == "127.0.0.1":
        add_port = replica.add_port_to_grpc_server
        replica.add_port_to_grpc_server = lambda server, _: add_port(server, "127.0.0.1:0")


def by_object_store(handle: Any) -> Any:
    """A Serve handle whose calls go through Ray's object store, where others use gRPC.

    Ray 2.61; `test_answers_equal_the_python_interfaces`.
    """
    return handle.options(_by_reference=True)


@cache
def let_probes_finish() -> None:
    """Serve's router asks a busy replica for the length of its queue, and cancels that call once
    it needs no answer. The result of a call cancelled so may never come, and what awaited it is
    then never freed. Here the call runs to its end, which takes a replica no time.

    The method that cancels cannot be replaced, since Serve restores its class from a pickle.

    Ray 2.61; `test_a_routers_abandoned_probes_are_freed`.
    """
    import ray

    usual = ray.cancel

    def cancel(*arguments: Any, **keywords: Any) -> None:
        if sys._getframe(1).f_code.co_name != "get_queue_len":
            usual(*arguments, **keywords)

    ray.cancel = cancel


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)
