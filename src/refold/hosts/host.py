"""What a host's folder declares. Every command and hook loads this, so the rest is imported on demand."""

import os
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Literal, NamedTuple


class Markers(NamedTuple):
    """Regular expressions for the user-role text that the host wrote itself."""

    note_tags: str = ""  # of the notes that it joins to what a person typed
    output_tags: str = ""
    report_tags: str = ""  # around what another agent reports
    output: str = ""  # how other output begins
    chatter: str = ""  # how text begins that is about the host itself, such as its own commands
    rejection: str = ""  # how the result begins of a call that the user turned down
    summary: str = ""  # how its summary of the history begins
    summary_request: str = ""
    standing: str = ""  # how instructions that stay in force begin
    standing_note: str = ""  # found, in any case, early in a note that stays in force
    relaying_note: str = ""  # how a note begins that passes on what the user typed during a call
    quoting_note: str = ""  # found at the start of a note that quotes a file or a tool


class Logs(NamedTuple):
    """Its `logs.py` has `recognises(object)`, `read(path, source)` and `read_usage(path, source)`.

    The source is the file's `Lines`, or the decoded object if the log `is_one_document`.
    """

    folders: Callable[[], list[Path]] | None = None  # whether or not they exist
    is_one_document: bool = False
    subagents_folder: str = ""  # in the folder that is named after a session's file
    subagent_prefix: str = ""  # of a subagent's file name, before its id
    # A pattern for the name of a file that holds many sessions. `logs.py` then has `sessions_in(file)`, for
    # their ids and sizes, and `document(file, id)`, for the JSON of one. Both raise ValueError.
    database: str = ""
    output_folder: str = ""  # where it saves what tools printed


class Hooks(NamedTuple):
    """Its `settings.py` has `edited(commands)`, which returns the `SettingsFile`s for `refold install`.

    Its `logs.py` has `subagents_of(path)`, which returns the transcripts of a session's subagents.
    """

    next_step: str  # what the user has to do once they are installed
    project_variable: str = ""  # it names the project's folder, and shows that this host ran the hook


class HostCall(NamedTuple):
    """A request that a host may have made."""

    model: str
    window: int | None
    headers: Mapping[str, str]  # with names in lower case
    settings: Mapping[str, str]  # its `Wiring.settings`, if `refold run` started it

    def number(self, setting: str) -> int | None:
        text = self.settings.get(setting, "")
        return int(text) if text.isdecimal() and len(text) < 10 else None


Role = Literal["main", "subagent", "helper"]  # a helper writes a title, say, and is no conversation


class Requests(NamedTuple):
    """What its requests give away. Headers are named in lower case."""

    role: Callable[[Mapping[str, str], bool], Role] = lambda headers, has_tools: "main"
    is_subscription: Callable[[Mapping[str, str]], bool] = lambda headers: False
    # Finds the session's folder, as JSON text, in a body. A repository's own files must not be able to match.
    folder: bytes = b""
    quota_headers: Mapping[str, str] = {}  # of replies, each with its period; they give the share used


class Host(NamedTuple):
    package: str
    name: str  # in commands and reports
    title: str  # in sentences
    markers: Markers = Markers()
    logs: Logs | None = None
    hooks: Hooks | None = None
    # Its command. Its `run.py` then has `WIRING`, a subclass of `Wiring`, and `on.py` has `connect(plan)`.
    program: str = ""
    memory_files: Callable[[Path], list[Path]] = lambda checkout: []  # Markdown, which need not exist
    tested_version: str = ""
    requests: Requests = Requests()
    session_headers: tuple[str, ...] = ()
    # The prompt size past which it summarises the history. None if it does not, or did not make the call.
    compacts_at: Callable[[HostCall], int | None] | None = None
    openai_backends: Mapping[str, str] = {}  # the base URL for requests that carry each header
    # Any program may have the host inside it, so these two hold for every command that is run.
    kept_features: Mapping[str, str] = {}  # variables that undo what it turns off behind a gateway
    bypass_variables: tuple[str, ...] = ()  # each sends its calls past the base URL

    def module(self, part: Literal["logs", "settings", "run", "on"]) -> ModuleType:
        return import_module(f"{self.package}.{part}")


def folders_in(variable: str) -> list[Path]:
    """Those that an environment variable lists, with commas between them."""
    names = map(str.strip, os.environ.get(variable, "").split(","))
    return [Path(name).expanduser() for name in names if name]
