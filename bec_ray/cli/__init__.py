"""The `bec-ray` command: argument parsing and printing, nothing else."""

import atexit
import gc
import io
import pkgutil
import sys
from importlib import import_module
from types import ModuleType
from typing import Annotated

import typer

from bec_ray.cli import commands
from bec_ray.cli.flags import add_command
from bec_ray.core.errors import BecRayError
from bec_ray.core.machine import reuse_memory


def build_app(package: ModuleType = commands) -> typer.Typer:
    """A command for each module of `package`, and a group of commands for each sub-package."""
    app = typer.Typer(
        help=package.__doc__,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    # With a callback, a group stays a group with only one command in it.
    app.callback()(_root if package is commands else lambda: None)
    for found in pkgutil.iter_modules(package.__path__):
        module = import_module(f"{package.__name__}.{found.name}")
        name = found.name.replace("_", "-")
        if found.ispkg:
            app.add_typer(build_app(module), name=name)
        else:
            add_command(app, name, getattr(module, found.name))
    return app


def _print_release(asked: bool) -> None:
    if asked:
        from bec_ray.core.formats import release

        print(f"bec-ray {release()}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the release.", callback=_print_release)
    ] = False,
) -> None:
    pass


def main() -> None:
    reuse_memory()
    # Imports make a million objects that live to the end. Looking through them for garbage, as
    # they come and again at exit, would take a quarter of a short command's time.
    gc.set_threshold(50_000, 10, 10)
    atexit.register(gc.freeze)
    run_plainly(build_app())


def run_plainly(app: typer.Typer) -> None:
    """Run the command. A user's mistake gives one line and exit status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack λ, or a file's name
        sys.stdout.reconfigure(errors="replace")
    try:
        app()
    except BecRayError as error:
        _fail(str(error))
    except MemoryError:
        _fail("There is not enough memory for this. Split the input, or use a larger machine.")
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))


def _fail(message: str) -> None:
    print(f"bec-ray: {message}", file=sys.stderr)
    sys.exit(2)
