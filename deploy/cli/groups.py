"""Makes groups of commands with plain help, working around two faults of Typer 0.20."""

from collections.abc import Callable
from typing import Any

import typer.core
from typer.models import CommandFunctionType as Function
from typer.utils import get_params_from_function

# If Rich is installed, Typer escapes "[required]" and "[default: ...]" for it with a backslash,
# even in plain help, where nothing takes the backslash out again.
typer.core.HAS_RICH = False


class _Command(typer.core.TyperCommand):
    """A command that keeps its arguments' help, which Click 8.5 resets when Typer makes them."""

    def __init__(self, name: str, *, callback: Callable[..., Any], **settings: Any) -> None:
        super().__init__(name, callback=callback, **settings)
        declared = get_params_from_function(callback)
        for parameter in self.params:
            if isinstance(parameter, typer.core.TyperArgument):
                parameter.help = declared[str(parameter.name)].default.help

    def format_arguments(self, *_: Any) -> None:
        """Leave out Click's list of arguments, since Typer prints its own."""


class CommandGroup(typer.Typer):
    """A group of commands, such as `sponge node`."""

    def __init__(self, description: str) -> None:
        super().__init__(
            help=description,
            no_args_is_help=True,
            add_completion=False,
            rich_markup_mode=None,
            # Typer's own error pages print local variables, which may hold a note.
            pretty_exceptions_enable=False,
            context_settings={"help_option_names": ["-h", "--help"]},
        )

    def command(self, name: str | None = None, **settings: Any) -> Callable[[Function], Function]:
        """Return a decorator that adds a function to the group as a command."""
        return super().command(name, cls=_Command, **settings)
