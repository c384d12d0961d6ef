"""The servers whose rules are known, so that refold keeps to them at the first try."""

import re
from functools import lru_cache
from typing import Literal

import msgspec

# What refold brings to a request, in the order in which it gives them up.
Addition = Literal[
    "calls",  # made-up calls, whose results carry quoted data
    "extras",  # fields and cache markers
    "thinking",  # kept although what came before it has changed
    "tools",
    "changes",  # of any kind: without them, the request is the client's own
]


class Profile(msgspec.Struct, frozen=True):
    takes_made_up_calls: bool = True
    takes_user_after_result: bool = True
    binds_thinking: bool = False  # it refuses thinking that was written under another prefix
    needs_markers: bool = False  # it caches nothing without them, in whatever dialect it is reached
    strict_must_agree: bool = False  # among the tools of one request
    most_images_if_large: int = 0
    regional: bool = False  # the endpoint is tied to a region, for which newer models cost more


# Each pattern is sought in "host model". Every row that matches applies.
_PROFILES: dict[str, dict[str, bool | int]] = {
    # A call needs the model's own thought signature.
    r"gemini|generativelanguage\.googleapis": {"takes_made_up_calls": False},
    # A call needs the reasoning that led to it.
    r"deepseek": {"takes_made_up_calls": False},
    # A call's id is nine letters or digits.
    r"(?:mis|mix|codes|devs|magis|minis|pix)tral": {
        "takes_made_up_calls": False,
        "takes_user_after_result": False,
    },
    r"^(?:[a-z0-9-]+-aiplatform|aiplatform\.[a-z]+\.rep)\.googleapis\.com|^[a-z]{2}\.api\.openai\.com": {
        "regional": True
    },
    r"cerebras": {"strict_must_agree": True},
    r"claude": {"needs_markers": True, "most_images_if_large": 20},
    # Every later Claude model is assumed to check, since leaving thinking out is always accepted.
    r" .*claude(?!-(?:[23]|[a-z]+-4|(?:opus|sonnet|fable|mythos)-5(?![-.]\d(?!\d))))": {
        "binds_thinking": True
    },
}
_LONGEST_NAME = 200


def profile_of(host: str, model: str, *, manual_thinking: bool) -> Profile:
    """Under manual thinking, a turn that opens with a made-up call silently has no thinking."""
    profile = _matching(f"{host} {model[:_LONGEST_NAME]}".lower())
    return msgspec.structs.replace(profile, takes_made_up_calls=False) if manual_thinking else profile


@lru_cache(maxsize=256)
def _matching(name: str) -> Profile:
    rows = (row for pattern, row in _PROFILES.items() if re.search(pattern, name))
    return msgspec.convert({rule: value for row in rows for rule, value in row.items()}, Profile)
