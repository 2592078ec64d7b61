"""What the endpoint serves, and its limits."""

from dataclasses import dataclass

from bec_ray.core.config import Config
from bec_ray.core.errors import check_integer, check_number
from bec_ray.imaging.lab import Lab

ROUTES = ("reconstruct", "fringes", "encode", "infer")
TOKEN_VARIABLE = "BEC_RAY_TOKEN"


@dataclass(frozen=True)
class ServeConfig(Config):
    """The flags of `bec-ray serve`, and the `args` of a Serve config.

    Attributes:
        lab: a lab's TOML file, for the keywords that a request leaves out.
        model, vae: weights in place of the package's networks, and of its VAE.
        replicas: the most replicas of each route, which has one when idle.
        batch_size: the most requests to /encode that share a pass of the network.
        max_values: the most numbers that a body may decode to.
        max_queue: the most unanswered requests to each route.
        timeout_s: for a request, from its first byte to its answer.
    """

    lab: str | None = None
    model: str | None = None
    vae: str | None = None
    replicas: int = 2
    batch_size: int = 64
    max_body_mb: float = 64.0
    max_values: int = 2**24
    max_queue: int = 64
    timeout_s: float = 120.0

    def __post_init__(self) -> None:
        for name in ("replicas", "batch_size", "max_values", "max_queue"):
            check_integer(name, getattr(self, name), at_least=1)
        for name in ("max_body_mb", "timeout_s"):
            check_number(name, getattr(self, name), above=0)

    @property
    def max_body(self) -> int:
        return int(self.max_body_mb * 1e6)

    def read_lab(self) -> Lab:
        return Lab.of(self.lab)
