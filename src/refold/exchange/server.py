"""One model at one upstream: the rules that it is known to have, and what its answers have taught."""

import hashlib
from collections.abc import Mapping
from typing import Literal, get_args

from refold.exchange.session.state import Session
from refold.store import lessons
from refold.store.lessons import Lesson
from refold.wire.dialect import Request
from refold.wire.profiles import Addition, profile_of

# An addition's name says that it is refused.
Subject = Literal[
    Addition,
    "taken",  # the largest request that it has accepted, as refold estimated it
    "took_changes",  # it has accepted a history that refold changed
    "suspect",  # the estimate of a request that was refused, when a smaller one then passed
    "limit",  # its window, in its own tokens
]

_HOUR, _DAY = 3_600, 86_400
# Servers change, and a refusal can be a fluke. The more a wrong lesson would cost, the sooner it is retested.
_LIFETIMES: dict[Subject, int] = {
    **dict.fromkeys(("calls", "extras", "thinking", "took_changes"), 30 * _DAY),
    **dict.fromkeys(("tools", "taken"), 7 * _DAY),
    **dict.fromkeys(("suspect", "limit"), _DAY),
    "changes": _HOUR,
}
_REREAD_SECONDS = 60  # for what other processes have learnt


class ModelServer:
    def __init__(self, session: Session, request: Request, host: str, path: str) -> None:
        self.name = f"{request.model or 'The model'} at {host}"
        self.profile = profile_of(host, request.model, manual_thinking=request.manual_thinking)
        self._session = session
        # A path can hold a credential, so only a digest is stored. A window that the user sets starts afresh.
        identity = (host, path.partition("/count_tokens")[0].partition("/input_tokens")[0], request.model)
        window = session.engine.catalog.window(request.model)
        self._id = hashlib.sha256(repr((*identity, window)).encode()).hexdigest()[:32]
        self._read_at, self._lessons = session.engine.lessons.get(self._id) or (0.0, {})
        if abs(session.now - self._read_at) > _REREAD_SECONDS and not session.failure:
            with session.using_store(), session.engine.database.read() as connection:
                self._read_at = session.now
                self._hold(lessons.read(connection, self._id))

    def knows(self, subject: Subject) -> int:
        lesson = self._lessons.get(subject)
        return lesson.value if lesson and self._session.now < lesson.until else 0

    @property
    def refuses(self) -> frozenset[Addition]:
        return frozenset(filter(self.knows, get_args(Addition)))

    def learn(self, values: Mapping[Subject, int]) -> None:
        session = self._session
        learnt: dict[str, Lesson] = {
            subject: Lesson(value, session.now + _LIFETIMES[subject])
            for subject, value in values.items()
            if value != self.knows(subject)
        }
        if learnt:
            self._hold(learnt)
        if learnt and not session.failure:
            with session.using_store(), session.engine.database.write() as connection:
                lessons.write(connection, self._id, learnt)

    def _hold(self, learnt: Mapping[str, Lesson]) -> None:
        self._lessons = {**self._lessons, **learnt}
        self._session.engine.lessons.put(self._id, (self._read_at, self._lessons))
