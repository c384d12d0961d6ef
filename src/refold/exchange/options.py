"""What a request's headers say to refold."""

from typing import cast

import msgspec

from refold.errors import InvalidInput
from refold.exchange.effects import Headers
from refold.hosts.registry import HOSTS
from refold.memory.scopes import check_scope
from refold.window.policy import Steer

OWN_HEADER_PREFIX = "x-refold-"
SCOPE_HEADER = "x-refold-scope"
FOLD_HEADER = "x-refold-fold"
_LABEL_HEADERS = [name for host in HOSTS for name in host.session_headers]
_LONGEST_LABEL = 100


class Options(msgspec.Struct, frozen=True):
    scope: str
    steer: Steer | None
    label: str | None  # it names a session for people; it never grants access to one


def read_options(headers: Headers, default_scope: str) -> Options:
    found = {name.lower(): value for name, value in headers}
    steer = found.get(FOLD_HEADER, "").strip().lower()
    if steer not in ("", "now", "hold"):
        raise InvalidInput(f"the header {FOLD_HEADER} is 'now' or 'hold'")
    scope = check_scope(found[SCOPE_HEADER]) if SCOPE_HEADER in found else default_scope
    label = next((found[name][:_LONGEST_LABEL] for name in _LABEL_HEADERS if found.get(name)), None)
    return Options(scope, cast(Steer, steer) or None, label)
