from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option


def cluster(
    file: Annotated[Path, Argument(help="Where the head writes its address and token.")],
    command: Annotated[
        list[str] | None,
        Argument(metavar="[-- COMMAND...]", help="Run this on the head, then stop every node."),
    ] = None,
    rank: Annotated[int, Option(min=0, help="0 for the head; any other for a worker.")] = 0,
    nodes: Annotated[int, Option(min=1, help="The head waits until so many nodes are up.")] = 1,
    host: Annotated[
        str, Option(help="The address at which the other nodes reach this one.")
    ] = "127.0.0.1",
    cpus: Annotated[int | None, Option(min=1, help="[default: Slurm's share, or all]")] = None,
) -> None:
    """Run a Ray node with a token: a head with the dashboard and job API, or a worker."""
    from shlex import quote

    from bec_ray.distributed.nodes import head_node, run_on, stay, worker_node

    if rank:
        with worker_node(file, host=host, cpus=cpus) as node:
            stay(node, file)
        return
    with head_node(file, host=host, cpus=cpus, nodes=nodes) as node:
        print(f"Ray is up. Dashboard: http://{node.webui_url}", flush=True)
        if command:
            raise Exit(run_on(file, command))
        print(f"In another shell: source {quote(str(file.absolute()))}")
        print("The dashboard asks for $RAY_AUTH_TOKEN. Ctrl-C stops the cluster.", flush=True)
        stay(node, file)
