"""Every statistic of the vortices, for each group of a run's shots."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from bec_ray.core.tables import columns_of
from bec_ray.turbulence import charges
from bec_ray.turbulence.lattices import bonds, pooled_lattice
from bec_ray.turbulence.number import vortex_number
from bec_ray.turbulence.shots import Configuration

if TYPE_CHECKING:
    from bec_ray.turbulence.runs import RunShot

# The columns that come from charges, each with its range
_RANGES = {
    **dict.fromkeys(("clustered", "dipoles", "free"), (0, 1)),
    "sign_correlation": (-1, 1),
    "dipole_moment": (0, np.inf),
    "vortex_energy": (-np.inf, np.inf),
}


def measure_shot(shot: Configuration) -> dict[str, np.ndarray]:
    """Its `bonds`; and if any charge is known, their `spans` as (3, columns)."""
    found = {"bonds": bonds(shot)}
    if shot.charges.any():
        measures = charges.kind_shares, charges.correlation, charges.moment, charges.energy
        found["spans"] = charges.Charges(shot).span(
            lambda *given: np.column_stack([measure(*given) for measure in measures])
        )
    return found


def summary_table(by: str | None, groups: Mapping[Any, Sequence[RunShot]]) -> pa.Table:
    units = {
        shot.vortices.unit
        for group in groups.values()
        for shot in group
        if shot.vortices is not None
    }
    unit = units.pop() if len(units) == 1 else None
    lines = [_line(group, unit) for group in [[], *groups.values()]]
    # An empty cell, where a spreadsheet would show "nan"
    columns = {
        name: pa.array(np.array([line[name] for line in lines])[1:], from_pandas=True)
        for name in lines[0]
    }
    first = columns_of([{by: value} for value in groups], columns) if by else {}
    return pa.table(first | columns)


def _line(group: Sequence[RunShot], unit: str | None) -> dict[str, Any]:
    """Without one `unit` for all shots, the spacing is left out."""
    verdicts = Counter(shot.verdict for shot in group)
    found = [shot.vortices for shot in group if shot.vortices is not None]
    measures = [shot.measures for shot in group]
    spans = np.reshape(
        [each["spans"] for each in measures if "spans" in each], (-1, 3, len(_RANGES))
    )
    lattice = pooled_lattice(np.array([each["bonds"] for each in measures if each]), unit or "")
    estimates = {
        "vortices": vortex_number(found or [None]),
        **{
            name: charges.pooled(spans[..., column], *ends)
            for column, (name, ends) in enumerate(_RANGES.items())
        },
        **({f"spacing_{unit}": lattice.spacing} if unit else {}),
        "orientation_deg": lattice.orientation_deg,
        "order": lattice.order,
    }
    line: dict[str, Any] = {"shots": len(found)}
    line |= {verdict: verdicts[verdict] for verdict in ("undetermined", "failed")}
    line |= {
        "shots_with_charges": len(spans),
        "listed": sum(map(len, found)) / (len(found) or np.nan),
    }
    for name, each in estimates.items():
        line |= zip((name, f"{name}_low", f"{name}_high"), astuple(each), strict=True)
    return line
