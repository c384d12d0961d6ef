"""Signs of life: `refold status`, `sessions`, `doctor` and `statusline`."""

import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from refold import __version__, config
from refold.cli.common import JsonOption, StoreOption, print_json
from refold.cli.memory_options import ScopeOption, named_or_repository, opened, say, usual_scope
from refold.errors import NotFound
from refold.figures import counted, dollars, duration, moment
from refold.hosts.registry import HOSTS, listed

if TYPE_CHECKING:
    from refold.proxy.service.in_force import InForce
    from refold.reports.session_reports import SessionReport
    from refold.store.database import Database

commands = typer.Typer()

_TITLE_COLUMNS = 50


@commands.command()
def status(
    scope: Annotated[str | None, typer.Option(help="Whose sessions. Default: this git repository's.")] = None,
    store: Annotated[str | None, typer.Option(help="A path or a URL. Default: the proxy's.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Say whether refold is on, with which settings, and what it has done in this repository."""
    from refold.proxy.service.in_force import adopt_settings
    from refold.proxy.service.state import ServiceFolder

    folder = ServiceFolder()
    service = folder.read()
    settings = adopt_settings(folder, service, Path.cwd())
    scope = named_or_repository(usual_scope() if scope is None else scope)
    hosts = service.hosts if service else []
    proxies, open_sessions = folder.roll.present("proxy"), len(folder.roll.present("session"))
    state = "running" if proxies else "waiting for a call" if folder.is_running else "stopped"
    files = [path for path in (config.user_file(), config.project_file(Path.cwd())) if path.is_file()]
    with opened(store) as memory:
        database = memory.database
        is_new = database.path and not database.path.exists()
        latest = None if is_new else next(_conversations(database, scope, 5), None)
    if as_json:
        proxy = service and {"url": service.url, "state": state, "pid": proxies[0].pid if proxies else None}
        print_json(
            {"version": __version__, "on": bool(hosts), "hosts": hosts, "proxy": proxy}
            | {"open_sessions": open_sessions, "scope": scope, "store": database.name}
            | {"settings": list(map(str, files)), "policy": settings.policy, "latest": latest}
            | {"chosen": settings.chosen, "differing": settings.differing, "faults": settings.faults}
        )
        raise typer.Exit(bool(settings.faults))
    titles = [host.title for host in HOSTS if host.name in hosts]
    say(
        f"refold {__version__} is " + (f"on for {listed(titles, 'and')}." if hosts else "off. Try: refold on")
    )
    if service:
        state += f" (process {proxies[0].pid})" if proxies else " until a host starts" * (state == "stopped")
        say(f"Proxy     {service.url}, {state}, {counted(open_sessions, 'open session')}")
        say(f"Log       {folder.log}")
    say(f"Scope     {scope}\nStore     {database.name}")
    _show_settings(settings, is_on=bool(service))
    if latest:
        figures = (
            f"{counted(latest.calls, 'call')}, {counted(latest.folds, 'fold')}, {dollars(latest.dollars)}"
        )
        ago = duration(time.time() - latest.last_at)
        say(f"Latest    {latest.id}, {ago} ago: {figures}, estimated saving {dollars(latest.saving)}")
    else:
        say("Latest    no call in this scope yet")
    raise typer.Exit(bool(settings.faults))


def _show_settings(settings: "InForce", *, is_on: bool) -> None:
    lines = [f"{each.name} = {_in_words(each.value)}, from {each.origin}" for each in settings.chosen]
    for number, line in enumerate(lines or ["the defaults"]):
        say(f"{'' if number else 'Settings':10}{line}")
    if settings.differing:
        names = listed(settings.differing, "and")
        say(f"Shell     differs from the proxy in {names}. To apply this shell's: refold on")
    for fault in settings.faults:
        say(f"{'Ignored' if is_on else 'Fault':10}{fault}")


def _in_words(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(value)
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:,}" if isinstance(value, int) else " ".join(str(value).split())


@commands.command()
def sessions(
    name: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Only this one, by refold's id or its caller's.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most that are listed.")] = 20,
    everywhere: Annotated[bool, typer.Option("--all", help="Those of every scope.")] = False,
    helpers: Annotated[
        bool, typer.Option("--helpers", help="Also the hosts' requests for titles and such.")
    ] = False,
    scope: ScopeOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List this repository's latest sessions, with their bills at list prices and estimated savings."""
    from refold.reports.session_reports import named

    scope = None if everywhere else named_or_repository(scope)
    with opened(store, create=False) as memory:
        if name is None:
            found = list(islice(_conversations(memory.database, scope, limit, helpers=helpers), limit))
        elif not (found := named(memory.database, scope, name)[:limit]):
            where = "" if everywhere else f" in the scope {scope}; --all looks in the others"
            raise NotFound(f"no session is called {name!a}{where}")
    if as_json:
        print_json(found)
    elif found:
        _list(found, everywhere)
    else:
        say("No session yet." if everywhere else f"No session in the scope {scope}. --all lists the others.")


def _list(found: list["SessionReport"], everywhere: bool) -> None:
    from refold.hosts.requests import session_in

    is_named = any(each.label for each in found)
    about = [*["SCOPE"] * everywhere, *["CALLER'S ID"] * is_named, "BEGAN WITH"]
    rows = [["SESSION", "LAST CALL", "CALLS", "FOLDS", "BILL", "SAVING", *about]]
    for each in found:
        role = (each.label or "").removeprefix(session_in(each.label) or "")
        role += " (simulated)" * each.simulated
        title = each.title if len(each.title) <= _TITLE_COLUMNS else each.title[: _TITLE_COLUMNS - 1] + "…"
        figures = [f"{each.calls:,}", f"{each.folds:,}", dollars(each.dollars), dollars(each.saving)]
        about = [*[each.scope] * everywhere, *[session_in(each.label) or ""] * is_named]
        rows.append([each.id, moment(each.last_at), *figures, *about, f"{role} {title}".strip()])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [(cell.rjust if 2 <= n <= 5 else cell.ljust)(widths[n]) for n, cell in enumerate(row)]
        say("  ".join(cells).rstrip())


@commands.command()
def doctor(as_json: JsonOption = False) -> None:
    """Check the wiring, the versions, the store and the disk, and name the cure for each fault."""
    from refold.proxy.service.doctor import examine

    findings = examine(Path.cwd())
    faults = sum(finding.level == "fault" for finding in findings)
    if as_json:
        print_json(findings)
    else:
        for finding in findings:
            label = "FAULT" if finding.level == "fault" else finding.level
            say(f"{label:6}{finding.text}" + (f"\n      Cure: {finding.cure}" if finding.cure else ""))
        say(f"{counted(faults, 'fault')}." if faults else "No fault found.")
    raise typer.Exit(bool(faults))


@commands.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
def statusline(context: typer.Context) -> None:
    """Print a status line for the session that a host gives as JSON on standard input.

    --after COMMAND prints that command's line first.
    """
    from refold.cli.statusline import run

    run(context.args)


def _conversations(
    database: "Database", scope: str | None, page: int, *, helpers: bool = False
) -> Iterator["SessionReport"]:
    from refold.hosts.requests import HELPER_SUFFIX
    from refold.reports import session_reports

    for offset in count(0, 4 * page):
        if not (reports := session_reports.sessions(database, scope, 4 * page, offset)):
            return
        yield from (each for each in reports if helpers or not (each.label or "").endswith(HELPER_SUFFIX))
