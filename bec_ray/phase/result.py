"""What a reconstruction returns, and its file."""

import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pyarrow as pa

from bec_ray.core.errors import InputError, opening
from bec_ray.core.formats import make_header, parse_header
from bec_ray.core.staging import Target, staged_file
from bec_ray.core.vortices import vortex_table

if TYPE_CHECKING:
    from bec_ray.plots.style import Figure

Verdict = Literal["certified", "estimated", "undetermined"]
CHARGE_NOTE = "Charges are relative within a shot: all may be reversed together."
ABSOLUTE_NOTE = "Charges are absolute: +1 is a phase that rises from +x toward +y."
_KIND = "reconstruction"
_ARRAYS = ("image", "psi", "phase_gradient")
_TRAP_AXES = ("trap_x_um", "trap_y_um")
ARRAYS = (*_ARRAYS, "predicted", "psi_trap", "trap_axes_um")  # the attributes that may be large
_AT_RELEASE = ("psi_trap", *_TRAP_AXES)
_IF_KNOWN = ("predicted", *_AT_RELEASE)
_IN_HEADER = ("method", "pixel_x0", "pixel_um", "centre", "details", "settings", "shot")


@dataclass(frozen=True, eq=False, repr=False)
class Reconstruction:
    """The field behind one image, up to a global phase, and conjugation unless it is `absolute`.

    Attributes:
        image: the input, (rows, columns); or its density, if it was a complex field.
        psi: complex, the image's shape. |psi|² is the image without its background.
        phase_gradient: (2, rows, columns): d/dx and d/dy, in radians per oscillator length.
        vortices: x, y (pixels), charge (+1 for a phase that rises from +x toward +y, −1, or 0 if
            undetermined), confidence and probability. With lab units, also x_um and y_um, from
            the image's first pixel; and x_trap_um and y_trap_um, the place at release from the
            same origin, or NaN where that is unknown.
        verdict: "certified" if the residual proves the fit, "estimated" if the answer is
            supported but unproven, or "undetermined", with NaN for whatever is unknown.
        reason: why, in a sentence.
        method: the method that gave the answer.
        pixel_x0, pixel_um: the pixel size; the first is NaN if no trap was given, and the second
            None unless lab units were.
        centre: the trap's centre as (column, row), if it was found.
        details: what else the method measured, such as the background and the cutoff.
        settings: the keywords of the call that made it.
        shot: what the file said: its name, `unit`, `masked` pixels, scan `variables` and `notes`.
        absolute: whether the overall sign is known too. If not, all the charges may be reversed.
        psi_trap: the complex field at release, before a flight, if that is known: (y, x).
        trap_axes_um: its axes (x, y), from the image's first pixel.
        predicted: the image that this answer predicts, background included, if the method forms
            one. It has the image's shape, with NaN outside the region that was fitted.
    """

    image: np.ndarray
    psi: np.ndarray
    phase_gradient: np.ndarray
    vortices: pa.Table
    verdict: Verdict
    reason: str
    method: str
    pixel_x0: float
    pixel_um: float | None = None
    centre: tuple[float, float] | None = None
    details: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    shot: dict[str, Any] = field(default_factory=dict)
    absolute: bool = False
    psi_trap: np.ndarray | None = None
    trap_axes_um: tuple[np.ndarray, np.ndarray] | None = None
    predicted: np.ndarray | None = None

    @classmethod
    def undetermined(cls, image: np.ndarray, reason: str, method: str, pixel_x0: float) -> Self:
        """The result for an image that a method cannot explain: no field and no vortices."""
        psi = np.full(image.shape, complex(np.nan, np.nan))
        gradient = np.full((2, *image.shape), np.nan)
        return cls(image, psi, gradient, vortex_table(), "undetermined", reason, method, pixel_x0)

    @property
    def charge_note(self) -> str:
        """What the sign of a charge means here."""
        return ABSOLUTE_NOTE if self.absolute else CHARGE_NOTE

    def __repr__(self) -> str:
        return f"<Reconstruction: {self.verdict}, {len(self.vortices)} vortices. {self.reason}>"

    def _repr_png_(self) -> bytes:
        return self.png()

    def plot(self, title: str | None = None) -> Figure:
        """The image with its vortices marked, and the phase and the current if they are known.

        A fit of a flight shows the predicted image, the difference and the field at release.
        """
        from bec_ray.plots.reconstruction import plot_reconstruction

        return plot_reconstruction(self, title)

    def png(self, title: str | None = None) -> bytes:
        """The picture of `plot` as a PNG file's bytes, which is quicker for a run of shots."""
        from bec_ray.plots.reconstruction import reconstruction_png

        return reconstruction_png(self, title)

    def save(self, path: Target, *, overwrite: bool = False) -> None:
        """Write an .npz file, with `vortices` as a structured array. `load` reads it back."""
        names = self.vortices.column_names
        values = vars(self) | dict(zip(_TRAP_AXES, self.trap_axes_um or (None, None), strict=True))
        contents: dict[str, Any] = {name: values[name] for name in (*_ARRAYS, *_IF_KNOWN)} | {
            "vortices": np.rec.fromarrays(
                [self.vortices[n].to_numpy() for n in names], names=names
            ),
            "verdict": self.verdict,
            "reason": self.reason,
            "header": make_header(
                _KIND,
                note=self.charge_note,
                absolute=bool(self.absolute),
                **{name: values[name] for name in _IN_HEADER},
            ),
        }
        # Only a large frame around a small cloud repays the time to compress it.
        padded = not (abs(self.psi[0, 0]) > 0 and abs(self.psi[-1, -1]) > 0)
        deflated = {*_ARRAYS[1:], "predicted"} if padded else set()
        with np.errstate(over="ignore"):
            if padded and np.array_equal(single := self.image.astype("f4"), self.image, True):
                contents["image"], deflated = single, {*deflated, "image"}  # it holds counts
        with staged_file(path, overwrite=overwrite) as file, zipfile.ZipFile(file, "w") as archive:
            for name, value in contents.items():
                if value is None:
                    continue
                archive.compression = (
                    zipfile.ZIP_DEFLATED if name in deflated else zipfile.ZIP_STORED
                )
                archive.compresslevel = 1
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(value), allow_pickle=False)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        values = _read(path, _ARRAYS, _IF_KNOWN)
        del values["release"]
        return cls(**values | {"image": values["image"].astype(float, copy=False)})

    @staticmethod
    def peek(path: str | Path, *, images: bool = False) -> dict[str, Any]:
        """A stored result's attributes by name, and the `release` that wrote it.

        The large arrays are left out, unless `images` asks for the image and the field at release.
        """
        return _read(path, ("image",), _AT_RELEASE) if images else _read(path, (), ())


def _read(path: str | Path, arrays: tuple[str, ...], optional: tuple[str, ...]) -> dict[str, Any]:
    with opening(path):
        file = Path(path).open("rb")  # noqa: SIM115
    try:
        with file, np.lib.npyio.NpzFile(file) as stored:
            header, vortices = str(stored["header"]), stored["vortices"]
            values: dict[str, Any] = {name: stored[name] for name in arrays}
            values |= {name: stored[name] for name in optional if name in stored}
            values |= {name: str(stored[name]) for name in ("verdict", "reason")}
    except zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError:
        raise InputError(f"{path} is not a reconstruction, or is a damaged one.") from None
    found = parse_header(header, path, _KIND)
    values |= {name: found[name] for name in _IN_HEADER}
    values["absolute"] = found.get("absolute", False)  # which 0.1.0 did not store
    values["release"] = found.get("bec_ray", "")
    if axes := tuple(values.pop(name) for name in _TRAP_AXES if name in values):
        values["trap_axes_um"] = axes
    values["centre"] = values["centre"] and tuple(values["centre"])
    values["vortices"] = pa.table({n: vortices[n].copy() for n in vortices.dtype.names or ()})
    return values
