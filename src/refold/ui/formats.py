"""Numbers, times and untrusted text, as the pages show them."""

from collections.abc import Callable, Iterable
from typing import Any

from markupsafe import Markup

from refold.figures import counted, dollars, duration, moment, printable, tokens
from refold.wire.chain import ref_of


def visible(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def marked(text: str, spans: Iterable[tuple[int, int]]) -> Markup:
    """Escaped, with these ranges highlighted."""
    parts, position = [], 0
    for start, stop in spans:
        parts += [
            printable(text[position:start]),
            Markup("<mark>{}</mark>").format(printable(text[start:stop])),
        ]
        position = stop
    return Markup().join([*parts, printable(text[position:])])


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
    "marked": marked,
    "grouped": "{:,}".format,
}
