"""Which sessions are left unmanaged, so that the others can be compared with them."""

import hashlib
from contextlib import suppress

import msgspec

from refold.errors import StoreError
from refold.exchange.session.state import Session
from refold.hosts.requests import session_in
from refold.store import log


class Arm(msgspec.Struct, frozen=True):
    """These fields of a call's `Decision`."""

    holdout: float = 0.0
    held_out: bool = False


_decode_arm = msgspec.json.Decoder(Arm).decode


def arm_of(session: Session) -> Arm:
    """Drawn at a session's first call and read from its calls after that, whatever the policy then says."""
    earlier = session.previous
    with suppress(StoreError, ValueError):
        if session.follows_summary:
            with session.engine.database.read() as connection:
                earlier = log.latest_call(connection, session.id)
        if earlier and earlier.session == session.id:  # otherwise it only began as a stranger's did
            return _decode_arm(earlier.decision)
    if not (share := session.engine.policy.holdout):
        return Arm()
    # By the caller's name for it if it has one, which subagents share and which every proxy sees.
    name = f"{session.branch.scope}\0{session_in(session.label) or session.id}"
    digest = hashlib.sha256(name.encode(errors="replace")).digest()
    return Arm(share, int.from_bytes(digest[:8]) < share * 2**64)
