"""What a lab could recover, found by simulating its gas and its camera and reconstructing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from bec_ray import pgpe
from bec_ray.core.config import Config
from bec_ray.core.errors import InputError, check_integer, check_number
from bec_ray.core.units import find_species, oscillator_length_um
from bec_ray.imaging.camera import Camera
from bec_ray.imaging.exposure import Exposure, photograph
from bec_ray.phase.reconstruct import reconstruct
from bec_ray.phase.scores import VortexCounts, count_vortices, fidelity
from bec_ray.phase.vortices import find_vortices, in_cloud, vortex_table
from bec_ray.scenes.cold_states import ColdState, moving_state, rotating_state

GASES = {
    "rotating": "a cold cloud with a lattice of about 7 vortices",
    "moving": "a cold cloud with about 6 moving vortices of mixed sign",
    "thermal": "a thermal cloud at twice the ground state's energy",
}
_MU = 4.0, 60.0  # the chemical potentials that are quick to simulate, in ħω
_HOTTEST_MU = 30.0  # above it a thermal cloud has more modes than the wave fit handles in time
_FINE_X0 = 0.1  # pixels and blur that resolve every gas here
_GOOD = 0.8


@dataclass(frozen=True)
class PlanConfig(Config):
    """A lab's 2D gas and its absorption imaging, in the trap."""

    trap_hz: float
    axial_hz: float
    atoms: float
    pixel_um: float
    psf_um: float | None = None
    numerical_aperture: float | None = None  # in place of psf_um: σ = 0.21 λ/NA
    species: str = "Rb87"
    scattering_length_a0: float | None = None
    photons: float = 1000.0  # detected in one pixel of the probe frame
    imaged_fraction: float | None = None  # by default, as many as give an optical density of 1.5
    shots: int = 2
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("trap_hz", "pixel_um", "photons"):
            check_number(name, getattr(self, name), above=0)
        if (self.psf_um is None) == (self.numerical_aperture is None):
            raise InputError("Give the resolution once: as psf_um or as numerical_aperture.")
        for name in ("numerical_aperture", "imaged_fraction"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), above=0, at_most=1)
        check_number("psf_um", self.psf_um or 0, at_least=0)
        check_integer("shots", self.shots, at_least=1)
        check_integer("seed", self.seed)
        if not _MU[0] <= self.mu <= _MU[1]:
            raise InputError(
                f"This gas has μ = {self.mu:.3g} ħω, and the planner covers {_MU[0]:g} to "
                f"{_MU[1]:g}. Check atoms and axial_hz."
            )

    @property
    def c_nl(self) -> float:
        return pgpe.lab_coupling(
            atoms=self.atoms,
            axial_hz=self.axial_hz,
            species=self.species,
            scattering_length_a0=self.scattering_length_a0,
        )

    @property
    def mu(self) -> float:
        """The Thomas–Fermi chemical potential, in ħω."""
        return math.sqrt(self.c_nl / math.pi)

    @property
    def x0_um(self) -> float:
        return oscillator_length_um(self.trap_hz, self.species)

    @property
    def camera(self) -> Camera:
        blur = self.psf_um or 0.0
        if self.numerical_aperture is not None:
            blur = 0.21 * find_species(self.species).wavelength_um / self.numerical_aperture
        return Camera(self.pixel_um / self.x0_um, blur / self.x0_um, binned=True)

    def imaging(self, rho_0: float) -> Exposure:
        """The exposure of a cloud of norm 1 whose central density is `rho_0`."""
        section = 3 * (find_species(self.species).wavelength_um / self.x0_um) ** 2 / (2 * math.pi)
        whole = section * self.atoms * rho_0
        fraction = self.imaged_fraction or min(1.5 / whole, 1)
        return Exposure(
            atoms=fraction * self.atoms, photons=self.photons, optical_density=fraction * whole
        )


@dataclass(frozen=True)
class Outcome:
    """How one kind of gas fares with the lab's imaging, or with better."""

    gas: str
    camera: Camera
    signal: int  # times the lab's imaged atoms, and its photons per area
    exposure: Exposure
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


@dataclass(frozen=True, eq=False)
class _Scene:
    grid: np.ndarray  # even, and fine enough for the density
    psi: np.ndarray  # of norm 1

    @property
    def rho_0(self) -> float:
        return float((abs(self.psi) ** 2)[np.hypot(self.grid, self.grid[:, None]) < 1.5].mean())


def plan(config: PlanConfig, gas: str) -> Iterator[Outcome]:
    """Try the lab's imaging, then ever better, until the charges are recovered.

    The optics are improved first, in steps of two. At each step the signal is raised only if a
    noiseless image would give more, which shows whether the optics or the noise is in the way.
    """
    scenes, own = _scenes(config, gas), config.camera
    exposure = config.imaging(float(np.mean([scene.rho_0 for scene in scenes])))
    reached = 0
    for halvings in range(
        max(math.ceil(math.log2(max(own.pixel_x0, own.psf_x0) / _FINE_X0)), 0) + 1
    ):
        camera = Camera(own.pixel_x0 / 2**halvings, own.psf_x0 / 2**halvings, binned=True)

        def attempt(signal: int, camera: Camera = camera) -> Outcome:
            atoms = signal * (exposure.atoms or 0)
            photons = signal * config.photons * (camera.pixel_x0 / own.pixel_x0) ** 2
            brighter = replace(exposure, atoms=atoms, photons=photons)
            return Outcome(gas, camera, signal, brighter, *_score(scenes, camera, brighter, config))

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


def _scenes(config: PlanConfig, gas: str) -> list[_Scene]:
    if gas not in GASES:
        raise InputError(f"gas must be one of {', '.join(GASES)}, got {gas!r}.")
    random, mu = np.random.default_rng(config.seed), config.mu
    if gas == "rotating":
        return [_cold(rotating_state(random, 7, mu=mu)) for _ in range(config.shots)]
    if gas == "moving":
        return [_cold(moving_state(random, 6, mu=mu)) for _ in range(config.shots)]
    if mu > _HOTTEST_MU:
        raise InputError(f"A thermal cloud is planned up to μ = {_HOTTEST_MU:g} ħω, not {mu:.0f}.")
    energy = 4 * mu / 3
    e_cut = round(1.6 * energy)
    start = pgpe.perturbed_state(energy=energy, c_nl=config.c_nl, e_cut=e_cut, seed=random)
    states = pgpe.sample_trajectories(
        start.astype(np.complex64), list(range(8, 8 + config.shots)), c_nl=config.c_nl
    )
    reach = math.sqrt(2 * e_cut)
    step = 1 / reach
    grid = step * np.arange(-(half := int((reach + 3) / step)), half + 1)
    return [_Scene(grid, pgpe.render(modes, (len(grid),) * 2, step)) for modes in states]


def _cold(state: ColdState) -> _Scene:
    fine = state.field.refined()
    return _Scene(fine.x.double().numpy(), (fine.psi / fine.atoms.sqrt()).numpy())


def _score(
    scenes: list[_Scene], camera: Camera, exposure: Exposure, config: PlanConfig
) -> tuple[VortexCounts, float]:
    """Counts within the bulk of the cloud, and the median fidelity, of method "auto"."""
    counts, fidelities = VortexCounts(), []
    random = np.random.default_rng([config.seed, 1])
    for scene in scenes:
        grid, density = scene.grid, abs(scene.psi) ** 2
        axis, step = np.arange(grid[0], grid[-1], camera.pixel_x0), grid[1] - grid[0]
        image = photograph(density, grid, (axis, axis), camera, exposure, scene.rho_0, random)
        result = reconstruct(image, seed=config.seed, **camera.to_dict())
        at_pixels = Camera(camera.pixel_x0).response(grid, axis)
        fidelities.append(fidelity(result.psi, at_pixels @ scene.psi @ at_pixels.T))
        found = _scaled(result.vortices, camera.pixel_x0 / step)
        found, truth = (in_cloud(v, density, step, 0.35) for v in (found, find_vortices(scene.psi)))
        # A place is right within a pixel, or within a core's radius if that is more.
        unit = step / max(camera.pixel_x0, 1 / math.sqrt(2 * config.mu))
        counts += count_vortices(_scaled(found, unit), _scaled(truth, unit))
    return counts, float(np.median(fidelities))


def _scaled(vortices: pa.Table, factor: float) -> pa.Table:
    x, y, charge = (vortices[name].to_numpy() for name in ("x", "y", "charge"))
    return vortex_table(factor * x, factor * y, charge)
