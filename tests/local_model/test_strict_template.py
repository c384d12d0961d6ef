"""llama.cpp with a chat template that demands alternating roles, as those of Gemma and Mistral do."""

import openai
import pytest

from refold import Refold
from tests.exchange.support import file_text
from tests.local_model.llama import llama_server
from tests.servers.support import PINNED, READ

LLAMA = "http://127.0.0.1:8081"  # the network namespace is this test's own
TEMPLATE = """
{%- for message in messages if message.role != 'system' %}
  {%- if message.role != ['user', 'assistant'][loop.index0 % 2] %}{{ raise_exception('Take turns.') }}
  {%- endif %}
  {{- '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}
  {%- endif %}
"""


@pytest.mark.parametrize("tools", [openai.omit, [READ]], ids=["no tools", "tools"])
def test_records_and_checkpoints_pass(tmp_path, tools):
    template, messages = tmp_path / "template.jinja", []
    template.write_text(TEMPLATE)
    with (
        llama_server(tmp_path, LLAMA, "--chat-template-file", template),
        Refold(tmp_path / "s.db", scope="a") as refold,
    ):
        refold.remember(PINNED, pin=True)
        client = refold.wrap(openai.OpenAI(base_url=f"{LLAMA}/v1", api_key="dummy", max_retries=0))
        for number in range(14):
            messages.append({"role": "user", "content": file_text(number, 25)})
            reply = client.chat.completions.create(model="smol", max_tokens=4, messages=messages, tools=tools)
            messages.append({"role": "assistant", "content": reply.choices[0].message.content})
        calls = refold.calls(refold.sessions()[0].id)

    refused = [call.number for call in calls for row in call.passes if row.kind == "refused"]
    print(f"\nrefused at calls {refused}; folded at {[call.number for call in calls if call.decision.fold]}")
    assert len(calls) == 14
    assert any(call.decision.fold for call in calls)
    assert refused[0] == 1, "the template refuses a turn of refold's"
    assert len(refused) == 2, "and the window is learnt from one overflow"
