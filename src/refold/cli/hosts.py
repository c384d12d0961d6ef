"""The commands for using a host without the proxy: `install`, `hook` and `handover`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from refold.cli.common import JsonOption, RedactOption, StoreOption, print_json
from refold.cli.memory_options import ScopeOption, named_or_any, named_or_repository, opened, say
from refold.errors import InvalidInput
from refold.hosts.registry import WITH_HOOKS, listed

commands = typer.Typer()


_HOSTS = listed((host.title for host, _ in WITH_HOOKS.values()), "or")
if TYPE_CHECKING:
    HostName = str
else:
    HostName = StrEnum("HostName", {name: name for name in WITH_HOOKS})


@commands.command(help=f"Add refold's MCP server and hooks to your {_HOSTS} settings.")
def install(
    host: HostName,
    undo: Annotated[bool, typer.Option("--undo", help="Take refold out of the host's settings.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the change, and make none.")] = False,
    scope: Annotated[
        str | None, typer.Option(help="One scope for every project. Default: each repository's own.")
    ] = None,
    store: StoreOption = None,
    redact: RedactOption = None,
    as_json: JsonOption = False,
) -> None:
    from refold.hosts.settings.install import Commands, configure
    from refold.proxy.service.state import ServiceFolder
    from refold.system.processes import own_program

    if ServiceFolder().is_on_for(host):
        raise InvalidInput(f"refold is on for {host}, with its MCP server. Run `refold off` first.")
    (chosen, hooks), wanted = WITH_HOOKS[host], None
    if not undo:
        program = own_program()
        options = ["--store", _full_location(store)]
        options += [] if scope is None else ["--scope", named_or_repository(scope)]
        options += ["--redact", redact] if redact else []
        wanted = Commands({"command": program, "args": ["mcp", *options]}, [program, "hook", *options])
    changes = configure(chosen, wanted, dry_run=dry_run)
    if as_json:
        print_json({"changes": changes, "written": bool(changes) and not dry_run})
        return
    for file in dict.fromkeys(change.file for change in changes):
        say(file)
        for change in (change for change in changes if change.file == file):
            say(f"  {'+' if change.action == 'add' else '-'} {change.setting}: {change.value}")
    if not changes:
        say(f"refold is {'not' if undo else 'already'} in the settings of {host}. Nothing was changed.")
    elif dry_run:
        say("Nothing was changed: this was a dry run.")
    elif undo:
        say("Removed. The store is still there.")
    else:
        say(f"Added the MCP server and hooks. {hooks.next_step}\nTo undo: refold install {host} --undo")


# It reads its own options: Typer exits with 2 on a usage error, which a host takes for an order to block.
@commands.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
def hook(context: typer.Context) -> None:
    """Answer a host's hook event, given as JSON on standard input.

    It takes --store, --scope and --redact, as the other commands do.
    """
    from refold.cli.hook import run

    run(context.args)


@commands.command()
def handover(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[SESSION or REF]",
            help="A session, or the ref to stop at. Default: this checkout's latest main session.",
        ),
    ] = None,
    budget: Annotated[int, typer.Option(help="The most tokens that it may take.")] = 20_000,
    verbatim: Annotated[bool, typer.Option("--verbatim", help="Do not mask credentials.")] = False,
    scope: ScopeOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print a prompt from which a client without refold can carry on with a session."""
    from refold.adapters.hosts.handover import latest_tip, named_tip, write_handover
    from refold.memory.framing import minute
    from refold.memory.scopes import checkout_of
    from refold.wire.chain import ref_of

    with opened(store, create=False) as memory:
        with memory.database.read() as connection:
            if name is None:
                tip = latest_tip(connection, named_or_repository(scope), checkout_of(Path.cwd()))
            else:
                tip = named_tip(connection, name, named_or_any(scope))
        if not (as_json or verbatim):
            # Masking takes seconds the first time, and a host gives up on a pipe that stays silent for three.
            print(flush=True)
        text = write_handover(memory, tip, budget, can_recall=False, masked=not verbatim)
    if as_json:
        print_json({"session": tip.session, "ref": ref_of(tip.id), "scope": tip.scope, "text": text})
        return
    say(text)
    print(f"refold: session {tip.session}, up to {ref_of(tip.id)} ({minute(tip.at)})", file=sys.stderr)


def _full_location(store: str | None) -> str:
    """In full too: hosts run commands from any folder, and pass on only some of the environment."""
    import re

    from refold.store.location import default_location

    location = store or default_location()
    if "://" not in location:
        return str(Path(location).expanduser().absolute())
    if re.search(r"://[^/@]*:.*@|[?&]password=", location):
        raise InvalidInput("refold does not write a password into settings; put it in ~/.pgpass instead")
    return location
