"""The `refold` command."""

import sys
from typing import Annotated

import typer

from refold import __version__
from refold.cli import audit, demo, hosts, memory, proxy, replay, report, ui
from refold.errors import RefoldError
from refold.figures import printable

app = typer.Typer(
    help="Let an AI agent run for as long as it needs without forgetting.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (demo, replay, audit, report, proxy, ui, hosts, memory):
    app.add_typer(module.commands)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"refold {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    if sys.argv[1:2] == ["hook"] and "--help" not in sys.argv:
        from refold.cli.hook import run

        return run(sys.argv[2:])  # a host is waiting, and Typer's parser takes a tenth of a second to load
    try:
        app()
    except RefoldError as error:
        sys.exit(f"refold: {printable(str(error))}")
