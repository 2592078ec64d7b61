"""What a lab could recover in a round trap, found by simulating and reconstructing."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from bec_ray import gpe, pgpe
from bec_ray.core.errors import InputError
from bec_ray.core.experiment import Noise, Optics
from bec_ray.core.units import pupil_blur_um
from bec_ray.core.vortices import find_vortices, in_cloud, places_of, vortex_table
from bec_ray.evaluation.benchmark import Trial
from bec_ray.evaluation.config import PHOTONS, PlanConfig
from bec_ray.imaging.forward import ForwardModel
from bec_ray.scenes.cold_states import moving_state, rotating_state
from bec_ray.scenes.scene import Scene
from bec_ray.scenes.scores import VortexCounts

GASES = {
    "rotating": "a cold cloud with a lattice of about 7 vortices",
    "moving": "a cold cloud with about 6 moving vortices of mixed sign",
    "thermal": "a thermal cloud at twice the ground state's energy",
}
SHOTS = 2  # for each line, by default
_HOTTEST_MU = 30.0  # above it a thermal cloud has more modes than the wave fit handles in time
_FINE_X0 = 0.1  # pixels and blur that resolve every gas here
_GOOD = 0.8


@dataclass(frozen=True)
class Outcome:
    """How one kind of gas fares with the lab's imaging, or with better."""

    gas: str
    optics: Optics
    signal: int  # times the lab's imaged atoms, and its photons per area
    imaged_atoms: float
    optical_density: float  # at the cloud's peak
    counts: VortexCounts
    fidelity: float

    @property
    def level(self) -> int:
        return ("places" in self.recovered) + ("charges" in self.recovered)

    @property
    def recovered(self) -> str:
        if not min(self.counts.recall, self.counts.precision) >= _GOOD:
            return "phase" if self.fidelity >= 0.9 else "nothing"
        if self.counts.colouring < 0.95:
            return "places"
        return "places, charges, phase" if self.fidelity >= 0.9 else "places, charges"


def plan(config: PlanConfig, gas: str) -> Iterator[Outcome]:
    """Try the lab's imaging, then ever better, until the charges are recovered.

    The optics are improved first: focused, and then in steps of two. At each step the signal is
    raised only if a noiseless image would give more, which shows which of the two is in the way.
    """
    config.check_round()
    fields, reached = _fields(config, gas), 0
    for optics in _ever_better(config):
        attempt = partial(_attempt, config, gas, fields, optics)
        yield (outcome := attempt(1))
        reached = max(reached, outcome.level)
        if reached < 2 and (best := attempt(10**5)).level <= reached:
            yield best
        elif reached < 2:
            for signal in (10, 100, 1000, 10**4, 10**5):
                yield (outcome := attempt(signal) if signal < best.signal else best)
                if (reached := outcome.level) >= best.level:
                    break
        if reached == 2:
            return


def advice(config: PlanConfig, outcomes: Sequence[Outcome]) -> str:
    """What all that `plan` gave says: what is recovered now, and what more would take."""
    now, lines, atoms = outcomes[0], [], config.atoms or 0
    for goal in ("places", "charges"):
        enough = next((outcome for outcome in outcomes if goal in outcome.recovered), None)
        if enough is None:
            lines.append(f"No imaging that was tried gives the {goal}.")
        elif enough is not now:
            optics, needs = enough.optics, []
            if optics.pixel_um != now.optics.pixel_um:
                blur, aperture = optics.psf_um, optics.numerical_aperture
                parts = [f"a blur of {blur:.2f} µm"] if blur or not aperture else []
                parts += [f"a numerical aperture of {aperture:.2f}"] if aperture else []
                lens = " and ".join(parts)
                needs.append(f"pixels of {optics.pixel_um:.2f} µm with {lens}")
            if optics.defocus_um != now.optics.defocus_um:
                needs.append("the cloud in focus")
            if enough.signal > 1:
                beyond = ", which is more atoms than the cloud has" * (enough.imaged_atoms > atoms)
                needs.append(f"{enough.signal:,} times the signal{beyond}")
            lines.append(f"The {goal} came with {' and '.join(needs)}.")
    return " ".join([f"As it is: {now.recovered}.", *lines])


def _ever_better(config: PlanConfig) -> Iterator[Optics]:
    """Down to pixels and a blur that resolve the gas, or to all that an aperture of 1 passes."""
    optics = config.experiment.optics
    pixel = optics.pixel_um or 0.0
    if optics.defocus_um:
        yield optics
    optics = replace(optics, defocus_um=0.0)
    while True:
        yield optics
        aperture, blur = optics.numerical_aperture, _blur_um(optics, config)
        if max(pixel, blur) <= max(_FINE_X0 * config.x0_um, blur * (aperture == 1)):
            return
        optics = replace(
            optics,
            pixel_um=(pixel := pixel / 2),
            psf_um=optics.psf_um and optics.psf_um / 2,
            numerical_aperture=aperture and min(2 * aperture, 1.0),
        )


def _blur_um(optics: Optics, config: PlanConfig) -> float:
    """The σ that `reconstruct` is told."""
    return math.hypot(optics.psf_um or 0, pupil_blur_um(optics.numerical_aperture, config.species))


def _fields(config: PlanConfig, gas: str) -> list[gpe.Field]:
    """In µm and atoms, on grids that resolve their density."""
    assert config.atoms
    return [
        gpe.Field(f.psi * (config.atoms / f.atoms).sqrt() / config.x0_um, f.step * config.x0_um)
        for f in _states(config, gas)
    ]


def _states(config: PlanConfig, gas: str) -> list[gpe.Field]:
    if gas not in GASES:
        raise InputError(f"gas must be one of {', '.join(GASES)}, got {gas!r}.")
    random, mu, shots = np.random.default_rng(config.seed), config.mu, config.shots or SHOTS
    if gas == "rotating":
        return [rotating_state(random, 7, mu=mu).field.refined() for _ in range(shots)]
    if gas == "moving":
        return [moving_state(random, 6, mu=mu).field.refined() for _ in range(shots)]
    if mu > _HOTTEST_MU:
        raise InputError(f"A thermal cloud is planned up to μ = {_HOTTEST_MU:g} ħω, not {mu:.0f}.")
    energy = 4 * mu / 3
    e_cut = round(1.6 * energy)
    start = pgpe.perturbed_state(energy=energy, c_nl=config.c_nl, e_cut=e_cut, seed=random)
    states = pgpe.sample_trajectories(
        start.astype(np.complex64), list(range(8, 8 + shots)), c_nl=config.c_nl
    )
    reach = math.sqrt(2 * e_cut)
    shape = (2 * int((reach + 3) * reach) + 1,) * 2
    return [gpe.Field(pgpe.render(modes, shape, 1 / reach), 1 / reach) for modes in states]


@dataclass(frozen=True, eq=False)
class _LabScene(Scene):
    """A field on its fine grid, through the lab's camera. The bulk of the cloud is scored."""

    field: gpe.Field
    model: ForwardModel
    random: np.random.Generator
    x0_um: float
    reach: float

    @cached_property
    def image(self) -> np.ndarray:
        return self.model.sample(self.field.density.double(), self.random).numpy()

    @cached_property
    def psi(self) -> np.ndarray:
        assert self.model.axes is not None
        return self.field.at(*self.model.axes).numpy()

    @cached_property
    def vortices(self) -> pa.Table:
        """From the fine grid, since the pixels may not resolve them."""
        found, (corner, pixel) = find_vortices(self.field.psi.numpy()), self._pixels
        places = (places_of(found) - corner) / pixel
        return vortex_table(places.real, places.imag, found["charge"])

    def inside(self, places: np.ndarray) -> np.ndarray:
        (corner, pixel), step_x0 = self._pixels, self.field.step / self.x0_um
        return in_cloud(corner + pixel * places, self.field.density.numpy(), step_x0, 0.35)

    @property
    def _pixels(self) -> tuple[complex, float]:
        """The first pixel's place on the fine grid, and their spacing there."""
        assert self.model.axes is not None
        first, second = ((self.model.axes[0][:2] - self.field.x[0]) / self.field.step).tolist()
        return complex(first, first), second - first


def _attempt(
    config: PlanConfig, gas: str, fields: list[gpe.Field], optics: Optics, signal: int
) -> Outcome:
    """The pooled counts and the median fidelity of method "auto"."""
    own = config.experiment.optics.pixel_um
    assert optics.pixel_um and own and config.atoms
    noise = Noise(True, signal * (config.photons or PHOTONS) * (optics.pixel_um / own) ** 2)
    experiment = replace(config.experiment, optics=optics, noise=noise)
    pixel_x0, psf_x0 = optics.pixel_um / config.x0_um, _blur_um(optics, config) / config.x0_um
    # A place is right within a pixel, or within a core's radius if that is more.
    reach = max(1, 1 / math.sqrt(2 * config.mu) / pixel_x0)
    counts, figures, random = VortexCounts(), [], np.random.default_rng([config.seed, 1])
    for field in fields:
        # More atoms are imaged at the same optical density, so only their noise changes.
        model = replace(ForwardModel.of(experiment, field), counted=signal**-0.5)
        scene = _LabScene(field, model, random, config.x0_um, reach)
        trial = Trial.of(
            scene, pixel_x0=pixel_x0, psf_x0=psf_x0, binned=optics.binned, seed=config.seed
        )
        counts += trial.counts
        imaged = signal * config.atoms * float(model.imaged_fraction)
        figures.append((imaged, float(model.optical_density(field.density).max()), trial.fidelity))
    atoms, depth, overlap = np.median(figures, axis=0).tolist()
    return Outcome(gas, optics, signal, atoms, depth, counts, overlap)
