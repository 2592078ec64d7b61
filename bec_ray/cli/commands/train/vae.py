from typing import Annotated

from typer import Exit, Option

from bec_ray.cli import options, phases
from bec_ray.cli.commands import train


def vae(
    files: phases.Files,
    out: train.Out,
    config: options.ConfigFile = None,
    preset: phases.Preset = None,
    beta: Annotated[
        float | None, Option(help="The KL term's weight.  [default: 1.2; paper 2.2; groups 3]")
    ] = None,
    group_by: phases.GroupBy = None,
    group_size: phases.GroupSize = None,
    channels: phases.Channels = None,
    pixel_um: phases.PixelUm = None,
    psf_um: phases.PsfUm = None,
    array: options.Array = None,
    layout: options.Layout = None,
    labels: options.Labels = None,
    steps: train.Steps = None,
    stop_at: train.StopAt = None,
    seed: options.Seed = None,
    workers: train.Workers = 1,
    cpus_per_worker: train.CpusPerWorker = None,
    gpu: train.Gpu = False,
    address: options.Address = None,
    no_ray: train.NoRay = False,
    wandb: train.Wandb = None,
) -> None:
    """Train the VAE on phases of two coupled 1D gases, with no labels.

    With --group-by, its active neurons count the parameters that differ between settings. Ray
    starts only for --workers, --cpus-per-worker, --address or --wandb.
    """
    flags = dict(locals())
    from bec_ray.latent.model import ACTIVE_NATS, load_model
    from bec_ray.latent.restarts import neuron_terms

    # In one process the whole run takes less time than Ray does to start.
    flags["no_ray"] |= (workers, cpus_per_worker, address, wandb) == (1, None, None, None)
    task, rows, validation, status = phases.vae_task(flags)
    on_ray = ("no_ray", "gpu", "stop_at", "workers", "cpus_per_worker", "address", "wandb")
    if train.run_training(task, rows, validation, out, **{key: flags[key] for key in on_ray}):
        kl, _ = neuron_terms(load_model(out), task.unpack(validation)["phase"])
        terms = ", ".join(f"{value:.3f}" for value in kl)
        print(
            f"Active neurons: {(kl > ACTIVE_NATS).sum()}. KL on held-out shots, in nats: {terms}."
        )
    raise Exit(status)
