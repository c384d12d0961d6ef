"""What a request's headers say to refold."""

from typing import cast

import msgspec

from refold.errors import InvalidInput
from refold.exchange.effects import Headers
from refold.hosts.requests import Sender, is_subscription, sender_of
from refold.memory.scopes import check_scope
from refold.window.policy import Steer
from refold.wire.dialect import Request

OWN_HEADER_PREFIX = "x-refold-"
SCOPE_HEADER = "x-refold-scope"
SESSION_HEADER = "x-refold-session"
_LONGEST_NAME = 200
FOLD_HEADER = "x-refold-fold"


class Options(msgspec.Struct, frozen=True):
    scope: str
    steer: Steer | None
    sender: Sender | None
    on_subscription: bool
    name: str | None = None  # the caller's own id for the conversation

    def label(self, request: Request) -> str | None:
        """It names a session for people; it never grants access to one."""
        return self.sender and self.sender.label(has_tools=bool(request.preamble.tool_names))


def read_options(headers: Headers, default_scope: str) -> Options:
    found = {name.lower(): value for name, value in headers}
    steer = found.get(FOLD_HEADER, "").strip().lower()
    if steer not in ("", "now", "hold"):
        raise InvalidInput(f"the header {FOLD_HEADER} is 'now' or 'hold'")
    scope = check_scope(found[SCOPE_HEADER]) if SCOPE_HEADER in found else default_scope
    name = found.get(SESSION_HEADER, "").strip()
    if len(name) > _LONGEST_NAME or not (name.isascii() and name.isprintable()):
        raise InvalidInput(
            f"the header {SESSION_HEADER} has at most {_LONGEST_NAME} printable ASCII characters"
        )
    return Options(scope, cast(Steer, steer) or None, sender_of(found), is_subscription(found), name or None)
