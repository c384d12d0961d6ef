"""Damaged logs are read or refused with a message. They never crash a reader, the audit or an import."""

import copy
import json
import random
from contextlib import closing, suppress

import msgspec
import pytest

from refold.cli.audit_screen import Screen
from refold.errors import InvalidInput
from refold.hosts.logs.folders import find_files
from refold.memory.importing import import_transcripts
from refold.memory.service import Memory
from refold.replay.transcripts import read_transcript, read_usage
from refold.reports.audit.files import audit_files
from refold.reports.audit.report import Report
from refold.reports.audit.tally import AuditOptions
from refold.store.database import Database
from tests.audit.logs import MODEL, forgetful
from tests.audit.test_bill import COMPACTED, STREAM, delegating, response
from tests.replay.recordings import CODEX, codex_line, long_session, result, stamp, text

ROUNDS = 250
ODD = [
    None,
    True,
    0,
    -1,
    1.5,
    10**30,
    1e308,
    "",
    "x",
    "\ud83d",
    "\0",
    "0001-01-01",
    "9999-12-31T23:59:59-23:00",
]
ODD += [[], [None], [[]], ["x"], [{}], {}, {"type": []}, {"type": "text"}, [{"type": "tool_use"}]]
ODD += ["user", "assistant", "tool_result", "compaction", "message_delta", "function_call_output"]


def delegated():
    parent, helper, outcome = delegating()
    parent.line("progress", data={"agentId": "h", "message": helper.lines[1]})
    return parent.say([result("t", "found")], toolUseResult=outcome).reply(billed=COMPACTED).lines


def pi_entry(number, role, block, **fields):
    message = {"role": role, "content": [block], **fields}
    return {"type": "message", "id": f"{number}", "parentId": f"{number - 1}", "message": message}


CALL = {"id": "c", "function": {"name": "read", "arguments": '{"path": "a.py"}'}}
COMPLETION = {"model": MODEL, "created": 1_700_000_000, "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
SAMPLES = {
    "claude-code": forgetful().lines,
    "subagents": delegated(),
    "codex": [*CODEX, codex_line("event_msg", type="thread_rolled_back", num_turns=0)],
    "pi": [
        {"type": "session", "cwd": "/project"},
        pi_entry(1, "user", text("Look around for a little while.")),
        pi_entry(2, "assistant", {"type": "toolCall", "id": "t", "arguments": {}}, usage={"input": 6}),
        pi_entry(3, "toolResult", text("denied"), toolCallId="t", isError=True),
        {"type": "compaction", "id": "4", "parentId": "3", "summary": "So far.", "timestamp": stamp(9)},
        pi_entry(5, "assistant", text("Done."), usage={"input": 6}, model=MODEL),
    ],
    "responses": [response("a", COMPACTED, created=1_700_000_000), *STREAM],
    "messages": long_session(steps=1, result_tokens=1),
    "chat": [
        {
            "messages": [
                {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:a;base64,"}}]},
                {"role": "assistant", "tool_calls": [CALL]},
                {"role": "tool", "tool_call_id": "c", "content": "A"},
            ],
            "response": {**COMPLETION, "choices": [{"message": {"role": "assistant", "content": "Ok."}}]},
        }
    ],
    "mini-swe-agent": [
        {
            "trajectory_format": "mini-swe-agent-1",
            "messages": [
                {"role": "user", "content": "Fix it."},
                {"role": "assistant", "content": "```bash\nls\n```", "extra": {"response": COMPLETION}},
                {"role": "user", "content": "<returncode>1</returncode>"},
            ],
        }
    ],
}


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def damaged(sample, chance):
    lines = json.loads(json.dumps(sample))
    for _ in range(chance.randint(1, 4)):
        everywhere = list(places(lines))
        if not everywhere:
            break
        (holder, key), (donor, donated) = chance.choices(everywhere, k=2)
        if chance.random() < 0.2:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(donor[donated] if chance.random() < 0.25 else chance.choice(ODD))
    data = "\n".join(map(json.dumps, lines)).encode()
    if chance.random() < 0.2:
        start = chance.randint(0, len(data))
        data = (
            data[:start] + chance.choice([b"", b"\n", b"\xff", b'"']) + data[start + chance.randint(0, 60) :]
        )
    return data


def assert_valid(messages):
    assert [message["role"] for message in messages] == ["user", "assistant"] * (len(messages) // 2) + [
        "user"
    ] * (len(messages) % 2)
    for reply, answer in zip(messages[1::2], messages[2::2], strict=False):
        calls = {block["id"] for block in reply["content"] if block["type"] == "tool_use"}
        assert calls <= {
            block.get("tool_use_id") for block in answer["content"] if block["type"] == "tool_result"
        }


@pytest.mark.parametrize("name", SAMPLES)
def test_damage_is_survived(tmp_path, name):
    chance, path, read = random.Random(name), tmp_path / "log.jsonl", 0
    with closing(Database(tmp_path / "store.db")) as database, closing(Memory(database)) as memory:
        for number in range(ROUNDS):
            path.write_bytes(damaged(SAMPLES[name], chance))
            with suppress(InvalidInput):
                assert_valid(read_transcript(path).messages)
            found = find_files([path])
            report = Report(audit_files(found, read_usage, read_transcript, AuditOptions()))
            if report.audit.sessions:
                read += 1
                assert report.bill.total.dollars >= 0
                assert list(Screen(report, details=True).lines())
                assert msgspec.json.encode(report.as_json())
            if number % 5 == 0:
                imported = import_transcripts(memory, found, read_transcript, "fuzz")
                assert imported.sessions + len(imported.skipped) + len(imported.unanswered) == 1
    assert read > ROUNDS / 5
