"""Message threads: the server keeps the history, and a request carries only what is new."""

from dataclasses import dataclass

import msgspec

from refold.replay.standin.anthropic.blocks import SentBlock, SentMessage, read_message
from refold.replay.standin.anthropic.edits import ClearThinking, Edit
from refold.replay.standin.anthropic.request import MessagesRequest, Tools
from refold.replay.standin.errors import BrokenRule
from refold.replay.standin.script import Call, Json
from refold.replay.standin.simulation import Simulation

THREADS_BETA = "message-threads-2026-08-12"
IDLE_SECONDS = 300


@dataclass
class Thread:
    tools: Tools
    system: tuple[SentBlock, ...]
    messages: list[SentMessage]
    continued: bool = False


def join_thread(
    simulation: Simulation, call: Call, request: MessagesRequest, edits: list[Edit]
) -> Thread | None:
    """Put the stored history in front of a `continue` request, and give the thread that it continues."""
    body = request.body
    if body.thread is None:
        return None
    request.require_beta(THREADS_BETA, "thread")
    keeps_history = all(isinstance(edit, ClearThinking) and edit.keeps_all for edit in edits)
    if body.compaction is not None or not keeps_history:
        raise BrokenRule("thread: cannot be used with compaction or context edits")
    if body.thread.get("type") != "continue":
        return None
    thread = simulation.conversations.get(str(body.thread.get("previous_message_id")), call.at)
    if not isinstance(thread, Thread):
        raise BrokenRule("thread: not found, or expired", status=404, code="thread_not_found")
    if thread.continued:
        raise BrokenRule("thread: this message has already been continued", code="thread_already_continued")
    if request.head and [b.digest for b in request.head] != [
        b.digest for b in thread.tools.loaded + thread.system
    ]:
        raise BrokenRule("thread: `system` and `tools` cannot change", code="thread_fingerprint_mismatch")
    request.tools, request.system = thread.tools, thread.system
    request.messages = thread.messages + request.messages
    return thread


def save_thread(
    simulation: Simulation, call: Call, request: MessagesRequest, reply: Json, previous: Thread | None
) -> None:
    if previous:
        previous.continued = True
    messages = [*map(_unmarked, request.messages), read_message(reply)]
    thread = Thread(request.tools, request.system, messages)
    simulation.conversations.put(reply["id"], thread, until=call.at + IDLE_SECONDS)


def _unmarked(message: SentMessage) -> SentMessage:
    if not any(block.markers for block in message.blocks):
        return message
    return SentMessage(
        message.role, tuple(msgspec.structs.replace(block, markers=()) for block in message.blocks)
    )
