"""`rf.aio`, and upkeep from Python."""

import asyncio
import inspect
import threading
from datetime import timedelta

import pytest

import refold
from refold import InvalidInput, Refold
from refold.memory.scoped import ScopedMemory
from tests.memory.support import DAY, GITHUB_TOKEN, user


def test_every_memory_call_can_be_awaited_off_the_loop(location):
    threads = set()

    def clock():
        threads.add(threading.current_thread())
        return 1.0

    async def use(rf):
        await asyncio.gather(*(rf.aio.remember(f"Address {number}.") for number in range(5)))
        with pytest.raises(InvalidInput):
            await rf.aio.remember("")
        return await rf.aio.recall("address", limit=3)

    with Refold(location, "acme", clock=clock) as rf:
        assert [type(hit) for hit in asyncio.run(use(rf))] == [refold.Hit] * 3
        names = [name for name, _ in inspect.getmembers(ScopedMemory, inspect.isfunction) if name[0] != "_"]
        assert all(inspect.iscoroutinefunction(getattr(rf.aio, name)) for name in names)
    assert threading.main_thread() not in threads


def test_scopes_export_and_prune_keep_to_the_scope_and_those_inside_it(memory, acme, clock, tmp_path):
    for scope in ("acme/ann", "acmeish"):
        acme.ingest([user(f"Said in {scope}: {GITHUB_TOKEN}")], scope=scope)
    acme.remember("Shared.")
    assert acme.scopes() == ["acme", "acme/ann"]
    assert ScopedMemory(memory, None).scopes() == ["acme", "acme/ann", "acmeish"]

    text = acme.export(tmp_path / "acme.md").read_text()
    assert text.startswith("# Records of acme") and "Said in acme/ann: [credential masked]" in text
    assert "acmeish" not in text
    assert GITHUB_TOKEN in acme.export(tmp_path / "acme.jsonl", verbatim=True).read_text()

    clock.now += 2 * DAY
    assert acme.prune(timedelta(days=3)) == refold.Pruned()
    assert acme.prune(DAY).sessions == 1
    assert ScopedMemory(memory, None).scopes() == ["acme", "acmeish"]
