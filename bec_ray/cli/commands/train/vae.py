from typing import Annotated

from typer import Exit

from bec_ray.cli import options, phases
from bec_ray.cli.commands import train
from bec_ray.cli.flags import Given
from bec_ray.latent.config import VaeConfig


def vae(
    files: phases.Files,
    out: train.Out,
    keys: Annotated[Given, VaeConfig.options()],
    training: train.Training,
    reading: phases.Reading,
    run: train.Run,
    config: options.ConfigFile = None,
) -> None:
    """Train the VAE on phases of two coupled 1D gases, with no labels.

    With --group-by, its active neurons count the parameters that differ between settings. Ray
    starts only for --workers, --cpus-per-worker, --address or --wandb.
    """
    from bec_ray.latent.model import ACTIVE_NATS, load_model
    from bec_ray.latent.restarts import neuron_terms

    # In one process the whole run takes less time than Ray does to start.
    run.setdefault("no_ray", not train.needing_ray(run))
    task, rows, validation, status = phases.vae_task(files, config, keys, training, reading)
    if train.run_training(task, rows, validation, out, **run):
        kl, _ = neuron_terms(load_model(out), task.unpack(validation)["phase"])
        terms = ", ".join(f"{value:.3f}" for value in kl)
        print(
            f"Active neurons: {(kl > ACTIVE_NATS).sum()}. KL on held-out shots, in nats: {terms}."
        )
    raise Exit(status)
