"""A scan over Q, λ_T and hold time, cut into tasks that can run anywhere, in any order."""

import dataclasses
import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bec_ray.core.errors import InputError
from bec_ray.core.options import option
from bec_ray.core.units import find_species
from bec_ray.sine_gordon.setting import HISTORY, IMAGING, Conditions, Setting, from_lab

if TYPE_CHECKING:  # --help reads this module, so the numerics load where they are used
    import pyarrow as pa

_LAB = "In place of Q and λ_T"
MAX_ROWS = 10**9
MAX_SETTINGS = 10_000
_TASK_VALUES = 2**22  # phases in one task, which bounds the memory whatever the number of shots

Values = float | tuple[float, ...] | None


@dataclass(frozen=True, kw_only=True)
class Scan(Conditions):
    """`shots` independent shots at every combination of the values given.

    Give `q` and `lambda_t_um`, or the lab's `tunnel_hz`, `density_per_um` and `temperature_nk`.
    """

    q: Values = option(None, "Coupling Q = λ_T / l_J.")
    lambda_t_um: Values = option(None, "Thermal coherence length.", unset="25")
    tunnel_hz: Values = option(None, "Tunnel coupling J/2π.", group=_LAB)
    density_per_um: Values = option(None, "Linear density of one gas.", group=_LAB)
    temperature_nk: Values = option(None, "Temperature.", group=_LAB)
    species: str = option("Rb87", "Isotope.", group=_LAB)
    hold_ms: Values = option(None, "Quench from J = 0: the times after it.", group=HISTORY)
    # This is psf_um=None, which a file or a flag cannot say.
    ideal: bool = option(False, "The field itself, with no blur or binning.", group=IMAGING)
    shots: int = option(1000, "Shots at each setting.", at_least=1)
    seed: int = option(0, "The same seed gives the same output.")

    def __post_init__(self) -> None:
        from bec_ray.sine_gordon.sampler import grid_for

        super().__post_init__()
        find_species(self.species)
        for setting in self.settings:
            grid_for(setting)
        if self.rows > MAX_ROWS:
            raise InputError(f"That is {self.rows} shots; the limit is {MAX_ROWS}. Ask for fewer.")

    @cached_property
    def settings(self) -> list[Setting]:
        """In the order of the `setting` column: the hold time varies fastest, Q slowest."""
        shared = {field.name: getattr(self, field.name) for field in dataclasses.fields(Conditions)}
        shared["psf_um"] = None if self.ideal else self.psf_um
        return [
            Setting(q=q, lambda_t_um=lambda_t_um, hold_ms=hold_ms, **shared)
            for (q, lambda_t_um), hold_ms in _combine(self._scales(), _listed(self.hold_ms))
        ]

    @property
    def rows(self) -> int:
        return self.shots * len(self.settings)

    @property
    def tasks(self) -> int:
        return len(self.settings) * self._tasks_per_setting

    def stored_config(self) -> dict[str, Any]:
        """The scan as given, and each setting's own values."""
        first = self.settings[0]
        return self.to_dict() | {
            "source": "sample",
            "psf_um": first.psf_um,
            "ideal": first.psf_um is None,
            "settings": [
                {"q": each.q, "lambda_t_um": each.lambda_t_um, "hold_ms": each.hold_ms}
                for each in self.settings
            ],
        }

    def table(self, task: int) -> pa.Table:
        """The rows of one task, which depend on nothing but the scan and the task's number."""
        import numpy as np
        import pyarrow as pa

        from bec_ray.sine_gordon.dataset import phase_table
        from bec_ray.sine_gordon.sampler import BLOCK, simulate

        index, part = divmod(task, self._tasks_per_setting)
        setting, first = self.settings[index], part * self._task_shots
        count = min(self._task_shots, self.shots - first)
        shots = simulate(setting, count, self.seed, stream=index, first_block=first // BLOCK)
        present = shots.soliton_charge != 0
        offsets = np.concatenate([[0], np.cumsum(shots.solitons)]).astype(np.int32)
        return phase_table(
            shots.phase,
            index,
            index * self.shots + first,
            q=(setting.q / setting.lambda_t_um * shots.lambda_t_um).astype(np.float32),
            lambda_t_um=shots.lambda_t_um.astype(np.float32),
            hold_ms=pa.repeat(pa.scalar(setting.hold_ms, pa.float32()), count),
            soliton_um=pa.ListArray.from_arrays(
                offsets, shots.soliton_um[present].astype(np.float32)
            ),
            soliton_charge=pa.ListArray.from_arrays(offsets, shots.soliton_charge[present]),
        )

    @property
    def _task_shots(self) -> int:
        from bec_ray.sine_gordon.sampler import BLOCK

        return BLOCK * max(1, _TASK_VALUES // (BLOCK * max(self.pixels, 64)))

    @property
    def _tasks_per_setting(self) -> int:
        return -(-self.shots // self._task_shots)

    def _scales(self) -> list[tuple[Any, ...]]:
        lab = self.tunnel_hz, self.density_per_um, self.temperature_nk
        if self.q is not None and lab == (None, None, None):
            return _combine(_listed(self.q), _listed(self.lambda_t_um, 25.0))
        if self.q is not None or self.lambda_t_um is not None or None in lab:
            raise InputError(
                "Give q (and lambda_t_um), or else all of tunnel_hz, density_per_um and "
                "temperature_nk; for example, --q 3."
            )
        return [
            from_lab(tunnel_hz=j, density_per_um=n, temperature_nk=t, species=self.species)
            for j, n, t in _combine(*map(_listed, lab))
        ]


def _listed(values: Values, default: float | None = None) -> list[Any]:
    return list(values) if isinstance(values, tuple) else [default if values is None else values]


def _combine(*lists: list[Any]) -> list[tuple[Any, ...]]:
    combinations = list(itertools.islice(itertools.product(*lists), MAX_SETTINGS + 1))
    if not 0 < len(combinations) <= MAX_SETTINGS:
        raise InputError(f"A scan takes 1 to {MAX_SETTINGS} settings. Check its lists of values.")
    return combinations
