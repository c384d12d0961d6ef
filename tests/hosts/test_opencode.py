import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from refold.hosts.logs.folders import find_files, host_folders
from refold.hosts.opencode import data_folder
from refold.hosts.opencode.run import OpenCode
from refold.hosts.wiring import Door
from refold.replay.transcripts import read_transcript, read_usage

SCHEMA = """
CREATE TABLE session (id, directory, parent_id, revert);
CREATE TABLE message (id, session_id, time_created, data);
CREATE TABLE part (id, message_id, session_id, data);
INSERT INTO session VALUES ('ses_1', '/work', NULL, '{"messageID": "m5"}');
"""


def text(words, **more):
    return {"type": "text", "text": words, **more}


def step(prompt):
    tokens = {"input": 1, "output": 5, "reasoning": 2, "cache": {"read": prompt - 1, "write": 0}}
    return {"type": "step-finish", "tokens": tokens}


FAILED = {"input": {"command": "make"}, "output": "No rule.", "metadata": {"exit": 2}}
MESSAGES = [
    ({"role": "user"}, [text("Build it."), text("A file's content.", synthetic=True)]),
    ({"role": "assistant"}, [{"type": "tool", "tool": "bash", "callID": "c1", "state": FAILED}, step(900)]),
    ({"role": "user"}, [{"type": "compaction", "auto": True}]),
    ({"role": "assistant", "summary": True}, [text("So far, nothing."), step(300)]),
    ({"role": "assistant"}, [text("It does not build."), step(100)]),
    ({"role": "user"}, [text("This was undone.")]),
    ({"role": "assistant"}, [text("So was this."), step(120)]),
]


@pytest.fixture
def database():
    data_folder().mkdir(parents=True)
    with closing(sqlite3.connect(path := data_folder() / "opencode.db")) as connection, connection:
        connection.executescript(SCHEMA)
        for n, (info, parts) in enumerate(MESSAGES):
            info = info | {"modelID": "claude-sonnet-5", "time": {"created": 1_799_000_000_000 + n}}
            connection.execute(
                "INSERT INTO message VALUES (?, 'ses_1', ?, ?)", [f"m{n}", n, json.dumps(info)]
            )
            rows = [(f"p{n}{index}", f"m{n}", json.dumps(part)) for index, part in enumerate(parts)]
            connection.executemany("INSERT INTO part VALUES (?, ?, 'ses_1', ?)", rows)
    return path


def test_each_session_of_the_database_is_a_log(database):
    (path,) = find_files(filter(Path.is_dir, host_folders()), of_hosts=True).files
    transcript, log = read_transcript(path), read_usage(path)

    assert path == database / "ses_1"
    assert [each.text for each in transcript.typed] == ["Build it."]
    assert [(each.tool, each.output) for each in transcript.failures] == [("bash", "No rule.")]
    assert [(each.summary, each.tokens_before) for each in transcript.compactions] == [
        ("So far, nothing.", 900)
    ]
    assert [(each.prompt, each.output, each.kind, each.rewound) for each in log.usage] == [
        (900, 7, "message", False),
        (300, 7, "compaction", False),
        (100, 7, "message", False),
        (120, 7, "message", True),
    ]


def test_the_audit_sees_what_was_added_since_it_last_ran(database, command):
    def calls():
        return json.loads(command("audit", "--json"))["total"]["calls"]

    before = calls()
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("INSERT INTO part VALUES ('p99', 'm4', 'ses_1', ?)", [json.dumps(step(555))])

    assert calls() == before + 1


def test_a_damaged_database_is_passed_over_with_its_cause(database):
    database.write_text("garbage " * 100)

    assert "not a database" in find_files([database]).passed_over[database]


def test_run_puts_the_proxy_before_each_provider_in_use(project):
    gateway = '{"provider": {"mine": {"options": {"baseURL": "{env:GATEWAY}/v1"}}}, /* ours */}'
    (project / "opencode.jsonc").write_text(gateway)
    given = {
        "ANTHROPIC_API_KEY": "dummy",
        "GATEWAY": "http://mine.test",
        "OPENCODE_CONFIG_CONTENT": '{"share": 0}',
    }
    wiring, door = OpenCode(["opencode"], given), Door("http://127.0.0.1:1", "SECRET", True, Path("private"))

    with wiring.launch(door) as launch:
        config = json.loads(launch.environment["OPENCODE_CONFIG_CONTENT"])

    assert wiring.named_upstreams == {"opencode-mine": "http://mine.test/v1"}
    assert config["share"] == 0
    assert {name: each["options"]["baseURL"] for name, each in config["provider"].items()} == {
        "anthropic": door.secret_url("anthropic") + "/v1",
        "mine": door.secret_url("opencode-mine"),
    }
    assert (
        "do not pass through"
        in OpenCode(["opencode"], {"OPENCODE_CONFIG_CONTENT": '{"model": "zen/x"}'}).warnings()[0]
    )
