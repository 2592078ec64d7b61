"""What each route answers, without Ray."""

import base64
import io
import json
import pickle
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tifffile

import bec_ray
from bec_ray import sine_gordon
from bec_ray.distributed.serve.config import ServeConfig
from bec_ray.distributed.serve.messages import Question, to_json
from bec_ray.distributed.serve.replica import make_route

IMAGING = {"pixel_um": 2.0, "psf_um": 3.0}


@cache
def route(name, **settings):
    made = make_route(name, ServeConfig(max_values=20_000, **settings))
    made.warm()
    return made


def ask(name, body, **keywords):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return route(name).answer(Question(body, keywords))


def values(answer):
    assert answer.status == 200, answer.body
    return json.loads(answer.body, parse_constant=pytest.fail)


def test_a_reconstruction_equals_the_python_interfaces_in_every_format(cloud, npy, tmp_path):
    image, pixel_x0 = cloud
    direct = bec_ray.reconstruct(image, pixel_x0=pixel_x0)
    tifffile.imwrite(tiff := io.BytesIO(), image)
    for body in (npy(image), tiff.getvalue(), image.tolist(), {"density": image.tolist()}):
        found = values(ask("reconstruct", body, pixel_x0=pixel_x0))
        assert found["vortices"] == direct.vortices.to_pylist() != []
        assert (found["verdict"], found["reason"]) == (direct.verdict, direct.reason)
        assert found["format_version"] == 1 and "psi" not in found
    (tmp_path / "a.npz").write_bytes(
        ask("reconstruct", npy(image), pixel_x0=pixel_x0, format="npz").body
    )
    np.testing.assert_array_equal(bec_ray.Reconstruction.load(tmp_path / "a.npz").psi, direct.psi)
    both = values(ask("reconstruct", npy(image), pixel_x0=pixel_x0, attach="png,npz"))
    assert base64.b64decode(both["png"]).startswith(b"\x89PNG")
    assert np.load(io.BytesIO(base64.b64decode(both["npz"])))["verdict"] == direct.verdict


def test_the_servers_lab_and_model_are_defaults_whose_paths_stay_hidden(cloud, npy, tmp_path):
    from bec_ray.phase.networks.model import SHIPPED

    (tmp_path / "lab.toml").write_text(f"pixel_x0 = {cloud[1]}")
    own = route("reconstruct", lab=str(tmp_path / "lab.toml"), model=str(SHIPPED))
    answer = own.answer(Question(npy(cloud[0]), {}))
    assert values(answer)["settings"]["model"] == own.models["networks"]
    assert SHIPPED.name.encode() not in answer.body
    assert values(own.answer(Question(npy(cloud[0]), {"method": "wave"})))["method"] == "wave"


def test_fringes_equal_the_python_interfaces_and_a_faint_row_is_null(phases, npy):
    pictures = sine_gordon.render_fringes(phases[:2], pixel_um=2.0)
    pictures[0, 3] = np.nan
    found = values(ask("fringes", npy(pictures[0].T), pixel_um=2.0, transpose=True))
    assert found["phase"][3] is None and found["faint"][3]
    direct = sine_gordon.fit_fringes(pictures[0], pixel_um=2.0)
    np.testing.assert_allclose(np.array(found["phase"], float), direct.phase, atol=1e-9)
    stack = ask("fringes", npy(pictures), pixel_um=2.0, stack=True, origin="40", format="npz")
    direct = sine_gordon.fit_fringes(pictures, pixel_um=2.0, origin=40)
    np.testing.assert_allclose(np.load(io.BytesIO(stack.body))["phase"], direct.phase, atol=1e-9)
    assert len(values(ask("encode", stack.body, array="phase", **IMAGING))["latent"]) == 2
    assert ask("fringes", npy(pictures[0]), pixel_um=2.0, format="png").body[:4] == b"\x89PNG"


def test_json_has_null_for_what_is_not_finite_and_takes_a_name_that_is_not_unicode():
    numbers = np.array([0.1 + 0.2, np.nan, -np.inf])
    for name, shown in ("ä", "ä"), ("\udce4", "?"):
        assert json.loads(to_json({name: numbers})) == {shown: [0.1 + 0.2, None, None]}


@pytest.mark.parametrize("vae", ["single", "grouped"])
def test_a_batch_gives_each_request_the_answer_that_it_gets_alone(vae, phases, npy):
    gap = phases[:1].copy()
    gap[0, 5:15] = np.nan
    arrays = [phases[:40], np.rad2deg(phases[:1]), phases[40:], gap, phases[:3, :20], gap * np.nan]
    questions = [Question(npy(array), IMAGING) for array in arrays]
    questions += [Question(b"?", IMAGING), Question(npy(phases), IMAGING | {"pixel_um": 5.0})]
    encoder = route("encode", vae=vae)
    together = encoder.answer_all(questions)
    assert [answer.status for answer in together] == [200, 400, 200, 400, 200, 400, 400, 400]
    assert together[0].compute_ms is None  # it was not answered alone
    for array, question, answer in zip(arrays, questions, together, strict=False):
        if answer.status != 200:
            assert answer == encoder.answer(question)
            continue
        found, direct = values(answer), bec_ray.encode(array, **IMAGING, model=vae)
        for name, expected in direct.arrays().items():
            np.testing.assert_allclose(np.array(found[name], float), expected, atol=1e-5)


def test_inference_equals_the_python_interfaces_and_keeps_settings_apart(phases):
    table = pa.table({"phase": list(phases), "setting": [0] * 32 + [1] * 32})
    pq.write_table(table, file := io.BytesIO())
    assert b"several settings" in ask("infer", file.getvalue(), **IMAGING).body
    found = values(ask("infer", file.getvalue(), setting=1, seed=4, **IMAGING))
    direct = bec_ray.infer(phases[32:], seed=4, **IMAGING)
    assert found["q"] == pytest.approx(direct.to_dict()["q"])
    assert found["equilibrium_p_value"] == direct.equilibrium_p_value


@pytest.mark.parametrize("name", ["reconstruct", "fringes", "encode", "infer"])
def test_a_bad_body_is_refused_with_its_cause_and_never_unpickled(name, npy, tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    np.savez_compressed(small := io.BytesIO(), a=np.zeros((1000, 100)))
    keywords = {"pixel_x0": 0.1} if name == "reconstruct" else {"pixel_um": 2.0}
    for body, status, cause in [
        (npy(np.array([Marker()])), 400, "pickled"),
        (pickle.dumps(Marker()), 400, "the file"),
        (npy(np.ones((40, 40)))[:500], 400, "truncated"),
        (small.getvalue(), 413, "limit is 20,000"),
        ([0] * 30_000, 413, "limit is 20,000"),
        (b"[" * 10_000, 400, "not valid JSON"),
        ([[1, 2], [3]], 400, "rows of one length"),
        ({"image": [[1]], "seed": 2}, 400, "in the query"),
    ]:
        answer = ask(name, body, **keywords)
        assert (answer.status, cause in json.loads(answer.body)["error"]) == (status, True), answer
    assert not (tmp_path / "unpickled").exists()
