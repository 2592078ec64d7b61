"""What the endpoint serves, and its limits."""

from dataclasses import dataclass

from bec_ray.core.config import Config
from bec_ray.core.options import option
from bec_ray.imaging.lab import Lab

ROUTES = ("reconstruct", "fringes", "encode", "infer")
TOKEN_VARIABLE = "BEC_RAY_TOKEN"
_LIMITS = "Limits"


@dataclass(frozen=True)
class ServeConfig(Config):
    """The flags of `bec-ray serve`, and the `args` of a Serve config."""

    lab: str | None = option(
        None, "The lab's TOML file, for keywords that a request lacks.", alias="config", path=True
    )
    model: str | None = option(
        None, "A folder from adapt, or weights that make networks the default method.", path=True
    )
    vae: str | None = option(None, "single, grouped, a weights file, or a run's or sweep's folder.")
    replicas: int = option(
        2, "The most replicas of each route.", group=_LIMITS, at_least=1, unset="one per core"
    )
    batch_size: int = option(64, "The most encodings in one batch.", group=_LIMITS, at_least=1)
    max_body_mb: float = option(64.0, "The largest body.", group=_LIMITS, above=0)
    max_run_mb: float = option(8000.0, "The largest run of files.", group=_LIMITS, above=0)
    max_values: int = option(2**24, "The most numbers in a body.", group=_LIMITS, at_least=1)
    max_queue: int = option(64, "The most waiting requests to a route.", group=_LIMITS, at_least=1)
    timeout_s: float = option(120.0, "From first byte to answer.", group=_LIMITS, above=0)

    @property
    def max_body(self) -> int:
        return int(self.max_body_mb * 1e6)

    def read_lab(self) -> Lab:
        return Lab.of(self.lab)
