import json

import pytest

from refold.wire.dialect import MALFORMED, Piece, Window
from refold.wire.dialects import dialect_of, route
from tests.openai.support import CHAT, RECALL, RESPONSES, chat_call, function_call, parse, render, user

SYSTEM = {"role": "system", "content": "Be brief."}
LS = {"type": "function", "name": "ls", "parameters": {}}
CHAT_LS = {"type": "function", "function": {"name": "ls"}}
TOOLS_ITEM = {
    "type": "additional_tools",
    "role": "developer",
    "tools": [{"type": "namespace", "name": "functions", "tools": [{"type": "custom", "name": "exec"}]}],
}
BOTH = pytest.mark.parametrize(("dialect", "history"), [(CHAT, "messages"), (RESPONSES, "input")])


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/v1/chat/completions", (CHAT, "generate")),
        ("/openai/deployments/mine/chat/completions", (CHAT, "generate")),
        ("/backend-api/codex/responses", (RESPONSES, "generate")),
        ("/v1/responses/input_tokens", (RESPONSES, "count")),
        ("/v1/responses/compact", None),
        ("/v1/responses/resp_1", None),
        ("/v1/completions", None),
    ],
)
def test_routes(path, expected):
    assert route(path) == expected


@pytest.mark.parametrize(
    ("message", "name"),
    [
        (user("hi"), "anthropic"),
        ({"type": "message", "role": "assistant", "content": [{"type": "tool_use"}]}, "anthropic"),
        ({"role": "assistant", "content": None, "tool_calls": [chat_call("a", "ls")]}, "chat"),
        ({"role": "tool", "tool_call_id": "a", "content": "x"}, "chat"),
        ({"role": "developer", "content": "x"}, "chat"),
        (user([{"type": "image_url", "image_url": {"url": "x"}}]), "chat"),
        (function_call("a", "ls"), "responses"),
        ({"role": "developer", "content": [{"type": "input_text", "text": "x"}]}, "responses"),
    ],
)
def test_loose_messages_are_known_by_their_shape(message, name):
    assert dialect_of([user("first"), message]).name == name


@BOTH
def test_leading_instructions_are_preamble_and_come_back_in_front(dialect, history):
    later = {"role": "developer", "content": "Now in French."}
    body = {history: [SYSTEM, user("hi"), later], "novel": {"a": None}}
    request = parse(dialect, **body)

    assert [json.loads(bytes(raw)) for raw in request.history] == [user("hi"), later]
    assert dialect.read(later).role == "system"
    assert request.preamble.tokens > 0
    assert request.preamble.digest != parse(dialect, **{history: [user("hi")]}).preamble.digest
    assert render(dialect, request) == {"model": "gpt-5", **body}
    assert render(dialect, request, [user("folded")], altered=True)[history] == [SYSTEM, user("folded")]


@BOTH
def test_the_history_is_passed_on_undecoded(dialect, history):
    unreadable = b'{"role" : "user", "content": 1e999, "padding": "' + b"x" * 300 + b'"}'
    request = dialect.parse(b'{"%s": [%s, %s]}' % (history.encode(), unreadable, unreadable), "")
    known = dialect.piece(user("x")).shape
    window = Window([Piece(raw, known) for raw in request.history], [RECALL], altered=True)
    assert dialect.render(request, window, {})[0].count(unreadable) == 2


@BOTH
@pytest.mark.parametrize("bad", [b"[]", b"{", b'{"%s": 3}', b'{"%s": [3]}', b'{"%s": [], "model": 3}'])
def test_a_malformed_body_is_refused(dialect, history, bad):
    with pytest.raises(MALFORMED):
        dialect.parse(bad.replace(b"%s", history.encode()), "")


def test_azure_names_the_model_in_the_path():
    assert CHAT.parse(b'{"messages": []}', "/openai/deployments/gpt-5/chat/completions").model == "gpt-5"


def test_a_string_input_is_one_user_message():
    assert render(RESPONSES, parse(RESPONSES, input='say "é"'))["input"] == [user('say "é"')]


def test_a_full_list_of_tools_gets_no_more():
    def takes_more(count):
        tools = [{"type": "function", "function": {"name": f"tool{number}"}} for number in range(count)]
        return parse(CHAT, messages=[], tools=tools).takes_hidden_turns

    assert (takes_more(125), takes_more(128)) == (True, False)


def test_schemas():
    assert parse(CHAT, messages=[], response_format={"type": "json_object"}).structured
    assert parse(RESPONSES, text={"format": {"type": "json_schema"}}).structured
    assert not parse(RESPONSES, text={"format": {"type": "text"}}).structured


@pytest.mark.parametrize(
    ("dialect", "body", "expected"),
    [
        (CHAT, {"messages": [], "n": 1, "store": True}, True),
        (CHAT, {"messages": [], "n": 2}, False),
        (CHAT, {"messages": [], "functions": [{"name": "ls"}]}, False),
        (RESPONSES, {"input": "hi"}, True),
        (RESPONSES, {"input": "hi", "background": True}, False),
        (RESPONSES, {"input": "hi", "previous_response_id": "resp_1"}, False),
        (RESPONSES, {"input": "hi", "store": True}, True),
    ],
)
def test_which_requests_take_hidden_turns(dialect, body, expected):
    assert parse(dialect, **body).takes_hidden_turns is expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"previous_response_id": "resp_1"}, True),
        ({"conversation": {"id": "conv_1"}}, True),
        ({"input": [user("hi"), {"type": "item_reference", "id": "msg_" + "0" * 60}, user("on")]}, True),
        ({"input": [{"id": "msg_1"}]}, True),
        ({"input": [user('{"type": "item_reference"}')], "previous_response_id": None}, False),
    ],
)
def test_history_held_by_the_provider(body, expected):
    assert parse(RESPONSES, **body).remote_history is expected


def test_a_client_that_asks_for_compaction():
    assert parse(RESPONSES, input=[user("hi"), {"type": "compaction_trigger"}]).compacts_itself
    assert parse(RESPONSES, input="hi", context_management=[{"type": "compaction"}]).compacts_itself
    assert not parse(RESPONSES, input="hi", context_management=None).compacts_itself


def test_own_tools_follow_the_clients():
    definition = {"name": RECALL.name, "description": RECALL.description, "parameters": RECALL.schema}
    chat = render(CHAT, parse(CHAT, messages=[], tools=[CHAT_LS]), tools=[RECALL])
    responses = render(RESPONSES, parse(RESPONSES, input=[TOOLS_ITEM], tools=[LS]), tools=[RECALL])

    assert chat["tools"] == [CHAT_LS, {"type": "function", "function": {**definition, "strict": False}}]
    assert responses["tools"] == [LS, {"type": "function", **definition, "strict": False}]
    assert responses["input"] == [TOOLS_ITEM]


def test_own_tools_join_the_leading_item_when_that_is_the_only_place():
    request = parse(RESPONSES, input=[TOOLS_ITEM, SYSTEM, user("hi")])
    body = render(RESPONSES, request, tools=[RECALL])

    assert request.preamble.tool_names == {"functions", "exec"}
    assert "tools" not in body
    assert [tool["name"] for tool in body["input"][0]["tools"]] == ["functions", "refold_recall"]
    assert body["input"][1:] == [SYSTEM, user("hi")]


@pytest.mark.parametrize(("mode", "names"), [("auto", ["ls", "refold_recall"]), ("required", ["ls"])])
def test_allowed_tools_keep_their_meaning(mode, names):
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": [CHAT_LS]}}
    body = render(CHAT, parse(CHAT, messages=[], tools=[CHAT_LS], tool_choice=choice), tools=[RECALL])
    assert [tool["function"]["name"] for tool in body["tool_choice"]["allowed_tools"]["tools"]] == names

    choice = {"type": "allowed_tools", "mode": mode, "tools": [{"type": "function", "name": "ls"}]}
    body = render(RESPONSES, parse(RESPONSES, tools=[LS], tool_choice=choice), tools=[RECALL])
    assert [tool["name"] for tool in body["tool_choice"]["tools"]] == names


def test_a_streamed_chat_request_asks_for_usage():
    request = parse(CHAT, messages=[], stream=True, stream_options={"include_obfuscation": False})
    assert render(CHAT, request)["stream_options"] == {"include_obfuscation": False, "include_usage": True}
    assert "stream_options" not in render(CHAT, parse(CHAT, messages=[]))


def test_the_keys_to_an_mcp_server_are_forwarded_but_not_kept():
    server = {"type": "mcp", "server_label": "wiki", "authorization": "s3cret", "headers": {"key": "s3cret"}}
    request = parse(RESPONSES, input=[{**TOOLS_ITEM, "tools": [server]}], tools=[server])

    assert b"s3cret" not in request.preamble.body
    assert b"wiki" in request.preamble.body
    assert render(RESPONSES, request, tools=[RECALL])["tools"][0] == server


def test_a_deferred_tool_is_no_part_of_the_prompt():
    bare = parse(RESPONSES, tools=[LS]).preamble
    more = parse(RESPONSES, tools=[LS, {**LS, "name": "rare", "defer_loading": True}]).preamble
    assert (more.digest, more.tokens, more.tool_names) == (bare.digest, bare.tokens, {"ls", "rare"})


@pytest.mark.parametrize(
    ("choice", "forced"),
    [
        (None, False),
        ("none", False),
        ("required", True),
        ({"type": "function", "name": "ls"}, True),
        ({"type": "allowed_tools", "mode": "auto"}, False),
        ({"type": "allowed_tools", "allowed_tools": {"mode": "required"}}, True),
    ],
)
@BOTH
def test_which_choices_force_a_call(dialect, history, choice, forced):
    assert parse(dialect, **{history: []}, tool_choice=choice).forces_call is forced


@BOTH
@pytest.mark.parametrize(("ttl", "long"), [("30m", False), ("12h", True)])
def test_the_longer_cache_lifetime(dialect, history, ttl, long):
    assert parse(dialect, **{history: []}, prompt_cache_options={"ttl": ttl}).long_cache is long
