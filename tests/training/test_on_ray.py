import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
import torch

from bec_ray.core.errors import InputError
from bec_ray.distributed.train import scaling_config, train_on_ray
from bec_ray.training.run import train
from bec_ray.training.stream import Stream
from bec_ray.training.weights import load_weights

pytestmark = pytest.mark.usefixtures("embedded_ray")


def test_two_workers_follow_the_loss_curve_of_one(line_task, points, tmp_path):
    task, seen = line_task(checkpoint_every=1, clip_norm=1), []
    one = train(task, *points, tmp_path / "one")
    two = train_on_ray(
        task,
        *points,
        tmp_path / "two",
        workers=2,
        cpus_per_worker=1,
        progress=lambda *done: seen.append(done),
    )
    curves = [
        pyarrow.csv.read_csv(path.with_name("history.csv")).to_pydict() for path in (one, two)
    ]
    for name in ("step", "loss", "validation_loss"):
        assert curves[1][name] == pytest.approx(curves[0][name], rel=1e-4)
    torch.testing.assert_close(load_weights(two, "line")[0], load_weights(one, "line")[0])
    assert seen[-1] == (12, 12)
    assert list((tmp_path / "two" / "wandb").glob("offline-run-*/*.wandb"))


def test_a_stream_gives_the_same_weights_on_two_workers_after_a_pause(line_task, tmp_path):
    class Streamed(line_task):
        def unpack(self, table):
            x = super().unpack(table)["x"]
            return {"x": x, "y": 3 * x - 1}

    def part(number):
        return pa.table({"x": np.random.default_rng(number).normal(size=5)})

    task, stream = Streamed(), Stream(part, 5, 60)
    whole = train(task, stream, part(99), tmp_path / "whole")
    assert train(task, stream, part(99), tmp_path / "paused", stop_at=3) is None  # within a part
    resumed = train_on_ray(
        task, stream, part(99), tmp_path / "paused", workers=2, cpus_per_worker=1, actors=2,
        wandb="disabled",
    )  # fmt: skip
    (weights, header), (expected, same) = (load_weights(each, "line") for each in (resumed, whole))
    torch.testing.assert_close(weights, expected)
    assert header["losses"] == pytest.approx(same["losses"], rel=1e-4)


def test_a_killed_worker_resumes_to_the_same_bits(line_task, points, tmp_path):
    undisturbed = train(line_task(dropout=0.2), *points, tmp_path / "undisturbed")
    task = line_task(dropout=0.2, die_once=tmp_path / "died")
    killed = train_on_ray(task, *points, tmp_path / "killed", cpus_per_worker=1, wandb="disabled")
    assert (tmp_path / "died").exists()
    assert killed.read_bytes() == undisturbed.read_bytes()
    assert load_weights(killed.with_name("checkpoint.safetensors"), "checkpoint")[1]["step"] == 12


def test_training_leaves_no_cleaner_behind(line_task, points, tmp_path):
    from ray._private.state import actors  # the public listing needs the dashboard

    def kinds():
        return {actor["ActorClassName"] for actor in actors().values()}

    if "TrainController" not in kinds():  # unless a test above has trained on this Ray
        train_on_ray(line_task(), *points, tmp_path, cpus_per_worker=1, wandb="disabled")
    assert "TrainController" in kinds() and not any("Cleaner" in kind for kind in kinds())


def test_each_gpu_worker_is_given_a_device_of_its_own():
    """The GPUs are logical, so the workers only say which device they would train on."""
    import ray

    scaling = scaling_config(2, None, gpu=True)
    assert scaling.use_gpu and scaling.total_resources == {"CPU": 2, "GPU": 2}

    @ray.remote(num_cpus=1, num_gpus=scaling.num_gpus_per_worker)
    class Worker:
        def device(self):
            from ray.air._internal.torch_utils import get_devices  # behind train's get_device

            return get_devices()[0].type, ray.get_gpu_ids()

    workers = [Worker.remote() for _ in range(2)]
    found = ray.get([worker.device.remote() for worker in workers])
    assert sorted((kind, int(ids[0])) for kind, ids in found) == [("cuda", 0), ("cuda", 1)]


def test_a_plan_that_can_never_run_is_refused(line_task, points, tmp_path):
    assert scaling_config(2, None, gpu=False).resources_per_worker == {"CPU": 3}
    with pytest.raises(InputError, match="room for 2 workers with 1 CPU and 1 GPU each, not 3"):
        scaling_config(3, None, gpu=True)
    with pytest.raises(InputError, match="room for 1 workers with 4 CPU each"):
        scaling_config(2, 4, gpu=False)
    with pytest.raises(InputError, match="raise batch_size"):
        train_on_ray(line_task(), *points, tmp_path, workers=6)
