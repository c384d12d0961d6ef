"""The attempts at one pass: what to send when the upstream refuses, and what to remember when it accepts.

A refusal that refold understands has its cure. Any other starts the way down: smaller windows, plainer
forms, and at last the client's own request. The session keeps a step only if it led to a reply.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest as fingerprint

from refold.exchange import learning
from refold.exchange.effects import Send
from refold.exchange.engine import logger
from refold.exchange.outgoing import Outgoing, in_place_of, outgoing
from refold.exchange.planner import Planner, PlannerState
from refold.exchange.turn import Turn
from refold.exchange.upstream import Response
from refold.wire.dialect import Refusal
from refold.wire.profiles import Addition

MOST_CURES = 5
MOST_STEPS = 8  # of the way down, before the client's own request
_PLAINER: tuple[Addition, ...] = ("calls", "extras", "thinking", "tools")
_SHARES = (learning.LIKELY_SHARE, 0.3)  # of a refused window, at which the limit is guessed to be
_SMALLEST_SUSPECT = 1_500  # tokens of messages


class Attempts:
    """Every method may block."""

    def __init__(self, planner: Planner, original: Send) -> None:
        self._planner, self._original = planner, original
        self.begin()

    def begin(self) -> None:
        """Start on a new pass."""
        self.current = self._rendered()
        self._refused: dict[str, Response] = {}
        self._cures = 0
        self._steps: Iterator[None] | None = None
        self._before: PlannerState | None = None  # where the way down began
        self._first: Response | None = None  # and why
        self._own: Response | None = None
        self._dropped: list[Addition] = []
        self._too_long = 0  # the estimate of the last window that was, or may have been
        self._stated_limit = 0
        self._is_guessing = False

    @property
    def _turn(self) -> Turn:
        return self._planner.turn

    def _rendered(self) -> Outgoing:
        self._planner.settle_thinking()
        return outgoing(self._turn, self._original)

    # After a refusal

    def find_another(self, response: Response) -> bool:
        """Whether there is a request left to try. If so, it is the `current` one."""
        self._refused[self._identity(self.current)] = response
        try:
            if self._before and not self._turn.takes("changes"):
                self._own = response
            if response.refusal and self._cure(response.refusal):
                return True
            if not (response.refusal or self._steps or self._is_to_blame(response)):
                return False
            if self._steps is None:
                self._before, self._first = self._planner.state, response
                self._steps = self._last_resort() if response.overflowed else self._way_down()
            return any(True for _ in self._steps)
        except Exception:
            logger.exception("refold failed to write another request after a refusal.")
            return False

    def _cure(self, refusal: Refusal) -> bool:
        turn, is_stale = self._turn, refusal.kind == "stale_thinking"
        if self._cures == MOST_CURES or turn.request.remote_history or (self._own and not is_stale):
            return False
        if not turn.branch.last_reply() and 0 < _overshoot(refusal) < self._added // 2:
            return False  # the only cure would be to cut the person's words, which fit without refold
        logger.info("The provider refused a window (%s); refold tries another.", refusal.kind)
        self._cures += 1
        if refusal.kind == "too_long":
            self._too_long, self._stated_limit = self.current.estimate or 0, refusal.limit or 0
        elif is_stale and turn.view.stale > turn.view.stripped:
            self._dropped.append("thinking")
        self._planner.recover(refusal)
        return self._moved()

    def _is_to_blame(self, response: Response) -> bool:
        """A server's own fault counts once it repeats, for a kind of request that it has never taken."""
        turn = self._turn
        if response.blame != "fault" or turn.server.knows("took_changes" if turn.is_altered else "taken"):
            return response.blame == "request"
        key = fingerprint(self.current.send.content)
        is_repeated = bool(turn.engine.faulted.get(key))
        turn.engine.faulted.put(key, True)
        return is_repeated

    def _way_down(self) -> Iterator[None]:
        yield from islice(self._smaller_and_plainer(), 0 if self._turn.request.remote_history else MOST_STEPS)
        yield from self._clients_own()

    def _smaller_and_plainer(self) -> Iterator[None]:
        """A form that happens to be smaller must not get the credit for curing an overflow."""
        turn, first = self._turn, self.current
        if self._may_be_too_long() and not turn.server.knows("suspect"):
            if turn.server.knows("taken"):
                yield from self._plainer(("extras",) if turn.view.layers else ("calls", "extras"))
            else:  # nothing is known of its window, and a fold is the greater loss
                yield from self._plainer(_PLAINER)
            self._start_over()
            self.current = first
        for share in _SHARES:
            if self._may_be_too_long():
                estimate, self._is_guessing = self.current.estimate or 0, True
                self._planner.shrink(share)
                if self._moved():
                    self._too_long = estimate
                    yield
        yield from self._plainer(_PLAINER)

    def _plainer(self, additions: Iterable[Addition]) -> Iterator[None]:
        for addition in additions:
            state, sent = self._planner.state, self.current
            self._planner.go_without(addition)
            self.current = self._rendered()
            if self.current.send == sent.send:  # the request had none of it
                self._planner.state = state
                continue
            self._dropped.append(addition)
            if self._identity(self.current) not in self._refused:
                yield

    def _last_resort(self) -> Iterator[None]:
        """No fold has cured an overflow, but what refold adds may be all that is too much."""
        assert self._first and self._first.refusal
        if _overshoot(self._first.refusal) < self._added:
            yield from self._clients_own()

    @property
    def _added(self) -> int:
        return (self.current.estimate or 0) - self._turn.unfolded_estimate

    def _clients_own(self) -> Iterator[None]:
        assert self._first
        self._start_over()
        if not self.take_clients_own():
            self._own = self._refused[self._identity(self.current)]
            return
        self._dropped = [] if self._first.overflowed else ["changes"]
        yield

    def take_clients_own(self) -> bool:
        self._planner.go_without("changes")
        return self._moved()

    def _start_over(self) -> None:
        assert self._before
        self._planner.state, self._dropped = self._before, []
        if self._is_guessing:
            self._too_long, self._is_guessing = 0, False

    def _may_be_too_long(self) -> bool:
        turn, estimate = self._turn, self.current.estimate or 0
        return estimate > max(turn.server.knows("taken"), turn.gauge.preamble + _SMALLEST_SUSPECT)

    def _moved(self) -> bool:
        """Whether the planner has come to a request that has not been refused yet."""
        self.current = self._rendered()
        return self._identity(self.current) not in self._refused

    def _identity(self, request: Outgoing) -> str:
        """The client's own bytes are no new request if refold has only spelt them differently."""
        turn, send = self._turn, request.send
        if send is self._original:
            send = in_place_of(send, turn.dialect.with_history(turn.request, turn.request.history))
        return fingerprint(send.content)

    # At the end

    def go_back(self) -> None:
        """No reply has come, so nothing speaks for a step of the way down."""
        if self._before:
            self._planner.state, self._before = self._before, None

    def error_to_pass_on(self, last: Response) -> Response:
        """That of the client's own request, unless its length hides the true cause."""
        if self._first is None or not last.is_refused:
            return last
        return self._first if self._own is None or self._own.overflowed else self._own

    @property
    def has_news(self) -> bool:
        return bool(self._refused or learning.growth(self._turn, self.current.estimate or 0))

    def accept(self) -> None:
        view = self._turn.view
        if "extras" in self._dropped[:-1]:  # not shown to be the cause, and the cache and the bill need them
            self._dropped.remove("extras")
            view = replace(view, lacks=view.lacks - {"extras"})
        learnt = learning.growth(self._turn, self.current.estimate or 0)
        learnt |= learning.from_dropping(self._turn, self._dropped)
        learnt |= learning.from_overflow(self._turn, self._too_long, self._stated_limit)
        if self._is_guessing and self._before:
            view = view.metered(limit=learnt.get("limit", self._before.turn.view.meter.limit))
        self._before = None
        self._planner.see(view)
        self._turn.server.learn(learnt)


def _overshoot(refusal: Refusal) -> int:
    """In tokens; 0 if the error does not say."""
    return refusal.tokens - refusal.limit if refusal.tokens and refusal.limit else 0
