"""The training step, and everything that it changes."""

from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from bec_ray.training.muon import Muon
from bec_ray.training.task import Arrays, Task
from bec_ray.training.weights import load_weights, restore, save_weights

Record = dict[str, float]


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """The type that the forward pass computes in. Weights stay float32."""
    if precision != "auto":
        dtype: torch.dtype = getattr(torch, precision)
        return dtype
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


class _Losses(nn.Module):
    """A task may call its model in parts, and DistributedDataParallel needs one call."""

    def __init__(self, task: Task, model: nn.Module) -> None:
        super().__init__()
        self.task, self.model = task, model

    def forward(self, batch: dict[str, Tensor], done: float) -> dict[str, Tensor]:
        return self.task.losses(self.model, batch, done)


class Learner:
    """A task's model and optimiser on one worker, `step` steps into a run of `steps`.

    With several `workers`, torch's default process group must join them.
    """

    def __init__(
        self, task: Task, steps: int, device: torch.device, rank: int = 0, workers: int = 1
    ) -> None:
        self.task, self.steps, self.device = task, steps, device
        self.rank, self.workers = rank, workers
        self.step = 0
        self.history: list[Record] = []
        config = task.training
        torch.manual_seed(config.seed)
        self.model = task.build_model().to(device)
        self._alone = _Losses(task, self.model)
        self._shared: nn.Module = self._alone
        if workers > 1:
            self._shared = DistributedDataParallel(
                self._alone, forward_sync_buffers=False, find_unused_parameters=True
            )
        groups = task.parameter_groups(self.model)
        self.optimiser: torch.optim.Optimizer = (
            Muon(groups, config.learning_rate, config.weight_decay)
            if config.optimiser == "muon"
            else torch.optim.AdamW(
                groups, config.learning_rate, weight_decay=config.weight_decay, fused=True
            )
        )
        self.rates = [group["lr"] for group in self.optimiser.param_groups]
        self.dtype = choose_dtype(config.precision, device)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)

    def train_step(self, batch: Arrays) -> dict[str, Tensor]:
        """Take one step on this worker's part of a batch, and return its part of each loss.

        Nothing here waits for a GPU, so the next batch is made while it works.
        """
        config = self.task.training
        for group, rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = rate * config.rate_factor(self.step, self.steps)
        self.seed_torch()
        share = len(next(iter(batch.values()))) / config.batch_size
        losses = {name: share * value for name, value in self.losses(batch).items()}
        self.optimiser.zero_grad()
        self.scaler.scale(self.workers * losses["loss"]).backward()  # DDP takes the workers' mean
        if config.clip_norm is not None:
            self.scaler.unscale_(self.optimiser)
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), config.clip_norm)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.step += 1
        return {name: value.detach() for name, value in losses.items()}

    def losses(self, batch: Arrays) -> dict[str, Tensor]:
        tensors = {
            name: torch.as_tensor(array).to(self.device, non_blocking=True)
            for name, array in batch.items()
        }
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            losses = self._shared if torch.is_grad_enabled() else self._alone
            return dict(losses(tensors, self.step / self.steps))

    def seed_torch(self) -> None:
        """Tie torch's random numbers to the step, so that a resumed run draws the same ones."""
        entropy = np.random.SeedSequence([self.task.training.seed, self.step, self.rank])
        seed = int(entropy.generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def add_up(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its sum over the workers."""
        if self.workers > 1:
            flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
            dist.all_reduce(flat)
            for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(part.view(tensor.shape))

    def save(self, path: Path) -> None:
        """Write a checkpoint, in place of any that is there."""
        tensors = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        for number, state in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{number}/{name}": value for name, value in state.items()}
        details = {"step": self.step, "history": self.history, "scaler": self.scaler.state_dict()}
        save_weights(path, tensors, "checkpoint", details, overwrite=True)

    def load(self, path: Path) -> None:
        """Go on from a checkpoint."""
        tensors, details = load_weights(path, "checkpoint")
        parameters = [p for group in self.optimiser.param_groups for p in group["params"]]
        weights: dict[str, Tensor] = {}
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            part, _, name = key.partition("/")
            if part == "model":
                weights[name] = value
                continue
            number, name = name.split("/")
            if value.ndim:  # fused Adam needs its moments laid out in memory as their weight is
                value = torch.empty_like(parameters[int(number)]).copy_(value)
            state.setdefault(int(number), {})[name] = value
        restore(self.model, weights, path)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        if details["scaler"]:
            self.scaler.load_state_dict(details["scaler"])
        self.step, self.history = details["step"], details["history"]
