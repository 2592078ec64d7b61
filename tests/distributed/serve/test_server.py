"""One real `bec-ray serve`, used over HTTP and in a browser."""

import io
import ipaddress
import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import httpx
import numpy as np
import psutil
import pytest

import bec_ray
from bec_ray.latent.model import model_file
from bec_ray.training.weights import weights_digest

ENCODE = "/encode?pixel_um=2&psf_um=3"


@pytest.fixture(scope="module")
def server(start_command):
    environment = {key: value for key, value in os.environ.items() if key != "BEC_RAY_TOKEN"}
    arguments = "serve", "--port", 0, "--replicas", 1, "--vae", model_file(), "--timeout-s", 300
    process = start_command(*arguments, stdout=subprocess.PIPE, env=environment)
    url = next(line for line in process.stdout if line.startswith("Serving")).split()[1]
    with httpx.Client(base_url=url, timeout=300, trust_env=False) as client:
        yield SimpleNamespace(process=process, url=url, post=client.post, get=client.get)


def replica(server, name):
    for process in server.process.children(recursive=True):
        with suppress(psutil.Error):
            if f"ServeReplica:{name}:" in "".join(process.cmdline()):
                return process
    raise AssertionError(f"{name} has no replica")


def test_it_is_warm_names_its_models_and_listens_on_loopback_only(server):
    health = server.get("/health").raise_for_status().json()
    assert health["models"]["vae"] == weights_digest(model_file())
    family = [server.process, *server.process.children(recursive=True)]
    ports = [c.laddr for p in family for c in p.net_connections() if c.status == "LISTEN"]
    assert len(ports) > 8
    assert all(ipaddress.ip_address(p.ip.removeprefix("::ffff:")).is_loopback for p in ports)


def test_answers_equal_the_python_interfaces(server, cloud, phases, npy):
    answer = server.post(f"/reconstruct?pixel_x0={cloud[1]}&format=npz", content=npy(cloud[0]))
    direct = bec_ray.reconstruct(cloud[0], pixel_x0=cloud[1])
    np.testing.assert_allclose(
        abs(np.load(io.BytesIO(answer.content))["psi"]), abs(direct.psi), atol=1e-6
    )
    frame = npy(np.pad(cloud[0], 320))  # which is large enough to go through the object store
    framed = server.post(f"/reconstruct?pixel_x0={cloud[1]}", content=frame).json()
    assert len(framed["vortices"]) == len(direct.vortices)
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda shot: server.post(ENCODE, json=shot.tolist()).json(), phases)
        latents = [answer["latent"][0] for answer in answers]
    np.testing.assert_allclose(latents, bec_ray.encode(phases, 2.0, 3.0).latent, atol=1e-5)
    state = server.post("/infer?pixel_um=2&psf_um=3", content=npy(phases)).json()
    assert state["q"]["value"] == pytest.approx(bec_ray.infer(phases, 2.0, 3.0).q.value, rel=1e-2)


def test_a_stalled_reconstruction_does_not_hold_up_encoding(server, cloud, phases, npy):
    stalled = replica(server, "reconstruct")
    with ThreadPoolExecutor(1) as pool:
        stalled.suspend()
        try:
            slow = pool.submit(server.post, "/reconstruct?pixel_x0=0.125", content=npy(cloud[0]))
            assert {server.post(ENCODE, content=npy(phases)).status_code for _ in range(5)} == {200}
            assert not slow.done()
        finally:
            stalled.resume()
        assert slow.result().status_code == 200


def test_a_physicist_drops_a_file_on_the_page_and_sees_the_result(server, page, cloud, npy):
    def drop(name, content):
        script = """([name, bytes]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
            const drop = new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true });
            document.getElementById("drop").dispatchEvent(drop);
        }"""
        page.evaluate(script, [name, list(content)])

    page.goto(server.url)
    drop("<b>shot.npy", npy(cloud[0]))
    assert "pixel size" in page.locator("#status.error").inner_text()
    page.fill("#reconstruct [name=pixel_x0]", str(cloud[1]))
    page.click("#reconstruct button")
    page.locator("#picture").wait_for()
    direct = bec_ray.reconstruct(cloud[0], pixel_x0=cloud[1])
    count = len(direct.vortices)
    assert page.inner_text("#headline") == f"<b>shot.npy: {direct.verdict}, {count} vortices"
    assert page.locator("#table tr").count() == 1 + count
    assert page.evaluate("document.getElementById('picture').naturalWidth") > 1000
    with page.expect_download() as download:
        page.click("text=Download .npz")
    assert bec_ray.Reconstruction.load(download.value.path()).verdict == direct.verdict
    assert all(url.startswith((server.url, "data:", "blob:")) for url in page.fetched)


def test_it_recovers_from_a_replica_killed_under_load(server, phases, npy):
    victim, body = replica(server, "encode"), npy(phases[:2])
    expected = server.post(ENCODE, content=body).json()["latent"]

    def client(number):
        for turn in range(20):
            if (number, turn) == (0, 5):
                victim.kill()
            answer = server.post(ENCODE, content=body)
            assert answer.status_code in (200, 503)
        return answer.json()["latent"]

    with ThreadPoolExecutor(8) as pool:
        assert next(pool.map(client, range(8))) == pytest.approx(expected, abs=1e-5)
    assert replica(server, "encode").pid != victim.pid
    assert server.get("/health").status_code == 200


def test_sigterm_stops_every_process(server):
    family = [server.process, *server.process.children(recursive=True)]
    server.process.send_signal(signal.SIGTERM)
    alive = psutil.wait_procs(family, timeout=60)[1]
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


def test_what_cannot_be_served_is_refused_before_ray_starts(bec_ray_command, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for flags, cause in [
            (["--host", "0.0.0.0"], "needs a token"),
            ([], "already in use"),
            (["--config", tmp_path / "lab.toml"], "No such file"),
        ]:
            environment = os.environ | {"BEC_RAY_TOKEN": ""}
            done = bec_ray_command("serve", "--port", port, *flags, env=environment)
            assert done.returncode == 2 and cause in done.stderr and done.stderr.count("\n") == 1
