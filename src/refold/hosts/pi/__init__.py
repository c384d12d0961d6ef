"""pi."""

from pathlib import Path

from refold.hosts.host import Host, Logs, Markers, folders_in


def _log_folders() -> list[Path]:
    return [home / "sessions" for home in folders_in("PI_CODING_AGENT_DIR") or [Path.home() / ".pi/agent"]]


_MARKERS = Markers(
    output=r"Ran `[^\n]{1,2000}`\n```",
    summary="The conversation history before this point was compacted",
    summary_request="Create a structured context checkpoint summary",
)
HOST = Host(__name__, "pi", "pi", _MARKERS, Logs(_log_folders))
