"""Write a release's fixtures, with that release's own code. Those that are committed are never written again.

git archive 5435e4d src | tar -x -C "$RELEASE"
PYTHONPATH="$RELEASE/src" scripts/with-postgres python -m tests.released.write tests/released/0.1.0
"""

import dataclasses
import json
import lzma
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import refold
from refold import Refold
from refold.replay.standin import tool_call
from tests.released import readings
from tests.released.agent import Agent, Conversation, digest, messages_of, recall

SCOPE = "acme/ann"
START = 1_780_000_000.0
# Each is forgotten: a turn of a live session, a record, and a whole session.
SECRET_TURN, SECRET_RECORD, SECRET_SESSION = SECRETS = ("quokka4471", "axolotl9920", "narwhal3058")


def conversations():
    return [
        *(Conversation(f"{name}-scoped", name, SCOPE) for name in ("anthropic", "chat", "responses")),
        *(Conversation(f"{name}-unscoped", name, None) for name in ("anthropic", "chat", "responses")),
        *(Conversation(way, "anthropic", SCOPE, way) for way in ("model", "provider", "clear")),
        Conversation("responses-provider", "responses", None, "provider"),
        Conversation("forgetful", "anthropic", SCOPE),
    ]


def write_records(rf):
    rf.remember("The office closes on Fridays.", scope="acme")
    rf.remember("Releases need two approvals.", pin=True)
    (source,) = rf.ingest([{"role": "user", "content": "We deploy from Zürich on Tuesdays, 毎週."}])
    record = rf.remember("Deploys are on Tuesdays.", source=source, quote="on Tuesdays")
    record = rf.correct(record, "Deploys are on Wednesdays.", reason="The freeze moved.")
    rf.correct(record, "Deploys are on Thursdays.")
    tool, path = rf.memory_tool(), "/memories/notes/plan.md"
    tool.call({"command": "create", "path": path, "file_text": "First the lexer.\nThen the grammar.\n"})
    tool.call({"command": "str_replace", "path": path, "old_str": "grammar", "new_str": "printer"})

    secret = rf.remember(f"The vault opens with {SECRET_RECORD}.")
    corrected = rf.correct(secret, f"The cellar opens with {SECRET_RECORD}.")
    rf.forget(corrected)
    (turn,) = rf.ingest([{"role": "user", "content": f"My locker is {SECRET_SESSION}."}])
    rf.forget_session(rf.recall(SECRET_SESSION)[0].session)
    return [secret.id, corrected.id, turn]


def write_session(agent, forgotten):
    """Two folds, with hidden turns both behind the last one and in view."""
    talk, rf = agent.conversation, agent.rf
    agent.hear(talk.task)
    agent.read(ending=talk.hint)
    agent.read(recall(query="the public names"))
    if talk.name == "forgetful":
        agent.hear(f"My door code is {SECRET_TURN}.")
    agent.read_until_a_fold()
    if talk.name == "forgetful":
        forgotten.append(rf.recall(SECRET_TURN)[0].ref)
        rf.forget(forgotten[-1])
    agent.hear(talk.rule)
    if talk.name == "chat-scoped":
        agent.read(tool_call("refold_remember", {"text": "The grammar lives in syntax/.", "kind": "fact"}))
    agent.read_until_a_fold()
    agent.read(recall(query="never touch"))
    session = rf.sessions()[0]
    assert session.calls == len(agent.windows)
    assert talk.way in {call.decision.way for call in rf.calls(session) if call.decision.fold}
    return {
        "id": session.id,
        "conversation": dataclasses.asdict(talk),
        "last_sent": agent.windows[-1],
        "windows": [digest(messages_of(window)) for window in agent.windows],
    }


def write_store(store):
    """Returns what a reader must find, and the export."""
    with Refold(store, SCOPE, clock=lambda: START) as rf:
        forgotten = write_records(rf)
    sessions = {}
    for hour, talk in enumerate(conversations(), 1):
        talk.now = START + 3_600 * hour
        with Agent(store, talk) as agent:
            sessions[talk.name] = write_session(agent, forgotten)
    export = _output(sys.executable, "-c", "from refold.cli.app import main; main()", *_EXPORT, store)
    rows = [line["row"] for line in map(json.loads, export.splitlines()) if line.get("table") == "entries"]
    with Refold(store, SCOPE) as scoped, Refold(store) as unscoped:
        expected = {
            "sessions": sessions,
            "forgotten": forgotten,
            "entries": [
                [row["id"][:12], row["scope"] or None, json.loads(row["body"])] for row in rows if row["body"]
            ],
            "records": readings.records(scoped),
            "bills": readings.bills(scoped) | readings.bills(unscoped),
        }
    return json.dumps(expected).encode(), export


_EXPORT = ("export", "--verbatim", "--store")


def _output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def main(folder):
    print("Writing with", Path(refold.__file__).parent)
    files, server = {}, os.environ["REFOLD_TEST_POSTGRES"]
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch, "store.db")
        files["sqlite.json"], files["export.jsonl"] = write_store(store)
        assert not Path(f"{store}-wal").exists()
        files["sqlite.db"] = store.read_bytes()
    files["postgresql.json"], _ = write_store(server)
    dump = _output("pg_dump", "--no-owner", "--no-privileges", "--rows-per-insert=500", server)
    files["postgresql.sql"] = re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", dump)  # only psql knows these
    folder.mkdir()
    for name, content in files.items():
        (folder / f"{name}.xz").write_bytes(lzma.compress(content))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
