"""Folded requests, checked by Mistral's own validator."""

import pytest
from mistral_common.exceptions import MistralCommonException
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.protocol.instruct.validator import ValidationMode, get_validator
from mistral_common.tokens.tokenizers.base import TokenizerVersion

from tests.exchange.support import recall
from tests.servers.support import Loop, has_own_tools, is_folded, refusal


@pytest.mark.parametrize("version", [TokenizerVersion.v3, TokenizerVersion.v7, TokenizerVersion.v13])
@pytest.mark.parametrize(("model", "most_refused"), [("mistral-large-latest", 0), ("house-model", 1)])
def test_folded_requests_pass(store, model, most_refused, version):
    def validate(body):
        try:
            request = ChatCompletionRequest.from_openai(body["messages"], tools=body["tools"], model=model)
            get_validator(version, ValidationMode.serving).validate_request(request)
        except (MistralCommonException, ValueError) as error:
            return refusal(str(error))

    loop = Loop(store, validate, model=model, like="mistral", pinned=True)
    loop.work(3)
    loop.refold.remember("Sizes are in metres.", pin=True)
    loop.answers = [[recall(query="plain line")]]
    loop.work(25)
    assert len(loop.gate.refused) <= most_refused
    assert loop.folds >= 2
    assert is_folded(loop.gate.sent[-1])
    assert has_own_tools(loop.gate.sent[-1])

    orphan = [*loop.history[:2], loop.history[3]]
    assert validate({"messages": orphan, "tools": None}), "the validator is at work"
