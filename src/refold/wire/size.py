"""Token estimates, for what the provider has not counted yet."""

import re

from refold.wire.message import Attachment, Message, Part, Result, Thinking, part_text

# Four characters a token undercounts code and logs. Counting bytes also covers Chinese and Japanese.
BYTES_PER_TOKEN = 3
ATTACHMENT_TOKENS = 1_600
_INLINE = re.compile(rb'(?:"data":"|;base64,)[A-Za-z0-9+/=]{200,}+"')


def tokens_in(text: str) -> int:
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return -(-size // BYTES_PER_TOKEN)


def encoded_tokens(encoded: bytes) -> int:
    """Of JSON in any dialect. An image or a PDF does not count by the length of its encoding."""
    inline = [found.end() - found.start() for found in _INLINE.finditer(encoded)]
    return (len(encoded) - sum(inline)) // BYTES_PER_TOKEN + len(inline) * ATTACHMENT_TOKENS


def message_tokens(message: Message) -> int:
    return sum(map(part_tokens, message.parts))


def part_tokens(part: Part) -> int:
    match part:
        case Thinking():
            return tokens_in(part.text)
        case Attachment():
            return tokens_in(part.text) or ATTACHMENT_TOKENS
        case Result():
            return tokens_in(part.text) + sum(map(part_tokens, part.attachments))
        case _:
            return tokens_in(part_text(part))
