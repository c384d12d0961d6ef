"""The `refold` command."""

import sys
from typing import Annotated

import typer

from refold import __version__, config
from refold.cli import audit, demo, hosts, memory, proxy, replay, report, status, switch, ui
from refold.errors import RefoldError
from refold.figures import printable

app = typer.Typer(
    help="Let an AI agent run for as long as it needs without forgetting.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (switch, status, demo, replay, audit, report, proxy, ui, hosts, memory):
    app.add_typer(module.commands)

_READ_SETTINGS_THEMSELVES = ("on", "off", "doctor", "hook", "statusline", "service")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"refold {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    if context.invoked_subcommand not in _READ_SETTINGS_THEMSELVES:
        config.fill_variables(config.read_user_file())


def main() -> None:
    try:
        app()
    except RefoldError as error:
        sys.exit(f"refold: {printable(str(error))}")
