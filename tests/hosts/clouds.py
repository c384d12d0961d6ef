"""The stand-in behind a cloud's front door: it checks credentials, and frames streams as Bedrock does."""

import base64
import hashlib
import hmac
import json
import re
import struct
import zlib
from urllib.parse import quote

import httpx2

ACCESS_KEY, SECRET_KEY, TOKEN = "AKIDDUMMY", "dummy-secret", "dummy-token"

_AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 Credential=\w+/(\S+), SignedHeaders=(\S+), Signature=(\w+)")


class Cloud(httpx2.MockTransport):
    def __init__(self, standin):
        super().__init__(self._answer)
        self.standin = standin
        self.requests = []

    def _answer(self, request):
        self.requests.append(request)
        credentials = {request.headers.get(name) for name in ("authorization", "api-key", "x-api-key")}
        if not (credentials & {TOKEN, f"Bearer {TOKEN}"} or is_correctly_signed(request)):
            return httpx2.Response(403, json={"message": "The signature does not match."})
        if request.url.path.endswith("/count-tokens"):
            body = base64.b64decode(json.loads(request.content)["input"]["invokeModel"]["body"])
            return httpx2.Response(200, json={"inputTokens": len(body) // 3})
        if not request.url.path.endswith("-with-response-stream"):
            return self.standin.handle_request(request)
        url = request.url.copy_with(path=request.url.path.removesuffix("-with-response-stream"))
        body = {**json.loads(request.content), "stream": True}
        response = self.standin.handle_request(httpx2.Request("POST", url, json=body))
        if response.is_error:
            return response
        frames = [_frame(data) for data in re.findall(rb"^data: (.*)$", response.read(), re.MULTILINE)]
        kind = {"content-type": "application/vnd.amazon.eventstream"}
        return httpx2.Response(200, headers=kind, stream=httpx2.ByteStream(b"".join(frames)))


def is_correctly_signed(request):
    """Signature Version 4, worked out here and not by botocore, which made the signature."""
    found = _AUTHORIZATION.fullmatch(request.headers.get("authorization", ""))
    if not found:
        return False
    scope, names, signature = found.groups()
    path, _, query = request.url.raw_path.decode().partition("?")
    headers = "".join(
        f"{name}:{' '.join(request.headers.get(name, '').split())}\n" for name in names.split(";")
    )
    canonical = "\n".join([request.method, quote(path), query, headers, names, _sha256(request.content)])
    signed = "\n".join(
        ["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, _sha256(canonical.encode())]
    )
    key = f"AWS4{SECRET_KEY}".encode()
    for part in [*scope.split("/"), signed]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == signature


def _sha256(content):
    return hashlib.sha256(content).hexdigest()


def _frame(event):
    fields = {b":event-type": b"chunk", b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in fields.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(event).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))
