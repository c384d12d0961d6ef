"""Memory's calls for async programs. Each runs on a worker thread, so the event loop never waits."""

from collections.abc import Callable, Coroutine
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

import anyio.to_thread

from refold.memory.scoped import ScopedMemory

P = ParamSpec("P")
R = TypeVar("R")


def on_a_thread(call: Callable[P, R]) -> Callable[P, Coroutine[Any, Any, R]]:
    @wraps(call)
    async def awaitable(*arguments: P.args, **options: P.kwargs) -> R:
        return await anyio.to_thread.run_sync(partial(call, *arguments, **options))

    return awaitable


class AsyncMemory:
    """They are named one by one so that each keeps its signature for a type checker."""

    def __init__(self, memory: ScopedMemory) -> None:
        self.remember = on_a_thread(memory.remember)
        self.correct = on_a_thread(memory.correct)
        self.history = on_a_thread(memory.history)
        self.approve = on_a_thread(memory.approve)
        self.pin = on_a_thread(memory.pin)
        self.unpin = on_a_thread(memory.unpin)
        self.forget = on_a_thread(memory.forget)
        self.forget_text = on_a_thread(memory.forget_text)
        self.forget_session = on_a_thread(memory.forget_session)
        self.forget_scope = on_a_thread(memory.forget_scope)
        self.ingest = on_a_thread(memory.ingest)
        self.recall = on_a_thread(memory.recall)
        self.read = on_a_thread(memory.read)
        self.records = on_a_thread(memory.records)
        self.scopes = on_a_thread(memory.scopes)
        self.export = on_a_thread(memory.export)
        self.prune = on_a_thread(memory.prune)
