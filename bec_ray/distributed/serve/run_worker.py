"""A run's work, in a process of its own: it holds up no route, and can be stopped."""

import _thread
import json
import multiprocessing
import os
import signal
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from bec_ray.core.machine import reuse_memory
from bec_ray.distributed.serve.config import ServeConfig
from bec_ray.distributed.serve.keywords import RUN_KEYWORDS
from bec_ray.distributed.serve.messages import Question, Tell, refusal
from bec_ray.distributed.serve.replica import make_route
from bec_ray.distributed.serve.route import Run, Teller

_GRACE_S = 10.0  # for a stopped run to store its tables


def in_own_process(job: tuple[Any, ...], leash: Connection, tell: Tell) -> None:
    """Wait for `work(*job, tell)`, which stops when the other end of `leash` closes."""
    reading, writing = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("spawn").Process(target=_main, args=(job, leash, writing))
    with writing, leash:
        process.start()
    with reading, suppress(EOFError):
        while True:
            tell(reading.recv())
    process.join()
    if process.exitcode:
        cause = "The run's process died, as it does without enough memory. Finished shots are kept."
        tell({"error": cause, "status": 503})


def work(
    name: str, config: ServeConfig, files: Path, out: Path, keywords: dict[str, Any], tell: Tell
) -> None:
    """Tell of the progress, and last of the route's answer, with its `status`."""
    options, teller = RUN_KEYWORDS[name], Teller(tell)
    paths = {key: files / value for key, value in keywords.items() if options[key].path}
    keywords = {"recursive": True} | keywords | {key: str(path) for key, path in paths.items()}
    # A search passes over datasets within a folder, so a lone folder is itself the input.
    shown = [path for path in files.iterdir() if not path.name.startswith(".")]
    inputs = shown[0] if len(shown) == 1 and shown[0].is_dir() else files
    if missing := [key for key, path in paths.items() if not os.path.exists(path)]:  # noqa: PTH110
        answer = refusal(400, f"`{missing[0]}` names no file or folder of the run.")
    else:
        answer = make_route(name, config).answer(Question(b"", keywords), Run(inputs, out, teller))
    values = json.loads(answer.body)
    values |= {"status": answer.status}
    if answer.status == 200:
        values |= {"notes": teller.notes + values.get("notes", []), "failures": teller.failures}
    tell(values)


def _main(job: tuple[Any, ...], leash: Connection, pipe: Connection) -> None:
    def stop_when_let_go() -> None:
        with suppress(EOFError, OSError):
            leash.recv()
        _thread.interrupt_main()
        time.sleep(_GRACE_S)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    reuse_memory()
    with suppress(KeyboardInterrupt, BrokenPipeError):
        threading.Thread(target=stop_when_let_go, daemon=True).start()
        work(*job, pipe.send)  # type: ignore[call-arg]
        signal.signal(signal.SIGINT, signal.SIG_IGN)
