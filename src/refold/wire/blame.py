"""Whether an error that refold does not understand may be of its own making."""

import re
from typing import Literal

from refold.wire.openai.errors import error_in

# "fault": the server says that it failed itself, as some do for a request that their template cannot take.
Blame = Literal["request", "fault", "other"]

_BAD_REQUESTS = (400, 415, 422, 501)
_NOT_THE_REQUEST = re.compile(
    r"api[ _-]?key|credit balance|quota|billing (?:details|hard limit)|usage limits?|rate[ _]limit",
    re.IGNORECASE,
)
_TEMPLATE = re.compile(r"jinja|chat template|roles must alternate", re.IGNORECASE)
_LONGEST_MESSAGE = 300  # what follows may quote the request


def blame(status: int, content: bytes) -> Blame:
    """For a 200, `content` is the body or one event of the stream."""
    error = error_in(status, content)
    if status == 200 and error:
        stated = error.get("code") or error.get("status")
        status = 400 if stated in _BAD_REQUESTS or error.get("type") == "invalid_request_error" else 0
    text = f"{error.get('code')} {error.get('type')} {str(error.get('message'))[:_LONGEST_MESSAGE]}"
    if status == 500:
        return "request" if _TEMPLATE.search(text) else "fault"
    return "request" if status in _BAD_REQUESTS and not _NOT_THE_REQUEST.search(text) else "other"
