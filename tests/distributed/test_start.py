import ipaddress
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest

from bec_ray import InputError
from bec_ray.distributed import nodes

SIMULATE = [sys.executable, "-m", "bec_ray", "simulate", "--e-cut", "20", "--energy", "13"]
HOST = "192.0.2.1"  # exists only inside a test's own namespace


def addresses_used(command, log):
    """Runs in a network namespace of its own, so that a stray packet could go nowhere."""
    isolate = ["unshare", "--map-root-user", "--net"]
    if not all(map(shutil.which, ["unshare", "strace", "ip"])) or subprocess.call(
        [*isolate, "true"]
    ):
        pytest.skip("needs strace, ip, and permission to make a network namespace")
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,bind", "-o", log]
    network = ["sh", "-c", f'ip link set lo up && ip address add {HOST} dev lo && exec "$@"', "sh"]
    subprocess.run([*isolate, *network, *trace, *command], check=True, timeout=300)
    texts = re.findall(
        r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(?:::ffff:)?([^"]+)"', log.read_text()
    )
    assert len(texts) > 10
    return {text for text in texts if not ipaddress.ip_address(text).is_loopback}


def test_embedded_ray_reaches_and_listens_on_loopback_only(tmp_path):
    work = [*SIMULATE, "--samples", "2", "--settle-periods", "1", "--out", tmp_path / "out"]
    assert addresses_used(work, tmp_path / "calls") == set()


def test_a_node_beyond_loopback_reaches_only_its_own_address(tmp_path):
    node = [*SIMULATE[:3], "cluster", tmp_path / "ray.env", "--host", HOST, "--", "true"]
    assert addresses_used(node, tmp_path / "calls") - {"0.0.0.0", "::"} == {HOST}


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
        while not list(tmp_path.iterdir()) and time.monotonic() < deadline:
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


def test_a_ray_imported_too_early_is_not_started():
    program = (
        "import ray; from bec_ray.distributed.start import ray_session\n"
        "ray._private.ray_constants.ENABLE_RAY_CLUSTER = True; ray.init = None\n"
        "with ray_session(): pass"
    )
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "imported before bec-ray could confine it" in errors


def test_a_call_after_the_session_cannot_start_a_second_ray():
    program = (
        "from contextlib import ExitStack; from bec_ray.distributed import start\n"
        "start._private_home = lambda _: exit()  # just before Ray would start\n"
        "try: start._embed(ExitStack(), 1, 0, False)\n"
        "finally: import ray; print(ray._private.auto_init_hook.enable_auto_connect)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.strip() == "False", done.stderr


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
