# From the repository's root:  docker build -f cluster/Dockerfile -t bec-ray:0.1.0 .
# torch from PyPI brings CUDA, so the one image serves CPU and GPU nodes.
FROM rayproject/ray:2.61.0-py314-cpu

ENV RAY_USAGE_STATS_ENABLED=0 \
    WANDB_MODE=offline \
    WANDB_ERROR_REPORTING=false \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

RUN pip install --no-cache-dir "torch>=2.6,<3"

WORKDIR /home/ray/bec-ray
COPY --chown=ray pyproject.toml README.md LICENSE ./
COPY --chown=ray bec_ray bec_ray
RUN pip install --no-cache-dir . && rm -r bec_ray
COPY --chown=ray jobs jobs
