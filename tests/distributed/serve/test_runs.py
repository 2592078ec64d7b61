"""Runs over HTTP, and their work."""

import io
import json
import multiprocessing
import tarfile

import httpx
import numpy as np
import pytest

import bec_ray
from bec_ray import sine_gordon
from bec_ray.distributed.serve.config import ServeConfig
from bec_ray.distributed.serve.run_worker import work
from bec_ray.distributed.serve.runs import KEPT


def tar(files, kind=tarfile.REGTYPE):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.type = len(content), kind
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


@pytest.fixture
def client(serve):
    with httpx.Client(base_url=serve(max_run_mb=5), timeout=300, trust_env=False) as made:
        yield made


@pytest.fixture
def answer(tmp_path_factory):
    def of(route, arrays, **keywords):
        folder, told = tmp_path_factory.mktemp("run"), []
        for name, array in arrays.items():
            (path := folder / "files" / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(path, array)
        work(
            route, ServeConfig(replicas=1), folder / "files", folder / "out", keywords, told.append
        )
        return told[-1]

    return of


def test_raw_frames_with_a_mask_give_their_one_shots_answer(answer, cloud):
    probe, mask = np.full((128, 128), 1000.0), np.ones((128, 128))
    mask[:, 64:] = 0
    atoms = probe * np.exp(-10 * cloud[0])
    files = {"a_atoms": atoms, "a_probe": probe, "a_dark": 0 * probe, ".mask/left": mask}
    found = answer("reconstruct", files, pixel_x0=cloud[1], mask=".mask/left.npy", attach="png")
    assert found["kind"] == "reconstruction" and found["settings"]["mask"] == "left.npy"
    assert 50 < max(vortex["x"] for vortex in found["vortices"]) < 64 and found["png"]
    assert found["shot"]["unit"].startswith("optical density")
    assert "names no file" in answer("reconstruct", files, mask="right.npy")["error"]


def test_a_stack_gives_a_report_and_a_run_that_cannot_be_read_gives_the_cause(answer, cloud):
    found = answer("reconstruct", {"stack": [cloud[0]] * 2}, pixel_x0=cloud[1], stack=True)
    assert found["verdicts"] == {"certified": 2} and "report.html" in found["stored"]
    refused = answer("reconstruct", {"a": np.ones((5, 9, 9)), "b": [1]}, pixel_x0=cloud[1])
    assert refused["status"] == 400 and "`stack`" in refused["error"]


def test_folders_of_pictures_and_of_phases_equal_the_python_interfaces(answer, phases):
    pictures = sine_gordon.render_fringes(phases[:3], pixel_um=2.0)
    found = answer("fringes", {f"run/{n}": each for n, each in enumerate(pictures)}, pixel_um=2.0)
    direct = sine_gordon.fit_fringes(pictures, pixel_um=2.0)
    np.testing.assert_allclose(found["phase"], direct.phase, atol=1e-5)
    assert found["notes"] == []
    files, imaging = {"J=1": phases[:32], "J=2": phases[32:]}, {"pixel_um": 2.0, "psf_um": 3.0}
    code = bec_ray.encode(phases, **imaging, setting=np.arange(64) // 32, model="grouped")
    found = answer("encode", files, **imaging, model="grouped")
    np.testing.assert_allclose(found["latent"], code.latent, atol=1e-5)
    refused = answer("infer", files, **imaging, group_by="J")
    assert refused["choices"] == {"setting": {"0": "J 1", "1": "J 2"}}


def test_a_client_that_leaves_stops_its_run(client, wait_for, cloud, npy):
    files = {f"{number}.npy": npy(cloud[0].astype("f4")) for number in range(60)}
    run = client.post("/runs", content=tar(files)).json()["run"]
    before = set(multiprocessing.active_children())
    with client.stream("POST", f"/runs/{run}/reconstruct?pixel_x0=0.125") as response:
        next(line for line in response.iter_lines() if json.loads(line).get("done"))
        (process,) = set(multiprocessing.active_children()) - before
    wait_for(lambda: not process.is_alive())
    assert 1 < len(client.get(f"/runs/{run}/shots.csv").text.splitlines()) < 61
    assert client.get(f"/runs/{run}/report.html").status_code == 404


def test_a_run_stays_within_its_own_folder_and_its_limits(client):
    for body, status, cause in [
        (b"no archive", 400, "tar cf"),
        (tar({"a.npy": bytes(9000)})[:5000], 400, "whole"),
        (tar({"../a.npy": b"1"}), 400, "within it"),
        (tar({"a": b"1", "a/b.npy": b"1"}), 400, "usable names"),
        (tar({"a.npy": b""}, tarfile.SYMTYPE), 400, "no plain file"),
        (tar({}), 400, "no files"),
        (iter([bytes(10**6)] * 6), 413, "limit of 5 MB"),
    ]:
        refused = client.post("/runs", content=body)
        assert (refused.status_code, cause in refused.json()["error"]) == (status, True), cause
    body = tar({"a.npy": b"1"})
    first, *_, last = (client.post("/runs", content=body).json()["run"] for _ in range(KEPT + 1))
    assert client.post(f"/runs/{first}/reconstruct").status_code == 404
    for query in ("mask=/mask.npy", "references=../frames", r"model=C:\weights"):
        assert "within the run" in client.post(f"/runs/{last}/reconstruct?{query}").text
    assert client.get(f"/runs/{last}/%2E%2E").status_code == 404
    for path in ("/runs", "/lab", f"/runs/{last}/reconstruct"):
        assert client.post(path, headers={"origin": "http://site.example"}).status_code == 403
