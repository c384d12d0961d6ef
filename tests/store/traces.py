"""What someone with the store's raw files could read in them, compressed or not."""

import re
import zlib
from contextlib import suppress
from pathlib import Path

from refold.store.packing import DICTIONARY, zstd

PAGE = 4096
_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_FRAME = re.compile(
    b"%s|..%s" % (re.escape(_ZSTANDARD), re.escape(zlib.adler32(DICTIONARY).to_bytes(4))), re.S
)
_PAGE_NUMBER = re.compile(rb"(?=(\0\0..))", re.S)


def readable(raw):
    """The bytes, then as much as can be decompressed of every frame in them, whole or cut short."""
    found, pages = [raw], _pages(raw)
    for frame in _FRAME.finditer(raw):
        text, whole = _decompressed(memoryview(raw)[frame.start() :])
        found.append(text)
        # SQLite ends the first part of a long value with the number of the page on which it goes on.
        near = raw[frame.start() : frame.start() + PAGE]
        for number in _PAGE_NUMBER.finditer(near) if pages and not whole else ():
            if rest := _chain(pages, int.from_bytes(number[1])):
                text, whole = _decompressed(near[: number.start()] + rest)
                found.append(text)
                if whole:
                    break
    return b"\n".join(found)


def readable_in(files):
    return b"\n".join(readable(Path(file).read_bytes()) for file in files)


def files_holding(path, word):
    """The files beside a SQLite store that hold a word, in any case."""
    files = path.parent.glob(f"{path.name}*")
    return [file.name for file in files if word.lower().encode() in readable(file.read_bytes()).lower()]


def _decompressed(data):
    reader = zstd.ZstdDecompressor() if data[:4] == _ZSTANDARD else zlib.decompressobj(zdict=DICTIONARY)
    pieces = []
    with suppress(zlib.error, zstd.ZstdError):
        for start in range(0, len(data), 64):
            pieces.append(reader.decompress(data[start : start + 64]))
            if reader.eof:
                break
    return b"".join(pieces), reader.eof


def _pages(raw):
    if raw.startswith(b"SQLite format 3"):
        return {start // PAGE + 1: raw[start : start + PAGE] for start in range(0, len(raw), PAGE)}
    frames = range(32, len(raw), 24 + PAGE) if raw.startswith(b"\x37\x7f\x06") else ()  # a write-ahead log
    return {int.from_bytes(raw[at : at + 4]): raw[at + 24 : at + 24 + PAGE] for at in frames}


def _chain(pages, number):
    parts = {}
    while number in pages and number not in parts and pages[number][0] == 0:
        parts[number], number = pages[number][4:], int.from_bytes(pages[number][:4])
    return b"".join(parts.values())
