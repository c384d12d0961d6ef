"""Small transcripts in each format, written for these tests."""

import json

from refold.replay.transcripts import read_transcript


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines), encoding="utf-8")
    return path


def read_json(path, document):
    path.write_text(json.dumps(document), encoding="utf-8")
    return read_transcript(path)


def text(words):
    return {"type": "text", "text": words}


def use(call_id, name="shell", **tool_input):
    return {"type": "tool_use", "id": call_id, "name": name, "input": tool_input}


def result(call_id, content, **flags):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **flags}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def stamp(second):
    return f"2026-03-01T09:{second // 60:02}:{second % 60:02}Z"


def claude_user(uuid, parent, content, **fields):
    message = {"role": "user", "content": content}
    return {"type": "user", "uuid": uuid, "parentUuid": parent, "message": message, **fields}


def claude_reply(uuid, parent, response, block, *, second=0, output=1, model="claude-sonnet-5", **fields):
    usage = {"input_tokens": 2, "cache_read_input_tokens": 30, "output_tokens": output}
    message = {"id": response, "role": "assistant", "model": model, "content": [block], "usage": usage}
    line = {"type": "assistant", "uuid": uuid, "parentUuid": parent, "timestamp": stamp(second)}
    return {**line, "message": message, **fields}


def codex_line(kind, second=0, **payload):
    return {"timestamp": stamp(second), "type": kind, "payload": payload}


def codex_message(role, words, second=0):
    part = {"type": "output_text" if role == "assistant" else "input_text", "text": words}
    return codex_line("response_item", second, type="message", role=role, content=[part])


def codex_tokens(total):
    last = {"input_tokens": 900, "cached_input_tokens": 600, "output_tokens": 7}
    info = {"total_token_usage": {"input_tokens": total}, "last_token_usage": last}
    return codex_line("event_msg", type="token_count", info=info)


CODEX = [
    codex_line("session_meta", base_instructions={"text": "Be brief."}),
    codex_line("turn_context", model="gpt-5.5"),
    codex_message("developer", "The sandbox is read-only."),
    codex_message("user", "<environment_context>zsh</environment_context>"),
    codex_message("user", "Make the parser accept tabs, please."),
    codex_line("event_msg", type="token_count", info=None),
    codex_line("response_item", 3, type="reasoning", summary=[]),
    codex_line(
        "response_item", 4, type="function_call", name="run", call_id="a", arguments='{"cmd": "make"}'
    ),
    codex_line(
        "response_item", 4, type="custom_tool_call", name="patch", call_id="b", input="*** Begin Patch"
    ),
    codex_tokens(900),
    codex_tokens(900),
    codex_line(
        "response_item",
        type="function_call_output",
        call_id="a",
        output="Process exited with code 2\nOutput:\nno rule to make the target",
    ),
    codex_line("response_item", type="custom_tool_call_output", call_id="b", output="Done"),
    codex_line("compacted", 8, message="", replacement_history=[{"role": "user", "content": "again"}]),
    codex_message("assistant", "Tabs work now.", 9),
    codex_tokens(1800),
]

RULE = "Never touch the billing tables without asking."
OLD_LINE = "return compute_total(order, include_tax=False)  # rounding happens later"


def long_session(steps=12, result_tokens=6_000):
    """A rule, a failure and a file at the start, then bulk, then calls that need the start."""
    messages = [
        user(text(RULE)),
        assistant(use("t0", command="make migrate")),
        user(result("t0", "Exit code 2\nrelation is locked by another process", is_error=True)),
        assistant(use("t1", command="cat the source")),
        user(result("t1", f"see settings_v2.toml\n    {OLD_LINE}")),
    ]
    for step in range(steps):
        messages += [
            assistant(use(f"bulk{step}", command=f"show part {step}")),
            user(result(f"bulk{step}", f"part {step} " + "la " * result_tokens)),
        ]
    return [
        *messages,
        assistant(use("t2", command="open settings_v2.toml and brand_new.txt")),
        user(result("t2", "opened")),
        assistant(use("t3", "edit", old_string=OLD_LINE, new_string="pass")),
        user(result("t3", "edited")),
        assistant(text("Finished.")),
    ]
