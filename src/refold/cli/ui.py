"""`refold ui`."""

from typing import Annotated

import typer

from refold.cli.common import StoreOption

commands = typer.Typer()


@commands.command()
def ui(
    store: StoreOption = None,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="The loopback port; 0 takes a free one.")] = 0,
    browse: Annotated[bool, typer.Option("--open", help="Open the page in your browser.")] = False,
) -> None:
    """Browse sessions, folds and memory in a local page."""
    import webbrowser

    from refold.ui.server import Inspector

    with Inspector(store, port) as inspector:
        typer.echo(f"The inspector is at {inspector.url}")
        typer.echo("Anyone on this machine who has that address can read the store. Ctrl-C stops it.")
        if browse:
            webbrowser.open(inspector.url)
        inspector.run()
