"""Runs: many files that are uploaded once, worked on with progress, and kept with their results."""

import asyncio
import io
import json
import multiprocessing
import os
import secrets
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, BinaryIO

from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse

from bec_ray.core.errors import InputError
from bec_ray.core.staging import NO_SPACE
from bec_ray.distributed.serve.config import ROUTES, ServeConfig
from bec_ray.distributed.serve.keywords import parse_query
from bec_ray.distributed.serve.messages import Refused, to_json
from bec_ray.distributed.serve.run_worker import in_own_process
from bec_ray.distributed.serve.wording import for_page

KEPT, MOST_FILES = 4, 100_000
_TEXTS = {".html": "text/html", ".csv": "text/csv"}
_SAME_RESULTS = ("by", "attach", "narrow")  # keywords that leave each shot's result as it is
# A report runs its own script, but as no part of this site.
_HEADERS = {
    "content-security-policy": "sandbox allow-scripts allow-downloads; default-src 'none'; "
    "img-src data: blob:; style-src 'unsafe-inline'; script-src 'unsafe-inline'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


@dataclass
class _Kept:
    place: tempfile.TemporaryDirectory[str] = field(
        default_factory=lambda: tempfile.TemporaryDirectory("", "bec-ray-run-", None, True)
    )
    users: int = 0  # the requests that are uploading it or working on it
    settings: object = None  # those of its results

    def __post_init__(self) -> None:
        root = Path(self.place.name).resolve()
        self.files, self.out = root / "files", root / "results"

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.users += 1
        try:
            yield
        finally:
            self.users -= 1

    def as_sent(self, text: bytes, escaped: bool = False) -> bytes:
        """With the names of its files as they were uploaded, and not their places here."""
        places = {f"{self.files}{os.sep}": "", str(self.files): ".", f"{self.out}{os.sep}": ""}
        for place, name in places.items():
            written = json.dumps(place)[1:-1] if escaped else place
            text = text.replace(written.encode(), name.encode())
        return text


class Runs:
    """The latest runs, each under a name that nobody can guess. One is worked on at a time."""

    def __init__(self, config: ServeConfig) -> None:
        self._config, self._kept = config, dict[str, _Kept]()
        self._turn, self._tasks = asyncio.Lock(), set[asyncio.Task[None]]()

    async def upload(self, request: Request) -> Response:
        self._check_size(int(request.headers.get("content-length", 0)))
        dropped = self._make_room()
        run = self._kept[name := secrets.token_hex(16)] = _Kept()
        try:
            with run.in_use(), tempfile.TemporaryFile(dir=run.place.name) as archive:
                if dropped:
                    await asyncio.to_thread(dropped.place.cleanup)
                await self._receive(request, archive)
                count = await asyncio.to_thread(self._unpack, archive, run.files)
        except BaseException as error:
            self._kept.pop(name).place.cleanup()
            if isinstance(error, OSError) and error.errno in NO_SPACE:
                raise Refused(507, "The server's disk is full. Send fewer files.") from None
            raise
        return JSONResponse({"run": name, "files": count}, 201)

    async def work(self, request: Request) -> Response:
        run, route = self._find(request), request.path_params["name"]
        if route not in ROUTES:
            raise Refused(404, f"A run is given to one of {', '.join(ROUTES)}.")
        keywords = parse_query(route, request.scope["query_string"], run=True)
        worded = request.headers.get("x-caller") == "page"

        async def lines() -> AsyncIterator[bytes]:
            leash, held = multiprocessing.Pipe(duplex=False)
            told = asyncio.Queue[dict[str, Any]]()
            task = asyncio.create_task(self._work(run, route, keywords, leash, told))
            self._tasks.add(task)  # it outlives a client that leaves, while its process stops
            task.add_done_callback(self._tasks.discard)
            with held:
                values: dict[str, Any] = {}
                while "status" not in values:
                    values = await told.get()
                    line = run.as_sent(to_json(values), escaped=True)
                    yield (to_json(for_page(route, json.loads(line))) if worded else line) + b"\n"

        return StreamingResponse(lines(), media_type="application/x-ndjson", headers=_HEADERS)

    def download(self, request: Request) -> Response:
        run, name = self._find(request), request.path_params["name"]
        files = sorted(path for path in run.out.rglob("[!.]*") if path.is_file())
        if name == "results.zip" and files:
            return StreamingResponse(_zipped(run, files), 200, _HEADERS, "application/zip")
        if (path := run.out / name) not in files:
            raise Refused(404, f"This run has no result {name!r}.")
        if kind := _TEXTS.get(path.suffix):
            return Response(run.as_sent(path.read_bytes()), 200, _HEADERS, kind)
        return FileResponse(path, 200, _HEADERS)

    async def _work(
        self,
        run: _Kept,
        route: str,
        keywords: dict[str, Any],
        leash: Connection,
        told: asyncio.Queue[dict[str, Any]],
    ) -> None:
        loop = asyncio.get_running_loop()

        def tell(values: dict[str, Any]) -> None:
            loop.call_soon_threadsafe(told.put_nowait, values)

        def work() -> None:
            settings = route, {k: v for k, v in keywords.items() if k not in _SAME_RESULTS}
            if settings != run.settings:
                shutil.rmtree(run.out, ignore_errors=True)
            run.settings = settings
            in_own_process((route, self._config, run.files, run.out, keywords), leash, tell)

        told.put_nowait({"waiting": self._turn.locked()})
        try:
            with run.in_use():
                async with self._turn:
                    if not leash.poll():  # as it does once the client has left
                        await asyncio.to_thread(work)
        finally:
            tell({"error": "The run ended with no answer. See the server's log.", "status": 500})

    def _find(self, request: Request) -> _Kept:
        if (run := self._kept.pop(name := request.path_params["run"], None)) is None:
            raise Refused(404, f"There is no such run: the latest {KEPT} are kept. Send it again.")
        return self._kept.setdefault(name, run)  # now as the latest

    def _make_room(self) -> _Kept | None:
        if len(self._kept) < KEPT:
            return None
        for name in (name for name, run in self._kept.items() if not run.users):
            return self._kept.pop(name)
        raise Refused(503, f"{KEPT} runs are under way. Try again.")

    def _check_size(self, size: int) -> None:
        if size > 1e6 * self._config.max_run_mb:
            limit = f"{self._config.max_run_mb:g} MB"
            raise Refused(413, f"The run is larger than the limit of {limit}. Split it.")

    async def _receive(self, request: Request, archive: BinaryIO) -> None:
        loop, patience = asyncio.get_running_loop(), self._config.timeout_s
        try:
            async with asyncio.timeout(patience) as limit:
                async for chunk in request.stream():
                    self._check_size(archive.tell() + len(chunk))
                    archive.write(chunk)
                    limit.reschedule(loop.time() + patience)
        except TimeoutError, ClientDisconnect:
            raise Refused(408, f"The upload stalled for {patience:g} s, or was cut off.") from None

    def _unpack(self, archive: BinaryIO, folder: Path) -> int:
        size = count = 0
        archive.seek(0)
        try:
            with tarfile.open(fileobj=archive, mode="r:") as members:
                for member in (each for each in members if not each.isdir()):
                    if not member.isfile():
                        raise InputError(f"{member.name!r} is no plain file. Pack with `tar -h`.")
                    self._check_size(size := size + member.size)
                    if (count := count + 1) > MOST_FILES:
                        raise Refused(413, f"The run has over {MOST_FILES:,} files. Split it.")
                    members.extract(member, folder, set_attrs=False, filter="data")
        except (tarfile.TarError, ValueError, OSError) as error:
            if isinstance(error, InputError) or getattr(error, "errno", None) in NO_SPACE:
                raise
            raise InputError(
                "The body must be a whole, uncompressed tar archive, whose files have usable names "
                "within it. Make it as `tar cf run.tar FOLDER` does."
            ) from None
        if not count:
            raise InputError("The run holds no files.")
        return count


class _Pipe(io.RawIOBase):
    """Holds what was written until it is taken."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []

    def write(self, data: Any) -> int:
        self.parts.append(bytes(data))
        return len(self.parts[-1])

    def take(self) -> bytes:
        parts, self.parts = self.parts, []
        return b"".join(parts)


def _zipped(run: _Kept, files: list[Path]) -> Iterator[bytes]:
    with zipfile.ZipFile(pipe := _Pipe(), "w") as archive:
        for path in files:
            content = path.read_bytes()
            content = run.as_sent(content) if path.suffix in _TEXTS else content
            archive.writestr(path.relative_to(run.out).as_posix(), content)
            yield pipe.take()
    yield pipe.take()
