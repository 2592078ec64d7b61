"""The files in cluster/, against the schemas of Ray and KubeRay. Nothing is deployed."""

import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import jsonschema
import pytest
import yaml

from bec_ray.core.formats import release

ROOT = Path(__file__).parents[2]
CLUSTER = ROOT / "cluster"


def closed(schema):
    """Kubernetes drops a mistyped key without a word, so here one is an error."""
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    if "properties" in schema:
        schema["properties"] = {key: closed(each) for key, each in schema["properties"].items()}
        schema.setdefault("additionalProperties", False)
    return schema | ({"items": closed(schema["items"])} if "items" in schema else {})


@pytest.mark.parametrize(
    ("name", "key"), [("rayjob", "rayClusterSpec"), ("rayservice", "rayClusterConfig")]
)
def test_a_manifest_fits_kuberay_with_a_token_gpus_and_shared_storage(name, key, shared_data):
    schema = closed(json.loads((shared_data / "kuberay" / f"{name}s.v1.schema.json").read_text()))
    manifest = yaml.safe_load((CLUSTER / "kuberay" / f"{name}.yaml").read_text("utf-8"))
    jsonschema.validate(manifest, schema)
    cluster = manifest["spec"][key]
    assert cluster["rayVersion"].startswith(version("ray").rpartition(".")[0])
    assert cluster["authOptions"] == {"mode": "token"}
    claim = yaml.safe_load((CLUSTER / "kuberay" / "storage.yaml").read_text())["metadata"]["name"]
    pods = [g["template"]["spec"] for g in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])]
    for pod in pods:
        assert pod["volumes"][0]["persistentVolumeClaim"]["claimName"] == claim
        assert pod["containers"][0]["image"] == f"bec-ray:{release()}"
    assert int(pods[-1]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]) > 1
    cluster["workerGroupSpecs"][0]["replica"] = 1
    with pytest.raises(jsonschema.ValidationError, match="'replica' was unexpected"):
        jsonschema.validate(manifest, schema)


def test_the_launchers_and_serves_configs_fit_rays_own_schemas():
    """In a process of its own, because importing Ray here would come before its confinement."""
    program = f"""
import pkgutil, yaml
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.serve.schema import ServeDeploySchema

read = lambda name: yaml.safe_load(open({str(CLUSTER)!r} + "/" + name, encoding="utf-8"))
validate_config(prepare_config(read("launcher.yaml")))
of_kuberay = yaml.safe_load(read("kuberay/rayservice.yaml")["spec"]["serveConfigV2"])
for config in read("serve.yaml"), of_kuberay:
    (app,) = ServeDeploySchema.model_validate(config).applications
    built = pkgutil.resolve_name(app.import_path)(app.args)
    print(type(built).__name__, config["http_options"]["host"])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["Application 127.0.0.1", "Application 0.0.0.0"], done.stderr


def test_the_image_has_this_ray_and_every_file_that_a_manifest_names():
    text = (CLUSTER / "Dockerfile").read_text()
    assert f"FROM rayproject/ray:{version('ray').rpartition('.')[0]}." in text
    copied = [name for line in re.findall(r"COPY \S+ (.+) \S+", text) for name in line.split()]
    allowed = (CLUSTER / "Dockerfile.dockerignore").read_text().split()
    assert copied and all((ROOT / name).exists() and f"!{name}" in allowed for name in copied)
    named = re.findall(r"/home/ray/bec-ray/(\S+)", (CLUSTER / "kuberay/rayjob.yaml").read_text())
    assert named and all((ROOT / name).is_file() for name in named)


def test_the_sbatch_scripts_pass_shellcheck():
    if not shutil.which("shellcheck"):
        pytest.skip("needs shellcheck")
    subprocess.run(["shellcheck", *(CLUSTER / "slurm").iterdir()], check=True)


def test_the_launcher_names_its_machine_image_and_shows_the_gpus():
    config = yaml.safe_load((CLUSTER / "launcher.yaml").read_text("utf-8"))
    assert all(kind["node_config"]["ImageId"] for kind in config["available_node_types"].values())
    assert "--env NVIDIA_VISIBLE_DEVICES=all" in config["docker"]["run_options"]
