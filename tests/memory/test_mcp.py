import os
import re
import sys

import anyio
import mcp

from refold import Refold
from refold.memory.scopes import repository_scope
from tests.memory.support import user


def test_the_official_client_drives_every_tool_over_stdio(tmp_path):
    (tmp_path / ".git").mkdir()
    store = tmp_path / "store.db"
    with Refold(store, repository_scope(tmp_path)) as rf:
        [ref] = rf.ingest([user("From now on we deploy on Tuesdays.")])
        persons, foreign = rf.remember("Use tabs."), rf.remember("We deploy daily.", scope="other")
    server = mcp.StdioServerParameters(
        command=sys.executable,
        args=["-c", "from refold.cli.app import main; main()", "mcp", "--store", str(store)],
        env={"HOME": os.environ["HOME"]},
        cwd=tmp_path,
    )

    async def drive():
        async with mcp.Client(server) as client:
            called = set()

            async def call(name, fails=False, **arguments):
                called.add(f"refold_{name}")
                result = await client.call_tool(f"refold_{name}", arguments)
                assert result.is_error == fails, result.content
                return result.content[0].text

            def id_in(text):
                return re.search(r"\[([0-9a-f]{12})\] record", text)[1]

            old = id_in(
                await call("remember", text="Deploy day: Tuesday.", kind="decision", quote="on Tuesdays")
            )
            new = id_in(await call("correct", id=old, text="Deploy day: Thursday.", reason="moved"))
            found = await call("recall", query="deploy")
            assert (id_in(found), ref in found, foreign.id in found) == (new, True, False)
            assert "From now on" in await call("recall", ref=ref)
            why = await call("why", id=new)
            assert (
                why.index("Tuesday.") < why.index("From now on") < why.index("Thursday.") < why.index("moved")
            )

            assert "cannot be empty" in await call("remember", fails=True, text=" ")
            assert "unknown ref" in await call("recall", fails=True, ref=foreign.id)
            assert "only a person" in await call("correct", fails=True, id=persons.id, text="Use spaces.")
            assert "only a person" in await call("forget", fails=True, id=persons.id)
            assert ref in await call("forget", id=new)
            assert "Nothing matches" in await call("recall", query="deploy", kind="record")
            assert called == {tool.name for tool in (await client.list_tools()).tools}

    anyio.run(drive)
