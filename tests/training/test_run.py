from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bec_ray.core.errors import BecRayError, InputError
from bec_ray.training.config import TrainingConfig
from bec_ray.training.loop import batch_order, shard_rows
from bec_ray.training.muon import orthogonalise
from bec_ray.training.run import train
from bec_ray.training.step import choose_dtype
from bec_ray.training.weights import load_network, load_weights, save_weights


@pytest.mark.parametrize("optimiser", ["adam", "muon"])
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_it_learns_down_to_the_noise(line_task, points, tmp_path, optimiser, precision):
    settings = {"optimiser": optimiser, "precision": precision, "schedule": "one_cycle"}
    task = line_task(steps=150, learning_rate=0.1, checkpoint_every=50, clip_norm=5, **settings)
    tensors, header = load_weights(train(task, *points, tmp_path), "line")
    assert header["losses"]["validation_loss"] < 0.03
    assert header["training"]["optimiser"] == optimiser
    assert all(tensor.dtype == torch.float32 for tensor in tensors.values())


@pytest.mark.parametrize(
    "settings", [{}, {"optimiser": "muon", "schedule": "trapezoid"}, {"precision": "float16"}]
)
def test_a_paused_run_resumes_to_the_same_bits(line_task, points, tmp_path, settings):
    task = line_task(dropout=0.2, **settings)
    whole = train(task, *points, tmp_path / "whole")
    assert train(task, *points, tmp_path / "parts", stop_at=6) is None
    assert train(task, *points, tmp_path / "parts").read_bytes() == whole.read_bytes()
    histories = [(tmp_path / run / "history.csv").read_text() for run in ("whole", "parts")]
    assert histories[0] == histories[1]


def test_a_folder_is_never_taken_over(line_task, points, tmp_path):
    train(line_task(), *points, tmp_path / "run", stop_at=1)
    with pytest.raises(InputError, match=r"training.learning_rate is 0.03, not 0.5"):
        train(line_task(learning_rate=0.5), *points, tmp_path / "run")
    with pytest.raises(InputError, match="whose data is"):
        train(line_task(), points[0].take(np.arange(23)[::-1]), None, tmp_path / "run")
    with pytest.raises(InputError, match="not a training run"):
        train(line_task(), *points, tmp_path)


def test_a_diverging_run_stops_and_keeps_no_weights(line_task, points, tmp_path):
    with pytest.raises(BecRayError, match="Lower learning_rate"):
        train(line_task(learning_rate=1e30), *points, tmp_path)
    assert not (tmp_path / "model.safetensors").exists()


def test_too_few_rows_are_refused(line_task, points, tmp_path):
    with pytest.raises(InputError, match="only 23 rows"):
        train(line_task(batch_size=64), *points, tmp_path)


@given(st.integers(1, 9), st.integers(0, 30), st.integers(1, 9), st.integers(0, 7))
def test_batches_do_not_depend_on_the_workers(size, extra, workers, start):
    rows, workers, config = size + extra, min(workers, size), TrainingConfig(batch_size=size)

    def batches(workers, start, count):
        found = [set() for _ in range(count)]
        for rank in range(workers):
            numbers = shard_rows(rows, size, rank, workers)
            order = islice(batch_order(config, rows, rank, workers, start), count)
            for batch, (positions, seeds) in zip(found, order, strict=True):
                batch.update(zip(numbers[positions], seeds, strict=True))
        return found

    assert batches(workers, start, 9) == batches(1, 0, start + 9)[start:]
    epoch = [row for batch in batches(workers, 0, rows // size) for row, _ in batch]
    assert len(set(epoch)) == rows // size * size


@pytest.mark.parametrize(("schedule", "peak"), [("one_cycle", 250), ("trapezoid", 10)])
def test_schedules_rise_to_the_full_rate_and_fall_to_zero(schedule, peak):
    rates = [TrainingConfig(schedule=schedule).rate_factor(step, 1000) for step in range(1000)]
    assert rates[0] < 0.06 and 0 < rates[-1] < 0.001
    assert max(rates) == pytest.approx(1, abs=1e-4) and np.argmax(rates) == pytest.approx(
        peak, abs=1
    )


def test_orthogonalising_evens_out_singular_values():
    matrix = torch.randn(40, 8, generator=torch.Generator().manual_seed(0)) * torch.arange(1, 9)
    assert torch.linalg.svdvals(orthogonalise(matrix)).sub(1).abs().max() < 0.35


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float16)])
def test_a_gpu_takes_the_half_precision_that_it_has(monkeypatch, native, dtype):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: native)
    assert choose_dtype("auto", torch.device("cuda")) == dtype


def test_other_files_are_not_read_as_weights(tmp_path):
    torch.save({"weight": torch.ones(3)}, tmp_path / "pickle.pt")
    save_weights(tmp_path / "other", {"weight": torch.ones(3)}, "other", {})
    for name, message in [("pickle.pt", "damaged"), ("other", "'other'"), ("none", "not exist")]:
        with pytest.raises(InputError, match=message):
            load_weights(tmp_path / name, "line")


def test_a_network_is_loaded_once_and_again_when_its_file_changes(tmp_path):
    def make(stored):
        return stored.in_torch(lambda: torch.nn.Linear(1, stored.header["outputs"], bias=False))

    file = tmp_path / "line.safetensors"
    save_weights(file, {"weight": torch.ones(1, 1)}, "line", {"outputs": 1})
    assert load_network(file, "line", make) is load_network(file, "line", make)
    save_weights(file, {"weight": torch.full((2, 1), 3.0)}, "line", {"outputs": 2}, overwrite=True)
    assert load_network(file, "line", make)(torch.ones(1)).tolist() == [3, 3]
    save_weights(file, {"weight": torch.ones(1, 1)}, "line", {}, overwrite=True)
    with pytest.raises(InputError, match="damaged header"):
        load_network(file, "line", make)
