"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Actors = Annotated[int | None, Option(help="Ray actors to use.  [default: one per core]")]
Address = Annotated[
    str | None, Option(help="Join the Ray cluster at this address, in place of an embedded Ray.")
]
ConfigFile = Annotated[
    Path | None, Option("--config", help="A TOML file of settings. Flags override it.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output.")]
Seed = Annotated[int | None, Option(help="The same seed gives the same output.  [default: 0]")]
Array = Annotated[str | None, Option(help="Which array to read, where a file holds several.")]
Layout = Annotated[
    str | None, Option(help="The axes of the phases: shots-by-pixels or pixels-by-shots.")
]
