"""The ways in which a request ends without a model's reply."""

import httpx2

from refold.replay.standin.script import Call, Json

_ANTHROPIC_TYPES = {404: "not_found_error", 413: "request_too_large"}


class BrokenRule(Exception):
    """The client broke one of the provider's rules."""

    def __init__(self, message: str, *, status: int = 400, code: str | None = None, param: str | None = None):
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    def body(self, call: Call) -> Json:
        error: Json = {"type": "invalid_request_error", "message": str(self)}
        if call.dialect != "anthropic":
            return {"error": {**error, "param": self.param, "code": self.code}}
        error["type"] = _ANTHROPIC_TYPES.get(self.status, error["type"])
        if self.code:
            error["details"] = {"error_code": self.code}
        return {"type": "error", "error": error, "request_id": call.make_id("req")}


class ScriptedResponse(Exception):
    """The script gave a whole HTTP response, so nothing is cached or billed."""

    def __init__(self, response: httpx2.Response):
        self.response = response
