"""Whether a recorded agent had just closed a step, judged alike for every manager."""

import msgspec

from refold.hosts.logs.transcript import Transcript
from refold.window.activity.tracker import Activity
from refold.window.activity.work_state import work_state_of
from refold.window.branch import Branch
from refold.window.known_messages import KnownMessages
from refold.wire.dialects import DIALECTS


class ClosedSteps:
    """Ask in order of position."""

    def __init__(self, transcript: Transcript) -> None:
        self._messages = transcript.messages
        self._branch = Branch(DIALECTS["anthropic"], "")
        self._activity = Activity()
        self._read = 0

    def is_closed(self, position: int) -> bool:
        """Whether the call that was sent `messages[:position]` followed a closed step."""
        unread, self._read = self._messages[self._read : position], position
        self._branch.extend([msgspec.json.encode(message) for message in unread], KnownMessages())
        self._activity.read_on(self._branch)
        return work_state_of(self._activity) == "closed"
