"""Numbers, times and untrusted text, as the pages show them."""

import re
from collections.abc import Callable
from typing import Any

from markupsafe import Markup

from refold.figures import counted, dollars, duration, moment, tokens
from refold.wire.chain import ref_of

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(value: Any) -> Any:
    """Spell out control characters, which would otherwise hide or reorder the text around them."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], value.replace("\r\n", "\n"))


def tone(gain: float | None) -> str:
    return "" if not gain else "gain" if gain > 0 else "loss"


def sentence(text: str) -> str:
    return text if text.startswith(("refold", "on_fold")) else text[:1].upper() + text[1:]


FILTERS: dict[str, Callable[..., str]] = {
    "dollars": dollars,
    "tone": tone,
    "tokens": tokens,
    "counted": counted,
    "moment": moment,
    "duration": duration,
    "sentence": sentence,
    "ref": ref_of,
    "grouped": "{:,}".format,
}
