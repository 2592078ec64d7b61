"""A command's flags, made from the options that configs declare.

    def simulate(out: ..., gas: Annotated[Given, SimulationConfig.options()]) -> None: ...

has a flag for each of those options, and `gas` holds the ones that were given, checked.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand

from bec_ray.cli.progress import FLAGS
from bec_ray.core.errors import BecRayError, reworded
from bec_ray.core.options import Option, Options

Given = dict[str, Any]


def add_command(app: typer.Typer, name: str, function: Callable[..., None]) -> None:
    parameters, groups = list[inspect.Parameter](), dict[str, Options]()
    for each in inspect.signature(function).parameters.values():
        if get_args(each.annotation)[0] == Given:
            groups[each.name] = get_args(each.annotation)[1]
            parameters += map(_parameter, groups[each.name].values())
        else:
            parameters.append(each.replace(kind=each.KEYWORD_ONLY))

    @wraps(function)
    def run(context: typer.Context, **values: Any) -> None:
        FLAGS.clear()
        FLAGS.update({p.name: p.opts[0] for p in context.command.params if p.opts[0][0] == "-"})
        try:
            given = {group: _take(values, options) for group, options in groups.items()}
            function(**values, **given)
        except BecRayError as error:
            error.args = (reworded(str(error), FLAGS),)
            raise

    context = parameters[0].replace(name="context", annotation=typer.Context)
    run.__signature__ = inspect.Signature([context, *parameters])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in (context, *parameters)}
    app.command(name, cls=_Grouped)(run)


def _parameter(option: Option) -> inspect.Parameter:
    """Its default is None, so that a flag that is left out does not override a file."""
    flag = "--" + (option.alias or option.name).replace("_", "-")
    if option.kind is bool and option.default is not False:
        flag = f"{flag}/--no-{flag[2:]}"
    kind: Any = Path if option.path else option.kind
    if option.items:
        kind = list[str] if ... in option.items else str
    described = typer.Option(
        flag, help=option.description, metavar=option.typed_as or None, rich_help_panel=option.group
    )
    hint = Annotated[kind | None, described]
    return inspect.Parameter(
        option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint
    )


def _take(values: dict[str, Any], options: Options) -> Given:
    taken = {name: values.pop(name) for name in options}
    return {
        name: options[name].checked(",".join(value) if isinstance(value, list) else value)
        for name, value in taken.items()
        if value is not None
    }


class _Grouped(TyperCommand):
    """Help with a heading for each group. The options of no group, which most need, are first."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Main options": []}
        for each in self.get_params(ctx):
            own = "Arguments" if each.param_type_name == "argument" else "Main options"
            if record := each.get_help_record(ctx):
                groups.setdefault(getattr(each, "rich_help_panel", "") or own, []).append(record)
        for heading, records in groups.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)
