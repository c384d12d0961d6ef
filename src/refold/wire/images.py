"""The size of an inline image, from its header."""

import base64
import struct

from refold.wire.message import Attachment

LARGE_SIDE = 2_000  # pixels
_HEAD = 400_000  # characters of base64: a JPEG's metadata comes before its size
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MOST_SEGMENTS = 200


def is_large(attachment: Attachment) -> bool:
    """False where that cannot be told, as for an address."""
    holder = attachment.block.get("source") or attachment.block.get("image_url")
    encoded = (holder.get("data") or holder.get("url")) if isinstance(holder, dict) else holder
    if attachment.kind != "image" or not isinstance(encoded, str):
        return False
    start = encoded.find(",", 0, 100) + 1
    try:
        return max(_sides(base64.b64decode(encoded[start : start + _HEAD]))) > LARGE_SIDE
    except (ValueError, struct.error):
        return False


def _sides(data: bytes) -> tuple[int, ...]:
    if data.startswith(b"\x89PNG"):
        return struct.unpack_from(">II", data, 16)
    if data.startswith(b"GIF8"):
        return struct.unpack_from("<HH", data, 6)
    if data.startswith(b"\xff\xd8"):
        return _jpeg_sides(data)
    match data[8:16]:
        case b"WEBPVP8X":
            return tuple(1 + int.from_bytes(data[at : at + 3], "little") for at in (24, 27))
        case b"WEBPVP8L":
            return tuple(1 + (int.from_bytes(data[21:25], "little") >> bits & 0x3FFF) for bits in (0, 14))
        case b"WEBPVP8 ":
            return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26))
    return (0,)


def _jpeg_sides(data: bytes) -> tuple[int, ...]:
    at = 2
    for _ in range(_MOST_SEGMENTS):
        marker, length = struct.unpack_from(">xBH", data, at)
        if marker in _JPEG_FRAMES:
            return struct.unpack_from(">HH", data, at + 5)
        at += 2 + length
    return (0,)
