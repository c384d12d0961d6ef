"""What refold does at each of a host's hook events. The hosts share the protocol.

The host waits for a hook, so this imports nothing heavy, and leaves archiving to a background job.
"""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from refold.errors import InvalidInput
from refold.hosts.host import Host
from refold.hosts.registry import WITH_HOOKS
from refold.system.spool import Spool

# A host takes about 10,000 bytes or characters. refold counts three bytes a token.
CONTEXT_TOKENS = 3_200
PATIENCE_SECONDS = 10.0
# Set by `refold run` to the host whose calls it folds. Its hooks would brief and archive a second time.
FOLDED_HOST_VARIABLE = "REFOLD_FOLDED_HOST"


@dataclass(frozen=True)
class HookEvent:
    name: str
    session: str
    source: str
    cwd: str
    transcript: str
    from_subagent: bool

    @classmethod
    def parse(cls, content: bytes) -> "HookEvent":
        try:
            fields = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(
                f"a hook reads the host's event as JSON on standard input ({error})"
            ) from error
        if not isinstance(fields, dict):
            raise InvalidInput("the host's event is not a JSON object")
        text = {name: value for name, value in fields.items() if isinstance(value, str)}
        return cls(
            name=text.get("hook_event_name", ""),
            session=text.get("session_id") or text.get("transcript_path", ""),
            source=text.get("source", ""),
            cwd=text.get("cwd", ""),
            transcript=text.get("transcript_path", ""),
            from_subagent=bool(text.get("agent_id")),
        )


@dataclass(frozen=True)
class Services:
    brief: Callable[[], str]
    # Starts a job that archives the transcript and, if asked to, then finishes the spool with a handover.
    archive_in_background: Callable[[bool], None]


def running_host() -> tuple[Host, str | None]:
    """The host that ran this hook, and the project's folder if it names one."""
    by_variable = {hooks.project_variable: host for host, hooks in reversed(WITH_HOOKS.values())}
    variable = next((name for name in by_variable if name in os.environ), "")
    return by_variable[variable], os.environ.get(variable)


def respond(event: HookEvent, services: Services) -> dict[str, Any]:
    """The hook's output. It only ever adds context or tells the user something: it never decides anything."""
    if event.from_subagent:  # the transcript that it names is the main agent's
        return {}
    spool = Spool(event.session)
    spool.sweep()
    if event.name == "PreCompact" and event.transcript:
        _prepare_handover(spool, services)
    elif event.name == "SessionEnd":
        spool.discard()
        if event.transcript:
            services.archive_in_background(False)
    elif event.name == "SessionStart":
        return _at_start(event, spool, services)
    return {}


def warning(message: str) -> dict[str, Any]:
    return {"systemMessage": f"refold: {message}"}


def _prepare_handover(spool: Spool, services: Services) -> None:
    spool.begin()
    try:
        services.archive_in_background(True)
    except BaseException:
        spool.discard()
        raise


def _at_start(event: HookEvent, spool: Spool, services: Services) -> dict[str, Any]:
    handover: str | None = ""
    if event.source == "compact" and event.transcript:
        if not spool.has_begun:
            _prepare_handover(spool, services)
        handover = spool.take_handover(PATIENCE_SECONDS)
    # A resumed or forked session still has the briefing that it began with.
    context = handover or ("" if event.source in ("resume", "fork") else services.brief())
    failure = spool.take_failure()
    if handover is None:
        failure = "the handover was not ready in time. `refold handover` prints it."
    output = warning(failure) if failure else {}
    if context:
        output["hookSpecificOutput"] = {"hookEventName": "SessionStart", "additionalContext": context}
    return output
