import ipaddress
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from bec_ray import InputError
from bec_ray.distributed import nodes

pytestmark = pytest.mark.xdist_group("ray")
SIMULATE = [sys.executable, "-m", "bec_ray", "simulate", "--ray", "--e-cut", "20", "--energy", "13"]
HOST = "192.0.2.1"  # exists only inside a test's own namespace


def addresses_used(command, log):
    """Runs in a network namespace of its own, so that a stray packet could go nowhere.

    The command must succeed, and print no warning.
    """
    isolate = ["unshare", "--map-root-user", "--net"]
    if not all(map(shutil.which, ["unshare", "strace", "ip"])) or subprocess.call(
        [*isolate, "true"]
    ):
        pytest.skip("needs strace, ip, and permission to make a network namespace")
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,bind", "-o", log]
    network = ["sh", "-c", f'ip link set lo up && ip address add {HOST} dev lo && exec "$@"', "sh"]
    done = subprocess.run(
        [*isolate, *network, *trace, *command], stderr=subprocess.PIPE, timeout=600
    )
    assert (done.returncode, done.stderr.decode()) == (0, "")
    texts = re.findall(
        r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(?:::ffff:)?([^"]+)"', log.read_text()
    )
    assert len(texts) > 10
    return {text for text in texts if not ipaddress.ip_address(text).is_loopback}


def test_embedded_ray_is_silent_and_keeps_to_loopback(tmp_path):
    work = [*SIMULATE, "--samples", "2", "--settle-periods", "1", "--out", tmp_path / "out"]
    assert addresses_used(work, tmp_path / "calls") == set()


def test_a_node_beyond_loopback_reaches_only_its_own_address(tmp_path):
    node = [*SIMULATE[:3], "cluster", tmp_path / "ray.env", "--host", HOST, "--", "true"]
    assert addresses_used(node, tmp_path / "calls") - {"0.0.0.0", "::"} == {HOST}


def at_work(command):
    with suppress(psutil.Error):
        names = (" ".join(child.cmdline()) for child in command.children(recursive=True))
        return any("MapWorker" in name and ".submit" in name for name in names)
    return False


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_ray_and_leaves_nothing(tmp_path):
    command = psutil.Popen(
        [*SIMULATE, "--settle-periods", "1e6", "--out", str(tmp_path / "out")],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        deadline = time.monotonic() + 200
        # While Ray Data is still starting its actors, Ray ends an interrupted process with 1.
        while not at_work(command) and time.monotonic() < deadline:
            time.sleep(0.2)
        time.sleep(3)
        family = command.children(recursive=True)
        assert any("raylet" in process.name() for process in family)
        command.send_signal(signal.SIGINT)
        assert "Traceback" not in command.communicate(timeout=100)[1]
    finally:
        if command.poll() is None:
            command.kill()
    assert command.returncode == 130
    alive = psutil.wait_procs(family, timeout=30)[1]
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere Ray keeps to loopback by itself")
def test_a_ray_imported_too_early_is_not_started():
    program = """
import ray
from bec_ray.distributed.start import ray_session

ray.init = lambda *_, **__: exit("it was started")
with ray_session():
    pass
"""
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "imported before bec-ray could confine it" in errors


def test_a_session_leaves_its_program_as_it_was_and_a_late_call_starts_no_second_ray():
    program = """
import os, signal
from bec_ray.distributed.start import ray_session

def state():
    return os.environ["HOME"], os.environ.get("RAY_AUTH_TOKEN"), signal.getsignal(signal.SIGTERM)

before = state()
with ray_session(cpus=1):
    import ray
    assert ray.get(ray.remote(os.getenv).remote("HOME")) == before[0]
assert state() == before
ray.init = lambda *_, **__: exit("a second Ray was started")
ray.put(1)
"""
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "Ray has not been started" in errors.splitlines()[-1], errors


def test_only_the_file_of_patches_touches_rays_internals():
    sources = {path: path.read_text("utf-8") for path in Path(nodes.__file__).parent.rglob("*.py")}
    private = re.compile(r"\bray(\.\w+)*(\.| import )_[a-z]")
    assert [path.name for path, text in sources.items() if private.search(text)] == ["patches.py"]


def test_a_name_that_resolves_to_loopback_stands_for_the_machines_address(monkeypatch):
    def interfaces(**addresses):
        found = {
            n: [SimpleNamespace(family=socket.AF_INET, address=a)] for n, a in addresses.items()
        }
        monkeypatch.setattr(psutil, "net_if_addrs", lambda: found)

    monkeypatch.setattr(socket, "gethostbyname", lambda _: "127.0.0.1")
    interfaces(lo="127.0.0.1", eth0=HOST, docker0="172.17.0.1")
    assert nodes._resolve("node1") == HOST
    assert nodes._resolve("localhost") == nodes._resolve("127.0.1.1") == "127.0.0.1"
    interfaces(eth0=HOST, ib0="192.0.2.2")
    with pytest.raises(InputError, match=f"one of {HOST}, 192.0.2.2"):
        nodes._resolve("node1")
