"""Shortening text, in any language."""

import re

_SENTENCE_END = re.compile(r"[.!?](?=\s)|[。！？।؟\n]")


def clip(text: str, limit: int) -> str:
    """At most about `limit` characters, on one line."""
    line = " ".join(text[: limit * 3].split())
    return line if len(line) <= limit and len(text) <= limit * 3 else line[:limit].rstrip() + "…"


def opening(text: str, limit: int) -> str:
    """Up to the last end of a paragraph within `limit` characters, or else of a sentence."""
    if len(text) <= limit:
        return text
    end = text.rfind("\n\n", limit // 3, limit)
    if end < 0:
        end = max((found.end() for found in _SENTENCE_END.finditer(text, limit // 3, limit)), default=limit)
    head = text[:end]
    if head.count("```") % 2 and (before := head[: head.rfind("```")].strip()):
        return before  # code is shown whole or not at all
    return head.rstrip()


def closing(text: str, limit: int) -> str:
    """From the first start of a paragraph within the last `limit` characters, or else of a sentence."""
    if len(text) <= limit:
        return text
    earliest = len(text) - limit
    start = text.find("\n\n", earliest, len(text) - 2)
    if start < 0:
        start = found.end() if (found := _SENTENCE_END.search(text, earliest, len(text) - 2)) else earliest
    end = text[start:]
    return (end.partition("```")[2] if end.count("```") % 2 else end).strip()


def abridged(text: str, limit: int) -> str:
    """The opening and the close, where a conclusion or a question stands."""
    if len(text) <= limit + limit // 5:
        return text
    return f"{opening(text, limit * 3 // 5)}\n[…]\n{closing(text, limit * 2 // 5)}".rstrip()
