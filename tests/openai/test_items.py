import json

import pytest
from openai.types.responses import ResponseInputItem, ResponseOutputItem
from pydantic import TypeAdapter

from refold.wire.dialects import DIALECTS
from refold.wire.message import Attachment, Other, Result, Summary, Text, Thinking, ToolCall
from refold.wire.shape import Cut, legal_cuts
from tests.openai.support import (
    PICTURE,
    RESPONSES,
    function_call,
    output_message,
    reasoning,
    shape,
    user,
)

INPUT_ITEM, OUTPUT_ITEM = TypeAdapter(ResponseInputItem), TypeAdapter(ResponseOutputItem)
IMAGE = {"type": "input_image", "detail": "auto", "image_url": PICTURE}
TOOL = {"type": "function", "name": "rare", "parameters": {}, "strict": False}


def item(kind, **fields):
    return {"type": kind, "id": "item_1", "call_id": "a", "status": "completed", **fields}


def output(call_id, text="done"):
    return {"type": "function_call_output", "call_id": call_id, "output": text}


def cuts(history):
    return list(legal_cuts([shape(RESPONSES, entry) for entry in history], 0))


PAIRS = [
    (
        function_call("a", "ls", '{"path": "secret"}'),
        output("a", [{"type": "input_text", "text": "secret"}, IMAGE]),
    ),
    (
        item("custom_tool_call", name="patch", input="secret"),
        item("custom_tool_call_output", output="secret"),
    ),
    (
        item("computer_call", action={"type": "type", "text": "secret"}, pending_safety_checks=[]),
        item("computer_call_output", output={"type": "computer_screenshot", "image_url": PICTURE}),
    ),
    (
        item("shell_call", action={"commands": ["echo secret"]}),
        item(
            "shell_call_output", output=[{"stdout": "secret", "stderr": "", "outcome": {"type": "timeout"}}]
        ),
    ),
    (
        item("local_shell_call", action={"type": "exec", "command": ["secret"], "env": {}}),
        {"type": "local_shell_call_output", "id": "a", "output": "secret"},
    ),
    (
        item("apply_patch_call", operation={"type": "update_file", "path": "x", "diff": "secret"}),
        item("apply_patch_call_output", status="failed", output="secret"),
    ),
    (
        item("tool_search_call", execution="client", arguments={"query": "secret"}),
        item("tool_search_output", execution="client", tools=[TOOL]),
    ),
    (
        {
            "type": "mcp_approval_request",
            "id": "a",
            "name": "rm",
            "server_label": "s",
            "arguments": '{"p":"secret"}',
        },
        {"type": "mcp_approval_response", "approval_request_id": "a", "approve": False, "reason": "secret"},
    ),
]
HOSTED = [
    item("web_search_call", call_id=None, action={"type": "search", "query": "secret"}),
    item("file_search_call", call_id=None, queries=["secret"], results=[{"text": "secret"}]),
    item("code_interpreter_call", call_id=None, container_id="c", code="secret", outputs=[]),
    item("image_generation_call", call_id=None, result="AAAA", revised_prompt="secret"),
    item("mcp_call", call_id=None, name="get", server_label="s", arguments="{}", output="secret"),
]
EACH_PAIR = pytest.mark.parametrize(("call", "answer"), PAIRS, ids=[call["type"] for call, _ in PAIRS])


@EACH_PAIR
def test_no_cut_parts_reasoning_a_call_and_its_output(call, answer):
    assert (shape(RESPONSES, call).role, shape(RESPONSES, call).opens) == ("assistant", ("a",))
    assert (shape(RESPONSES, answer).role, shape(RESPONSES, answer).closes) == ("user", ("a",))
    assert cuts([user("go"), reasoning("rs"), call, answer, user("more")]) == [Cut(1), Cut(4)]


@pytest.mark.parametrize("hosted", HOSTED, ids=lambda hosted: hosted["type"])
def test_a_hosted_tool_leaves_nothing_open(hosted):
    call, result = RESPONSES.read(hosted).parts
    assert call.by_server and result.by_server
    assert cuts([user("go"), hosted, output_message("m", "Done."), user("more")]) == [Cut(1), Cut(3)]


def test_a_search_that_the_server_ran_is_part_of_the_reply():
    call = item("tool_search_call", call_id=None, execution="server", arguments={})
    found = item("tool_search_output", call_id=None, execution="server", tools=[TOOL])
    assert cuts([user("go"), call, found, output_message("m", "Done."), user("more")]) == [Cut(1), Cut(4)]


@pytest.mark.parametrize(
    "original", [*(entry for pair in PAIRS for entry in pair), *HOSTED], ids=lambda i: i["type"]
)
def test_a_forgotten_item_is_still_valid_and_still_pairs(original):
    forgotten = RESPONSES.rewrite(original, lambda _: "gone", attachments=False)

    INPUT_ITEM.validate_python(forgotten)
    assert "secret" not in json.dumps(forgotten)
    assert PICTURE not in json.dumps(forgotten)
    before, after = shape(RESPONSES, original), shape(RESPONSES, forgotten)
    assert (after.opens, after.closes) == (before.opens, before.closes)
    assert RESPONSES.rewrite(original, str) == original


def test_failures_are_read_from_the_outputs_that_state_them():
    failed = [call["type"] for call, answer in PAIRS if RESPONSES.read(answer).of(Result)[0].failed]
    assert failed == ["shell_call", "apply_patch_call", "mcp_approval_request"]


def test_reading_the_items_that_are_not_tools():
    compaction = {"type": "compaction", "id": "cmp_1", "encrypted_content": "opaque"}
    assert RESPONSES.read(reasoning("rs", "Hm.")).parts == (Thinking("Hm.", "sealed rs"),)
    assert RESPONSES.read(compaction).parts == (Summary("", compaction),)
    assert RESPONSES.summary_turn(Summary("", {**compaction, "created_by": "x"})) == compaction
    roles = {"configuration_update": "system", "agent_message": "user", "novelty": "assistant"}
    for kind, role in roles.items():
        message = RESPONSES.read({"type": kind})
        assert (message.role, message.parts) == (role, (Other({"type": kind}),))


@pytest.mark.parametrize(
    "sent", [output_message("m", "Done."), *(call for call, _ in PAIRS), *HOSTED], ids=lambda i: i["type"]
)
def test_the_sdks_dump_of_an_item_is_the_same_item(sent):
    echo = OUTPUT_ITEM.validate_python(sent).model_dump()
    assert shape(RESPONSES, echo).digest == shape(RESPONSES, sent).digest


@pytest.mark.parametrize(
    ("sent", "echo"),
    [
        (
            {**output_message("m", "Done. "), "phase": "final_answer"},
            {"role": "assistant", "content": "Done."},
        ),
        (
            function_call("a", "ls", '{"b":1,"a":2}'),
            {
                "type": "function_call",
                "call_id": "a",
                "name": "ls",
                "arguments": '{"a": 2, "b": 1}',
                "parsed_arguments": {},
            },
        ),
        (HOSTED[0], {"type": "web_search_call", "action": HOSTED[0]["action"]}),
        (user("hi"), {"type": "message", **user([{"type": "input_text", "text": "hi"}])}),
        (output("a"), output("a", [{"type": "input_text", "text": "done"}])),
    ],
)
def test_a_loose_echo_is_the_same_item(sent, echo):
    assert shape(RESPONSES, echo).digest == shape(RESPONSES, sent).digest


def test_different_items_stay_different():
    entries = [
        *(entry for pair in PAIRS for entry in pair),
        *HOSTED,
        {**HOSTED[1], "results": [{"text": "another tenant's"}]},
        *(function_call("a", "ls"), function_call("b", "ls"), output("a"), output("b"), output("a", "Done")),
        *(user("done"), output_message("m", "done"), output_message("m", "Done")),
        *({"type": "compaction", "encrypted_content": text} for text in "ab"),
        *({"id": item_id} for item_id in "ab"),
    ]
    assert len({shape(RESPONSES, entry).digest for entry in entries}) == len(entries)


def test_only_reasoning_may_be_left_out():
    assert shape(RESPONSES, reasoning("rs")).incidental
    assert not shape(RESPONSES, output_message("m", "")).incidental


def test_an_item_that_loses_its_reasoning_loses_the_id_that_demands_it():
    assert RESPONSES.without_thinking(reasoning("rs")) is None
    for tied in (function_call("a", "ls"), output_message("m", "Done.")):
        untied = RESPONSES.without_thinking(tied)
        assert shape(RESPONSES, tied).seal
        assert {**untied, "id": tied["id"]} == tied
        assert not shape(RESPONSES, untied).seal


def test_own_turns_are_valid_and_read_back_as_written():
    picture = Attachment("image", IMAGE)
    call = ToolCall("refold_1", "refold_recall", {"ref": "x"})
    result = Result("refold_1", "found", attachments=(picture,))
    written = [
        RESPONSES.user_turn([Text("go"), picture]),
        *RESPONSES.calls([call]),
        *RESPONSES.results([result]),
    ]

    for entry in written:
        INPUT_ITEM.validate_python(entry)
    assert [RESPONSES.read(entry).parts for entry in written] == [(Text("go"), picture), (call,), (result,)]


def test_tools_that_a_search_loaded_stay_in_effect():
    (found,) = RESPONSES.read(item("tool_search_output", tools=[{**TOOL, "defer_loading": True}])).parts
    _, declared = RESPONSES.results([Result("refold_1", "checkpoint", loaded_tools=found.loaded_tools * 2)])

    INPUT_ITEM.validate_python(declared)
    assert declared == {"type": "additional_tools", "role": "developer", "tools": [TOOL]}


@pytest.mark.parametrize("started", [function_call("a", "build"), PAIRS[1][0]], ids=["function", "custom"])
def test_an_async_call_is_carried_over_a_fold(started):
    started = {**started, "async": True, "namespace": "ci"}
    assert cuts([user("go"), started, user("meanwhile"), output("a"), user("more")])[1:] == [
        Cut(2, ("a",)),
        Cut(3, ("a",)),
        Cut(4),
    ]

    call, running = RESPONSES.read(started).parts
    assert RESPONSES.calls([call]) == [{key: value for key, value in started.items() if key != "id"}]
    assert RESPONSES.results([running]) == []


def test_a_shell_in_the_providers_container_is_not_the_clients_to_run():
    hosted = {**PAIRS[3][0], "environment": {"type": "container_reference", "container_id": "c"}}
    assert RESPONSES.read(hosted).of(ToolCall)[0].by_server


def test_reasoning_that_a_gateway_gave_a_role_is_left_out_too():
    item = {"type": "reasoning", "id": "rs_1", "role": "assistant", "encrypted_content": "sealed"}
    assert DIALECTS["responses"].without_thinking(item) is None
