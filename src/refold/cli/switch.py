"""`refold on` and `refold off`."""

import json
import os
import shutil
from typing import TYPE_CHECKING, Annotated, Any

import typer

from refold import config
from refold.cli.common import JsonOption, print_json
from refold.cli.memory_options import say
from refold.errors import InvalidInput
from refold.figures import counted
from refold.hosts.host import Host
from refold.hosts.registry import PROGRAMS, listed

if TYPE_CHECKING:
    from refold.hosts.settings.edits import FileEdits
    from refold.proxy.service.switch import Switched

commands = typer.Typer()

DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Show the changes, and make none.")]


@commands.command()
def on(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[HOST]...", help=f"{listed(PROGRAMS, 'or')}. Default: those that you have."),
    ] = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Point your coding agents at a background proxy, from now on."""
    from refold.proxy.service.state import ServiceFolder
    from refold.proxy.service.switch import switch_on

    config.policy_for(None)
    folder = ServiceFolder()
    earlier = folder.read()
    wanted = [*map(_named, names)] if names else installed_hosts()
    hosts = [host for host in PROGRAMS.values() if host in wanted or (earlier and host.name in earlier.hosts)]
    if not hosts:
        raise InvalidInput(f"found none of {listed(PROGRAMS, 'and')}; install one, or name it")
    switched = switch_on(folder, hosts, dry_run=dry_run)
    if not _shown(switched, "+", dry_run, as_json):
        return
    for name, url in switched.service.routes.items():
        say(f"The calls of {name} go on to {url.partition('?')[0]}, as before.")
    if kept := sorted(name for name in switched.service.environment if name.startswith("REFOLD_")):
        say(f"For every project, the proxy keeps this shell's {listed(kept, 'and')}.")
    for warning in switched.warnings:
        say(warning)
    if not dry_run:
        titles = listed((host.title for host in hosts), "and")
        say(f"refold is on for new sessions of {titles}.\nTo check: refold status. To undo: refold off")


@commands.command()
def off(
    now: Annotated[bool, typer.Option("--now", help="Stop the proxy under sessions that are open.")] = False,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Put back every setting that `refold on` changed, and stop the proxy."""
    from refold.proxy.service.state import ServiceFolder
    from refold.proxy.service.switch import switch_off

    switched = switch_off(ServiceFolder(), now=now, dry_run=dry_run)
    if switched is None and as_json:
        print_json({"changes": [], "written": False, "open_sessions": 0})
    elif switched is None:
        say("refold is off. Nothing was changed.")
    elif _shown(switched, "-", dry_run, as_json) and not dry_run:
        say("refold is off. The store is still there.")
        if switched.open_sessions:
            sessions = counted(switched.open_sessions, "open session")
            say(f"The proxy stays for {sessions}, and ends with the last. To stop it: refold off --now")


@commands.command(hidden=True)
def service(arguments: list[str]) -> None:
    """One of the processes behind `refold on`."""
    from refold.cli.service import run

    run(arguments)


def installed_hosts() -> list[Host]:
    """An IDE's extension puts no program on the PATH, but it leaves logs."""
    return [
        host
        for host in PROGRAMS.values()
        if shutil.which(host.program)
        or (host.logs and host.logs.folders and any(map(os.path.exists, host.logs.folders())))
    ]


def _named(name: str) -> Host:
    for host in PROGRAMS.values():
        if name in (host.name, host.program):
            return host
    raise InvalidInput(f"{name!a} is not a host; name {listed(PROGRAMS, 'or')}")


def _shown(switched: "Switched", sign: str, dry_run: bool, as_json: bool) -> bool:
    """False if nothing more is to be said."""
    token = switched.service.token
    before, after = _listed(switched.before, token), _listed(switched.after, token)
    changes = [{**each, "action": "remove"} for each in before if each not in after]
    changes += [{**each, "action": "add"} for each in after if each not in before]
    if as_json:
        print_json({"changes": changes, "written": not dry_run, "open_sessions": switched.open_sessions})
        return False
    for file in dict.fromkeys(change["file"] for change in changes):
        say(file)
        for change in (change for change in changes if change["file"] == file):
            mark, words = ("+", "was") if change["action"] == "add" else ("-", "back to")
            was = f" ({words} {change['was']})" if change["was"] else ""
            say(f"  {mark} {change['setting']}: {change['value']}{was}")
    for file in switched.service.login_files[:1] if changes else ():
        say(f"{file}\n  {sign} starts the proxy when you log in")
    if dry_run:
        say("Nothing was changed: this was a dry run.")
    return True


def _listed(files: "list[FileEdits]", token: str) -> list[dict[str, Any]]:
    return [
        {
            "file": each.file,
            "setting": ".".join(edit.path),
            "value": _in_words(edit.value).replace(token, "…"),
            "was": "".join(map(_in_words, edit.before)),
        }
        for each in files
        for edit in each.edits
    ]


def _in_words(value: Any) -> str:
    if isinstance(value, dict) and "hooks" in value:
        value = value["hooks"][0]
    if isinstance(value, dict) and "command" in value:
        return " ".join(map(_in_words, [value["command"], *value.get("args", ())]))
    if isinstance(value, list):
        return " ".join(map(_in_words, value))
    if not isinstance(value, str):
        return json.dumps(value)
    return value.partition("?")[0] if value.startswith("http") else value  # a query may hold a key
