"""The flight fit of one shot: absolute charges, the field at release, and how sure they are."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import fft
from scipy.ndimage import label

from bec_ray.core.flows import FLIGHT_PIXEL
from bec_ray.core.vortices import (
    LEAST_CONFIDENCE,
    LEAST_PROBABILITY,
    find_vortices,
    phase_gradient,
    places_of,
    vortex_table,
)
from bec_ray.phase.flight.checks import check
from bec_ray.phase.flight.maps import WEIGHTS, Maps, Vortices, look, paired
from bec_ray.phase.flight.model import BLUR, GAIN, MU, Model, Problem, Release
from bec_ray.phase.flight.search import Found, search
from bec_ray.phase.flight.shot import first_model
from bec_ray.phase.flight.trust import Clues, FlightCalibration
from bec_ray.phase.flow.finder import CoreMaps, find_cores
from bec_ray.phase.flow.frame import Frame, resampler, sample
from bec_ray.phase.methods import Evidence, Method
from bec_ray.phase.observation import UnexplainedError
from bec_ray.phase.result import Reconstruction
from bec_ray.training.weights import own_or

SPANS = (2.5, 45.0)  # of μt/ħ; the network was trained on a little less
SLOW = 1.5  # μ/ħω_z, beyond which the gas thickens by its own pressure
COARSEST = 2.0  # of the network's pixels, in one of the shot's
_CORES = 1.08  # the atoms that a cloud would have without its vortices, over those that it has
_LEAST_SOUND = 0.7  # the probability, for a field that is given, that no wrong vortex spoils it


@dataclass(frozen=True, eq=False)
class FlightFit(Method):
    """A cold, flat gas after flight, which has turned its phase into a pattern of density."""

    name, needs_trap = "flight", False

    @property
    def objection(self) -> str:
        experiment = self.observation.experiment
        if not (
            experiment.flight.tof_ms and experiment.trap.axial_hz and experiment.optics.pixel_um
        ):
            return "It needs `pixel_um`, `axial_hz` and a `tof_ms` above 0."
        return super().objection

    def shows(self, evidence: Evidence) -> bool:
        """Its signature is a field, or signs for most vortices. Otherwise cores alone are surer."""
        if evidence is not Evidence.SIGNATURE:
            return False
        signed = int(np.count_nonzero(self.result.vortices["charge"].to_numpy()))
        return self.result.psi_trap is not None or 2 * signed > len(self.result.vortices)

    @property
    def regret(self) -> str:
        experiment = self.observation.experiment
        if not (experiment.flight.tof_ms and experiment.trap.axial_hz):
            return ""
        refused = self.result.verdict == "undetermined"
        why = self.result.reason if refused else "The flight shows too few signs."
        return f"No absolute charges: {why}"

    @property
    def findings(self) -> dict[str, float]:
        """The network's count, which holds vortices too close to list, unless the fit refused."""
        details = self.result.details
        return {key: details[key] for key in details.keys() & {"expected_vortices"}}

    @cached_property
    def cores(self) -> CoreMaps:
        return find_cores(Frame.of(self.observation), model=self.model)

    @cached_property
    def start(self) -> tuple[Maps, Model, float, float]:
        """The network's maps, and what `first_model` makes of them."""
        experiment, frame = self.observation.experiment, Frame.of(self.observation)
        gas, pixel_um = experiment.gas, experiment.optics.pixel_um or 0.0
        time = experiment.flight.tof_ms * gas.um2_per_ms
        axial = 2e-3 * math.pi * (experiment.trap.axial_hz or 0) / gas.um2_per_ms
        general = own_or(WEIGHTS, self.model) == WEIGHTS  # an adapted network has its own range
        if pixel_um > COARSEST * (step := FLIGHT_PIXEL * math.sqrt(time)) and general:
            raise UnexplainedError("The pixels are too coarse for so short a flight.")
        if min(frame.values.shape) < 16 or not self.cores.has_cloud:
            raise UnexplainedError("The image shows no cloud.")
        maps = look(frame, pixel_um, step, views=2 if gas.atoms else 8, model=self.model)
        if not (maps.amplitude > 0.7).any():
            raise UnexplainedError("The image is not that of a cold gas after flight.")
        flat = mu = maps.span / time
        if gas.atoms:
            flat = _CORES * experiment.coupling * gas.atoms / ((maps.amplitude**2).sum() * step**2)
            mu = float(np.clip(mu, flat / _swelling(flat / axial), flat))
        if general and not SPANS[0] < mu * time < SPANS[1]:
            low, high = SPANS
            raise UnexplainedError(
                f"The flight has μt/ħ = {mu * time:.3g}, and the fit covers {low:g} to {high:g}."
            )
        release = Release(time, axial, bool(flat > SLOW * axial))
        if gas.atoms:
            phase = mu * release.kicks(1)[1]
            maps = look(frame, pixel_um, step, span=mu * time, phase=phase, model=self.model)
        return maps, *first_model(frame, pixel_um, maps, release, mu)

    def solve(self) -> Reconstruction:
        maps, model, *_ = self.start
        return self.answer(search(model, maps))

    def answer(self, found: Found) -> Reconstruction:
        """docs/flight.md lists the `details`."""
        seen, calibration = self.observation, FlightCalibration.of(self.model)
        maps, _, offset, unit = self.start
        model, state, pixel_um = found.model, found.state, seen.experiment.optics.pixel_um or 0.0
        if (clues := Clues.of(found, maps)).misfit > calibration.most_misfit:
            raise UnexplainedError("No cold gas, after this flight, explains the shot.")
        check(found, self.cores.cores[0] * pixel_um, self.cores.cores[1])
        (real, right), (sound, fidelity) = calibration.chances(clues), calibration.of_field(clues)
        problem, peak = Problem(model, state), unit * math.exp(state.settings[GAIN])
        released, *_, flown = problem.fields(state)[1]
        at, later = found.vortices.places, _followed(found.vortices, flown, model) / pixel_um
        charges = found.vortices.charges * (right >= LEAST_CONFIDENCE)
        table = vortex_table(later.real, later.imag, charges, right, real)
        table = table.append_column("x_trap_um", [at.real]).append_column("y_trap_um", [at.imag])
        likely = real >= LEAST_PROBABILITY
        listed = likely if self.min_probability is None else real >= self.min_probability
        rows, columns = (np.arange(length) * pixel_um for length in seen.image.shape)
        result = replace(
            self.undetermined(_reason(int(likely.sum()), int(np.count_nonzero(charges[likely])))),
            verdict="estimated",
            vortices=table.filter(listed),
            absolute=bool(charges[likely].any()),
            predicted=offset + unit * problem.image(state, (columns, rows)),
            centre=(model.middle.real / pixel_um, model.middle.imag / pixel_um),
            details={
                "expected_vortices": float(maps.densities.mean(axis=0).sum()),
                "fidelity": fidelity,
                "field_probability": sound,
                "misfit": clues.misfit,
                "peak": peak,
                "healing_um": math.exp(-state.settings[MU] / 2),
                "blur_um": math.exp(state.settings[BLUR]),
                "slow": bool(model.release.slow),
            },
        )
        # A flow may be that of the field's conjugate, unless some vortex shows its sign.
        if sound < _LEAST_SOUND or ((likely.any() or any(found.currents)) and not result.absolute):
            return replace(result, reason=f"{result.reason} The field is too uncertain to give.")
        if not _whole(model, complex(columns[-1], rows[-1])):
            return replace(result, reason=f"{result.reason} A field needs one whole cloud.")
        down, across = (
            resampler((pixels - points[0]) / model.step, len(points))
            for pixels, points in zip((rows, columns), model.axes[::-1], strict=True)
        )
        fields = down @ _with_slopes(flown, model.step) @ across.T
        return replace(
            result,
            reason=f"{result.reason} The field at release has a fidelity of about {fidelity:.2f}, "
            f"with a probability of {min(sound, 0.99):.2f}.",
            psi=fields[0] * math.sqrt(peak),
            phase_gradient=phase_gradient(fields[0], fields[1:]) * pixel_um / seen.camera.pixel_x0,
            psi_trap=released * math.sqrt(peak),
            trap_axes_um=model.axes,
            details=result.details | {"currents": found.currents},
        )


def _whole(model: Model, corner: complex) -> bool:
    """Whether the gas is in one piece, and within a shot that reaches from 0 to `corner`."""
    dense = model.amplitude > 0.5
    (rows, columns), (x, y) = np.nonzero(dense), model.axes
    room = (
        x[columns.min()],
        y[rows.min()],
        corner.real - x[columns.max()],
        corner.imag - y[rows.max()],
    )
    return bool(label(dense)[1] == 1 and min(room) > 2 * model.step)


def _swelling(ratio: float) -> float:
    """How much thicker than l_z a gas with g̃n = `ratio` ω_z is, which weakens its coupling.

    A Gaussian profile has the least energy at w⁴ = 1 + w g̃n/ω_z.
    """
    return float(np.roots([1, 0, 0, -ratio, -1]).real.max())


def _reason(count: int, signed: int) -> str:
    if not count:
        return "The flight shows no vortex."
    noun = "vortex" if count == 1 else "vortices"
    return f"{count} {noun} at release, {signed} with an absolute charge."


def _with_slopes(psi: np.ndarray, step: float) -> np.ndarray:
    """ψ, ∂ψ/∂x and ∂ψ/∂y."""
    k_y, k_x = (2j * np.pi * fft.fftfreq(length, step) for length in psi.shape)
    waves = fft.fft2(psi)
    return np.array([psi, fft.ifft2(waves * k_x), fft.ifft2(waves * k_y[:, None])])


def _followed(vortices: Vortices, flown: np.ndarray, model: Model) -> np.ndarray:
    """Where each vortex is in the shot: the nearest of its sign, or its old place if it is gone."""
    table = find_vortices(flown)
    table = table.filter(sample(model.amplitude, places_of(table)) > 0.1)
    places = complex(model.axes[0][0], model.axes[1][0]) + model.step * places_of(table)
    later = Vortices(places, table["charge"].to_numpy())
    partners = paired(vortices, later, 2.5 * model.release.time**0.5)
    return np.where(partners >= 0, np.r_[places, 0][partners], vortices.places)
