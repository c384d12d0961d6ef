import base64
import struct

import anthropic
import httpx2
import openai

BINDS = "claude-sonnet-5-6"
UNCHECKED = "claude-sonnet-5"
GPT = "gpt-6.2-sol"
MARKER = {"type": "ephemeral"}
HOUR = {"type": "ephemeral", "ttl": "1h"}
URL = "http://standin.test"


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def claude(standin):
    http = httpx2.Client(transport=standin)
    return anthropic.Anthropic(api_key="dummy", base_url=URL, http_client=http, max_retries=0)


def gpt(standin):
    http = httpx2.Client(transport=standin)
    return openai.OpenAI(api_key="dummy", base_url=f"{URL}/v1", http_client=http, max_retries=0)


def post(standin, path, body, headers=None):
    return httpx2.Client(transport=standin).post(URL + path, json=body, headers=headers)


def send(standin, messages, *, betas=(), version="2023-06-01", path="/v1/messages", **fields):
    body = {"model": BINDS, "max_tokens": 8000, "messages": messages, **fields}
    return post(standin, path, body, {"anthropic-beta": ",".join(betas), "anthropic-version": version}).json()


def words(tokens, letter="x"):
    return letter * 3 * tokens


def text(value, marker=None):
    return {"type": "text", "text": value, **({"cache_control": marker} if marker else {})}


def user(*content):
    return {"role": "user", "content": [text(part) if isinstance(part, str) else part for part in content]}


def assistant(*content):
    return {**user(*content), "role": "assistant"}


def system(*content):
    return {**user(*content), "role": "system"}


def result(call_id, content="done", **fields):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **fields}


def png(width, height):
    data = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + bytes(9000)
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(data).decode()}
    return {"type": "image", "source": source}


def converse(standin, turns, messages=(), **fields):
    """A history of `turns` more questions, each with the stand-in's signed answer."""
    messages = list(messages)
    for _ in range(turns):
        messages.append(user(f"question {len(messages)}"))
        messages.append(assistant(*send(standin, messages, **fields)["content"]))
    return messages


def unthinking(message):
    return {**message, "content": [block for block in message["content"] if block["type"] != "thinking"]}
