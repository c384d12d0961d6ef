"""mini-swe-agent's trajectories. The action is a fenced command, and the next user message is its output."""

import re
from pathlib import Path

import msgspec

from refold.hosts.logs import responses
from refold.hosts.logs.chat import ChatHistory, Completion, LoggedMessage
from refold.hosts.logs.history import text_of
from refold.hosts.logs.lines import seconds
from refold.hosts.logs.transcript import Json, Transcript
from refold.hosts.logs.usage import UsageLog

_ACTION = re.compile(r"```(?:bash|mswea_bash_command)(?>\s*\n(?!```))(.*?)(\n```|\Z)", re.DOTALL)
_FAILED = re.compile(r"\s*<returncode>-?[1-9]")


class _Extra(msgspec.Struct):
    response: Completion | None = None


class _TrajectoryMessage(LoggedMessage):
    extra: _Extra | None = None


class _Trajectory(msgspec.Struct):
    messages: list[_TrajectoryMessage]


def recognises(document: Json) -> bool:
    return str(document.get("trajectory_format")).startswith("mini-swe-agent")


def read_usage(path: Path, document: Json) -> UsageLog:
    log = responses.read_usage(path, [document])
    return msgspec.structs.replace(log, format="mini-swe-agent", in_order=True, has_history=True)


def read(path: Path, document: Json) -> Transcript:
    transcript = Transcript(path, "mini-swe-agent")
    history = ChatHistory(transcript)
    working = False
    for message in msgspec.convert(document, _Trajectory, strict=False).messages:
        text = text_of(message.content)
        if message.role == "assistant":
            working = True
            response = (message.extra and message.extra.response) or Completion()
            transcript.model = response.model or transcript.model
            # The agent runs nothing unless there is exactly one.
            commands = [command for command, fence in _ACTION.findall(text) if fence]
            action = {"command": commands[0]} if len(commands) == 1 else None
            time = seconds(response.created or message.timestamp)
            history.reply(history.reply_blocks(message), time, action=action)
        elif message.role == "tool":
            history.result(history.unique_id(message.tool_call_id), text, failed=bool(_FAILED.match(text)))
        elif working:
            history.user(text, failed=bool(_FAILED.match(text)))
        else:
            history.add(message)
    return history.finish()
