"""A Typer program made of some modules' commands, with the options and the errors that all of them share."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from refold import __version__, config
from refold.errors import RefoldError
from refold.figures import printable

_READ_SETTINGS_THEMSELVES = ("on", "off", "status", "doctor", "hook", "statusline", "service")


def made_of(*modules: str, only: str | None = None) -> typer.Typer:
    """Typer reads the signature of every command that it is given, so a run of one takes `only` that."""
    program = typer.Typer(
        help="Let an AI agent run for as long as it needs without forgetting.",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for module in modules:
        commands: typer.Typer = import_module(f"refold.cli.{module}").commands
        if only:
            program.registered_commands += [
                each
                for each in commands.registered_commands
                if each.callback and each.callback.__name__ == only
            ]
        else:
            program.add_typer(commands)
    return program


def run(program: typer.Typer) -> None:
    try:
        program()
    except RefoldError as error:
        sys.exit(f"refold: {printable(str(error))}")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"refold {__version__}")
        raise typer.Exit


def _options(
    context: typer.Context,
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    if context.invoked_subcommand not in _READ_SETTINGS_THEMSELVES:
        config.fill_variables(config.read_user_file())
