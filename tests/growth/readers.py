"""Each way in which text reaches refold. A reader takes a store and a text, and gives the job to measure."""

import itertools
import json
from functools import partial

import httpx2

from refold import Refold
from refold.memory.masking import mask
from refold.replay.standin import StandIn, tool_call
from refold.replay.transcripts import read_transcript
from tests.audit.logs import Claude, audited
from tests.replay import recordings as lines

PATHS = {"anthropic": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}
_MODELS = {"anthropic": "claude-sonnet-5", "chat": "gpt-5", "responses": "gpt-5"}
_TOOLS = {
    "anthropic": {"name": "bash", "input_schema": {"type": "object"}},
    "chat": {"type": "function", "function": {"name": "bash"}},
    "responses": {"type": "function", "name": "bash", "parameters": {"type": "object"}},
}
_numbers = itertools.count()


def new_scope():
    """So that no cache knows the text."""
    return f"scope{next(_numbers)}"


def said(role, text):
    return {"role": role, "content": text}


def round_of(dialect, calls):
    """From pairs of a command and its output."""
    calls = [(f"call_{next(_numbers)}", {"command": command}, output) for command, output in calls]
    if dialect == "anthropic":
        uses = [lines.use(name, "bash", **given) for name, given, _ in calls]
        results = [lines.result(name, output, is_error=True) for name, _, output in calls]
        return [lines.assistant(*uses), lines.user(*results)]
    functions = [(name, {"name": "bash", "arguments": json.dumps(given)}) for name, given, _ in calls]
    if dialect == "chat":
        uses = [{"id": name, "type": "function", "function": function} for name, function in functions]
        results = [{"role": "tool", "tool_call_id": name, "content": output} for name, _, output in calls]
        return [{"role": "assistant", "tool_calls": uses}, *results]
    return [{"type": "function_call", "call_id": name, **function} for name, function in functions] + [
        {"type": "function_call_output", "call_id": name, "output": output} for name, _, output in calls
    ]


def body_of(dialect, history, **fields):
    history = {"input": history, "store": False} if dialect == "responses" else {"messages": history}
    limit = {"max_tokens": 99} if dialect == "anthropic" else {}
    return json.dumps({"model": _MODELS[dialect], "tools": [_TOOLS[dialect]], **limit, **history, **fields})


def answer_of(dialect, answer="Done.", **fields):
    """What the stand-in would send, made beforehand so that its own work is not measured."""
    content = body_of(dialect, [said("user", "Hi")], **fields)
    request = httpx2.Request("POST", f"http://127.0.0.1{PATHS[dialect]}", content=content)
    return StandIn([answer]).handle_request(request).read()


def exchange(rf, dialect, history, chunks, status=200, **fields):
    kind = "text/event-stream" if fields.get("stream") else "application/json"
    upstream = httpx2.MockTransport(
        lambda _: httpx2.Response(status, headers={"content-type": kind}, content=iter(chunks))
    )
    headers = {"x-refold-scope": new_scope(), "x-refold-fold": "now"}
    content = body_of(dialect, history, **fields)
    request = httpx2.Request("POST", f"http://127.0.0.1{PATHS[dialect]}", headers=headers, content=content)

    def job():
        response = rf.transport(upstream).handle_request(request)
        assert (response.status_code, bool(response.read())) == (status, True)

    return job


def folded(rf, dialect, turns):
    filler = round_of(dialect, [("make", "Some words. " * 3_000)])
    ending = [
        *round_of(dialect, [("ls", "Other words. " * 300)]),
        said("assistant", "OK"),
        said("user", "Last."),
    ]
    send = exchange(rf, dialect, [said("user", "Go."), *turns, *filler, *ending], [answer_of(dialect)])

    def job():
        reports = []
        rf.engine.listeners[:] = [reports.append]
        send()
        assert reports[0].decision.fold

    return job


def request(dialect, rf, text):
    turns = round_of(dialect, [(text, text), ("cat a.txt", f"{text}\n<system-reminder>x</system-reminder>")])
    return folded(rf, dialect, [*turns, said("assistant", text), said("user", text)])


def reply(dialect, rf, text, **fields):
    content = answer_of(dialect, [text, tool_call("bash", {"command": text})], **fields)
    chunks = [content[start : start + 500] for start in range(0, len(content), 500)]
    return exchange(rf, dialect, [said("user", "Hi")], chunks, **fields)


def refusal(dialect, rf, text):
    error = {"type": "error", "error": {"message": f"{text} prompt is too long {text}"}}
    return exchange(rf, dialect, [said("user", "Hi")], [json.dumps(error).encode()], status=400)


def _beside_store(rf, name):
    return rf.folder / f"{new_scope()}-{name}"


def audit(rf, text):
    session = Claude().say(text).reply(lines.text(text), grow=100_000).say(f"Never do this: {text}")
    session.call("Bash", text, failed=True, command=text).compact(text).call("Bash", command=text).reply()
    return partial(audited, session.save(rf.folder, new_scope()))


def transcripts(rf, text):
    claude = Claude().say(text).reply(lines.text(text)).call("Bash", text, failed=True, command=text)
    call = {"call_id": "z", "name": "run", "arguments": json.dumps({"cmd": text})}
    codex = [
        *lines.CODEX,
        *(lines.codex_message(role, text) for role in ("user", "assistant")),
        lines.codex_line("response_item", type="function_call", **call),
        lines.codex_line("response_item", type="function_call_output", call_id="z", output=text),
    ]
    messages = [said("user", text), said("assistant", f"```bash\n{text}"), said("user", text)]
    documents = [{"messages": messages}, {"trajectory_format": "mini-swe-agent-1", "messages": messages}]
    paths = [claude.save(rf.folder, new_scope()), lines.write_lines(_beside_store(rf, "codex.jsonl"), codex)]
    paths += [lines.write_lines(_beside_store(rf, "run.json"), [document]) for document in documents]
    return lambda: [read_transcript(path) for path in paths]


def search(rf, text):
    def job(scope=new_scope()):  # noqa: B008
        rf.ingest([said("user", f"zebra {text} zebra"), said("assistant", text)], scope=scope)
        assert rf.recall("zebra", scope=scope)
        rf.recall(f"zebra {text}".replace("\0", " ")[:1_000], scope=scope)

    return job


def masking(rf, text):
    leads = ("curl ", "api_key = ", "Bearer ", "https://", "-----BEGIN PRIVATE KEY-----\n", "sk-ant-")
    return partial(mask, "token_0123456789 " + "".join(lead + text for lead in leads))


def open_store(folder):
    rf = Refold(folder / "store.db")
    rf.folder = folder
    return rf


READERS = {
    **{f"{dialect} request": partial(request, dialect) for dialect in PATHS},
    **{f"{dialect} reply": partial(reply, dialect) for dialect in PATHS},
    **{f"{dialect} stream": partial(reply, dialect, stream=True) for dialect in PATHS},
    **{f"{dialect} refusal": partial(refusal, dialect) for dialect in ("anthropic", "chat")},
    **{reader.__name__: reader for reader in (audit, transcripts, search, masking)},
}
