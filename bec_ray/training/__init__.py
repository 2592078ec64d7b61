"""The one training step and loop, with checkpoints and weights on disk. It needs no Ray.

A model is trained by writing a `task.Task`, and giving it to `run.train` here or to
`bec_ray.distributed.train.train_on_ray`.
"""
