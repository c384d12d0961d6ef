"""OpenCode."""

from collections.abc import Mapping
from pathlib import Path

from refold.hosts.host import Host, Logs, Markers, Requests, Role, folders_in


def data_folder() -> Path:
    """It keeps to the XDG folders on every system."""
    return (folders_in("XDG_DATA_HOME") or [Path.home() / ".local/share"])[0] / "opencode"


def _role(headers: Mapping[str, str], has_tools: bool) -> Role:
    return "subagent" if "x-opencode-parent-session-id" in headers else "main" if has_tools else "helper"


HOST = Host(
    __name__,
    "opencode",
    "OpenCode",
    Markers(summary_request=r"Here is the conversation so far:\n\n<conversation>"),
    Logs(lambda: [data_folder()], is_one_document=True, database="opencode*.db"),
    program="opencode",
    tested_version="1.19.5",
    requests=Requests(
        _role, folder=rb"running in:\\n<env>\\n  Working directory: (.{1,999}?)\\n  Workspace "
    ),
    session_headers=("x-opencode-session-id",),
)
