import csv
import json

import pytest

from refold.errors import InvalidInput
from refold.hosts.codex.logs import has_failed
from refold.replay.transcripts import find_transcripts, read_transcript, read_usage
from tests.replay.recordings import (
    CODEX,
    assistant,
    claude_reply,
    claude_user,
    codex_line,
    codex_message,
    codex_tokens,
    read_json,
    result,
    stamp,
    text,
    use,
    user,
    write_lines,
)

CLAUDE = [
    {"type": "summary", "summary": "A title"},
    claude_user("u1", None, "List both\u2028folders."),
    claude_reply("a1", "u1", "m1", {"type": "thinking", "thinking": "Hm.", "signature": "x"}, second=5),
    claude_reply("a2", "a1", "m1", use("t1", command="ls a"), second=6),
    claude_user("r2", "a3", [result("t2", "no such folder", is_error=True)]),
    claude_reply("a3", "a2", "m1", use("t2", command="ls b"), second=7, output=40),
    claude_user("r1", "a2", [result("t1", "one.txt")]),
    claude_reply("x1", "r1", "m2", text("An answer that was rewound.")),
    claude_reply("s1", None, "m3", text("A subagent's answer."), isSidechain=True),
    claude_reply("e1", "r1", "m4", text("API error"), model="<synthetic>"),
    {
        "type": "system",
        "subtype": "compact_boundary",
        "uuid": "c1",
        "logicalParentUuid": "e1",
        "timestamp": stamp(20),
        "compactMetadata": {"preTokens": 160_000},
    },
    claude_user("c2", "c1", "We listed folders.", isCompactSummary=True),
    claude_user("u2", "c2", "A skill's text.", isMeta=True),
    claude_user("u3", "u2", "<command-name>/theme</command-name>"),
    {
        "type": "attachment",
        "uuid": "q1",
        "parentUuid": "u3",
        "attachment": {"type": "queued_command", "prompt": "And hurry."},
    },
    claude_reply("a4", "q1", "m5", text("Only a exists."), second=30),
]


@pytest.fixture
def claude(tmp_path):
    return read_transcript(write_lines(tmp_path / "session.txt", CLAUDE))


def test_claude_code_gives_the_main_branch_with_its_parallel_calls(claude):
    assert claude.messages == [
        user(text("List both\u2028folders.")),
        assistant(use("t1", command="ls a"), use("t2", command="ls b")),
        user(
            result("t1", "one.txt"),
            result("t2", "no such folder", is_error=True),
            text("A skill's text."),
            text("<command-name>/theme</command-name>"),
            text("And hurry."),
        ),
        assistant(text("Only a exists.")),
    ]
    assert [typed.text for typed in claude.typed] == ["List both\u2028folders.", "And hurry."]
    assert claude.calls[1].time - claude.calls[0].time == 25
    assert [(failure.position, failure.input) for failure in claude.failures] == [(2, {"command": "ls b"})]


def test_claude_code_keeps_the_summary_apart(claude):
    (compaction,) = claude.compactions
    assert (compaction.position, compaction.summary) == (3, "We listed folders.")
    assert compaction.tokens_before == 160_000


def test_claude_code_counts_every_response_once(claude):
    assert [
        (usage.id, usage.output, usage.rewound, bool(usage.agent)) for usage in read_usage(claude.path).usage
    ] == [
        ("m1", 40, False, False),
        ("m2", 1, True, False),
        ("m3", 1, False, True),
        ("m5", 1, False, False),
    ]


@pytest.mark.parametrize("lines", [CLAUDE, CODEX], ids=["claude-code", "codex"])
def test_a_byte_order_mark_crlf_and_blank_lines_change_nothing(tmp_path, lines):
    path = write_lines(tmp_path / "session.jsonl", lines)
    plain = read_transcript(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert read_transcript(path) == plain


def test_broken_lines_are_counted_and_do_not_cut_the_branch(tmp_path, claude):
    whole = claude.path.read_bytes().replace(b'"uuid": "e1"', b'"uuid": "e1')
    lines = [line for line in whole.split(b"\n") if b'"x1"' not in line]
    claude.path.write_bytes(b"\n".join(lines) + b'{"type": "user", "message": "caf\xc3')
    damaged = read_transcript(claude.path)
    assert (damaged.messages, damaged.broken_lines) == (claude.messages, 2)


def test_codex_records_failures_without_flagging_them(tmp_path):
    codex = read_transcript(write_lines(tmp_path / "rollout.jsonl", CODEX))
    assert (codex.format, codex.model, codex.system) == ("codex", "gpt-5.5", "Be brief.")
    assert codex.messages[1] == assistant(
        use("a", "run", cmd="make"), use("b", "patch", input="*** Begin Patch")
    )
    assert "is_error" not in json.dumps(codex.messages)
    assert [failure.input for failure in codex.failures] == [{"cmd": "make"}]
    assert [typed.text for typed in codex.typed] == ["Make the parser accept tabs, please."]
    assert [item["type"] for item in codex.items[1]] == ["reasoning", "function_call", "custom_tool_call"]
    assert [(usage.input, usage.cache_read) for usage in read_usage(codex.path).usage] == [(300, 600)] * 2
    assert [(each.position, each.summary, each.tokens_before) for each in codex.compactions] == [
        (3, None, 900)
    ]


def test_codex_leaves_out_a_turn_that_was_rolled_back(tmp_path):
    undone = [codex_message("user", "Delete it."), codex_message("assistant", "Gone."), codex_tokens(2700)]
    lines = [*CODEX, *undone, codex_line("event_msg", type="thread_rolled_back", num_turns=1)]
    codex = read_transcript(write_lines(tmp_path / "rollout.jsonl", lines))
    assert codex.messages[-1] == assistant(text("Tabs work now."))
    assert [usage.rewound for usage in read_usage(codex.path).usage] == [False, False, True]


@pytest.mark.parametrize(
    ("output", "failed"),
    [
        ("Exit code: 1\nOutput:\nbad", True),
        ("Process exited with code 0\nOutput:\nProcess exited with code 1", False),
        ("Process running with session ID 4\nOutput:\nExit code: 1", False),
        ('{"output":"bad","metadata":{"exit_code":1,"duration_seconds":0.1}}', True),
        ("apply_patch verification failed: no such line", True),
        ("Plan updated", False),
    ],
)
def test_a_codex_failure_is_told_from_the_wrapper_only(output, failed):
    assert has_failed(output) is failed


def test_pi_follows_the_tree_and_drops_calls_that_never_ran(tmp_path):
    def entry(entry_id, parent, role, *content, **fields):
        message = {"role": role, "content": list(content), **fields}
        return {"type": "message", "id": entry_id, "parentId": parent, "message": message}

    def call(call_id):
        return {"type": "toolCall", "id": call_id, "name": "shell", "arguments": {"command": "ls"}}

    lines = [
        {"type": "session", "cwd": "/project"},
        entry("1", None, "user", text("Look around.")),
        entry("2", "1", "assistant", text("Abandoned."), usage={"input": 5}),
        entry("3", "1", "assistant", call("never"), usage={"input": 0}),
        entry("4", "3", "user", text("Go on.")),
        entry("5", "4", "assistant", call("t"), usage={"input": 6, "cacheRead": 9}),
        entry("6", "5", "toolResult", text("denied"), toolCallId="t", isError=True),
        {"type": "compaction", "id": "7", "parentId": "6", "summary": "So far.", "tokensBefore": 70},
        entry("8", "7", "assistant", call("last")),
    ]
    pi = read_transcript(write_lines(tmp_path / "pi.jsonl", lines))
    assert pi.messages == [
        user(text("Look around."), text("Go on.")),
        assistant(use("t", command="ls")),
        user(result("t", [text("denied")], is_error=True)),
        assistant(use("last", command="ls")),
    ]
    assert [(usage.input, usage.rewound) for usage in read_usage(pi.path).usage] == [(5, True), (6, False)]
    assert [(each.summary, each.tokens_before) for each in pi.compactions] == [("So far.", 70)]


def test_mini_swe_agent_outputs_are_not_the_users_words(tmp_path):
    messages = [
        {"role": "system", "content": "Act in fences."},
        {"role": "user", "content": "Fix the bug."},
        {"role": "assistant", "content": "Try it.\n```bash\npytest -x\n```"},
        {"role": "user", "content": "<returncode>1</returncode>\n<output>one test failed</output>"},
        {"role": "assistant", "content": "Hm."},
    ]
    mini = read_json(tmp_path / "run.json", {"trajectory_format": "mini-swe-agent-1", "messages": messages})
    assert [typed.text for typed in mini.typed] == ["Fix the bug."]
    assert [call.inputs for call in mini.calls] == [[{"command": "pytest -x"}], []]
    assert [(failure.position, failure.input) for failure in mini.failures] == [(2, {"command": "pytest -x"})]


def test_a_logged_chat_ends_with_its_response_and_reused_ids_are_told_apart(tmp_path):
    def step(path, output):
        function = {"name": "read", "arguments": json.dumps({"path": path})}
        return [
            {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "function": function}]},
            {"role": "tool", "tool_call_id": "c", "content": output},
        ]

    usage = {"prompt_tokens": 50, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": 20}}
    response = {
        "model": "m",
        "usage": usage,
        "choices": [{"message": {"role": "assistant", "content": "Ok."}}],
    }
    opening = [{"role": "system", "content": "Help."}, {"role": "user", "content": "Read."}]
    log = {"messages": [*opening, *step("a", "A"), *step("b", "B")], "response": response}
    chat = read_json(tmp_path / "log.json", log)
    assert chat.messages[2:] == [
        user(result("c", [text("A")])),
        assistant(use("c_2", "read", path="b")),
        user(result("c_2", [text("B")])),
        assistant(text("Ok.")),
    ]
    (billed,) = read_usage(chat.path).usage
    assert (chat.system, chat.model, billed.input, billed.cache_read) == ("Help.", "m", 30, 20)


def test_plain_messages_read_alike_as_an_array_an_object_or_lines(tmp_path):
    image = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    messages = [
        user(text("Go."), image),
        assistant(use("t")),
        user(result("t", "ok")),
        assistant(text("Done.")),
    ]
    path = tmp_path / "messages.json"
    array = read_json(path, messages)
    assert array.messages == messages
    assert read_json(path, {"messages": messages}) == array
    assert read_transcript(write_lines(path, messages)) == array


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b" \n", "empty"),
        (b"\x89PNG\xff\x00", "not valid UTF-8 JSON"),
        (b'[\n{"role": "user", "content": "Hi"},\n{"role": "assistant", "content": "Hi"}\n', "not valid"),
        (b'{"name": "a package"}', "neither a known transcript"),
        (b"[1, 2]", "not a list of messages"),
        (b'[{"role": "user", "content": "Hi"}]', "no reply"),
        (b'[{"role": "narrator", "content": "Hi"}]', "unknown role 'narrator'"),
        (b"[" * 100_000, "recursion"),
    ],
    ids=range(9),
)
def test_an_unreadable_file_gets_one_line_with_its_name_and_the_cause(tmp_path, content, cause):
    path = tmp_path / "odd.json"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InvalidInput, match=cause) as raised:
        read_transcript(path)
    assert str(raised.value).startswith(f"{path}: ")
    assert "\n" not in str(raised.value)


def test_folders_are_searched_and_no_file_is_listed_twice(tmp_path):
    (tmp_path / "deep").mkdir()
    for name in ("a.json", "deep/b.jsonl", "notes.md"):
        (tmp_path / name).touch()
    assert find_transcripts([tmp_path, tmp_path / "a.json"]) == [
        tmp_path / "a.json",
        tmp_path / "deep/b.jsonl",
    ]


def test_real_transcripts_agree_with_their_manifest(shared_data):
    with (shared_data / "manifest.tsv").open() as manifest:
        rows = [row for row in csv.DictReader(manifest, delimiter="\t") if row["model_calls"]]
    assert rows
    for row in rows:
        read = read_transcript(shared_data / row["file"])
        found = [len(read.calls), len(read.typed), len(read.compactions), read.model]
        expected = [int(row["model_calls"]), int(row["user_turns"]), int(row["compactions"]), row["model"]]
        assert found == expected, row["file"]
        # Whether a command that the user aborted has failed is a matter of opinion.
        assert abs(len(read.failures) - int(row["tool_errors"])) <= 1, row["file"]


def test_joined_lines_and_half_a_surrogate_pair_lose_nothing(tmp_path, claude):
    data = claude.path.read_bytes()
    claude.path.write_bytes(data.replace(b"\n", b"", 3).replace(b"one.txt", rb"\\ud83d \ud83d\ude00 \ud83d"))
    read = read_transcript(claude.path)
    assert read.messages[2]["content"][0] == result("t1", "\\ud83d \U0001f600 \ufffd")
    assert (read.calls, read.broken_lines) == (claude.calls, 0)


@pytest.mark.parametrize("lines", [CLAUDE, CODEX], ids=["claude-code", "codex"])
def test_lines_that_were_indented_or_put_in_an_array_read_alike(tmp_path, lines):
    path = write_lines(tmp_path / "session.json", lines)
    plain = (read_transcript(path), read_usage(path))
    for content in (json.dumps(lines), "\n".join(json.dumps(line, indent=2) for line in lines)):
        path.write_text(content)
        assert (read_transcript(path), read_usage(path)) == plain


def test_roles_and_counts_are_read_as_other_loggers_spell_them(tmp_path):
    billed = {"prompt_tokens": "50", "prompt_tokens_details": {"cached_tokens": "20"}}
    messages = [{"role": "Human", "content": "Hi"}, {"role": "AI", "content": "Yes?", "usage": billed}]
    chat = read_json(tmp_path / "chat.json", messages)
    assert chat.messages == [user(text("Hi")), assistant(text("Yes?"))]
    assert [(usage.input, usage.cache_read) for usage in read_usage(chat.path).usage] == [(30, 20)]
