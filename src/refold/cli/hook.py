"""`refold hook` and its background job. Whatever happens here, the host sees success."""

import argparse
import gc
import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from refold import config
from refold.adapters.hosts import hooks
from refold.cli.common import redact_with
from refold.cli.memory_options import opened
from refold.errors import InvalidInput, RefoldError, StoreError
from refold.figures import printable
from refold.memory.scopes import check_scope, repository_scope
from refold.proxy.service.state import ServiceFolder
from refold.system.spool import Spool


def run(arguments: list[str]) -> None:
    gc.disable()  # the process is about to end, and collecting would slow its imports by a tenth
    try:
        if sys.stdin.isatty():
            raise InvalidInput("a host runs this command; `refold install` sets that up")
        config.fill_variables(config.read_user_file())
        store, scope = _options(arguments)
        event = hooks.HookEvent.parse(sys.stdin.buffer.read())
        host, project = hooks.running_host()
        if os.environ.get(hooks.FOLDED_HOST_VARIABLE) == host.program or ServiceFolder().is_on_for(host.name):
            return
        folder = project or event.cwd or None
        scope = repository_scope(folder) if scope is None else check_scope(scope)
        services = hooks.Services(partial(_brief, store, scope), partial(_start_job, store, scope, event))
        output = hooks.respond(event, services)
    except Exception as error:
        output = hooks.warning(_cause(error))
    if output:
        print(json.dumps(output))
    gc.freeze()  # spares the last collection too


def _options(arguments: list[str]) -> tuple[str | None, str | None]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--store", default=os.environ.get("REFOLD_STORE") or None)
    parser.add_argument("--scope", default=os.environ.get("REFOLD_SCOPE") or None)
    parser.add_argument("--redact", type=redact_with)
    try:
        options, _ = parser.parse_known_args(arguments)
    except argparse.ArgumentError as error:
        raise InvalidInput(str(error)) from None
    return options.store, options.scope


def _brief(store: str | None, scope: str) -> str:
    if store and "://" not in store and not Path(store).expanduser().exists():
        return ""  # creating a store takes longer than a hook may
    from refold.memory import briefing

    with opened(store) as memory:
        return briefing.opening(memory, scope, None).text


def _start_job(store: str | None, scope: str, event: hooks.HookEvent, with_handover: bool) -> None:
    """Detached, and with no pipe to the host, which would wait for it to close."""
    job = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],  # -P: import nothing from the user's project
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert job.stdin
    with job.stdin:
        job.stdin.write(json.dumps([store, scope, event.session, event.transcript, with_handover]).encode())


def _archive(store: str | None, scope: str, session: str, transcript: str, with_handover: bool) -> None:
    spool, is_awaited = Spool(session), with_handover
    try:
        from refold.adapters.hosts.archiving import archive_subagents, archive_unless_proxied
        from refold.adapters.hosts.handover import named_tip, write_handover
        from refold.replay.transcripts import read_transcript

        with opened(store) as memory:
            main = read_transcript(transcript)
            ref = archive_unless_proxied(memory, scope, session, main)
            if with_handover and ref:
                with memory.database.read() as connection:
                    tip = named_tip(connection, ref, scope)
                # It returns to the session that it came from, which has seen its own secrets.
                spool.finish(write_handover(memory, tip, hooks.CONTEXT_TOKENS, can_recall=True, masked=False))
                is_awaited = False
            if ref:  # after the handover, for which the host waits
                archive_subagents(memory, scope, main, read_transcript)
    except Exception as error:
        # A session may end before it has a transcript, or a reply in it.
        if with_handover or not isinstance(error, InvalidInput):
            may_quote = os.environ.get("REFOLD_REDACT") and not isinstance(error, StoreError)
            spool.report(
                f"could not archive a session: {type(error).__name__ if may_quote else _cause(error)}"
            )
    if is_awaited:
        spool.finish("")


def _cause(error: Exception) -> str:
    return printable(str(error) if isinstance(error, RefoldError) else repr(error))[:500]


if __name__ == "__main__":
    _archive(*json.load(sys.stdin))
