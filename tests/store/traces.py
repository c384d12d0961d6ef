"""What someone with the store's raw files could read in them, compressed or not."""

import re
import zlib
from contextlib import suppress
from pathlib import Path

from refold.store.packing import DICTIONARIES, zstd

PAGE = 4096
_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_FRAME = re.compile(b"|".join(map(re.escape, [_ZSTANDARD, *DICTIONARIES])))
_PAGE_NUMBER = re.compile(rb"(?=(\0\0(?!\0\0)..))", re.S)


def readable(raw):
    """The bytes, then as much as can be decompressed of every frame in them, whole or cut short."""
    found, pages = [raw], _pages(raw)
    chains = {number.to_bytes(4): _chain(pages, number) for number in pages}
    for frame in _FRAME.finditer(raw):
        found.append(_decompressed(memoryview(raw)[frame.start() :]))
        # SQLite ends the first part of a long value with the number of the page on which it goes on.
        near = raw[frame.start() : frame.start() + PAGE]
        for number in _PAGE_NUMBER.finditer(near):
            if rest := chains.get(number[1]):
                found.append(_decompressed(near[: number.start()] + rest))
    return b"\n".join(found)


def readable_in(files):
    return b"\n".join(readable(Path(file).read_bytes()) for file in files)


def files_holding(path, word):
    """The files beside a SQLite store that hold a word, in any case."""
    files = path.parent.glob(f"{path.name}*")
    return [file.name for file in files if word.lower().encode() in readable(file.read_bytes()).lower()]


def postgresql_files(database, but=()):
    """Those of refold's tables and indexes, with the tables that hold their long values."""
    own = "SELECT unnest(ARRAY[oid, reltoastrelid]) FROM pg_class WHERE relnamespace = 'public'::regnamespace"
    files = (
        f"SELECT relname, pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class WHERE oid IN ({own})"
    )
    with database.read() as connection:
        connection.exec_driver_sql("CHECKPOINT")
        return b"\n".join(readable(raw) for name, raw in connection.exec_driver_sql(files) if name not in but)


def _decompressed(data):
    dictionary = DICTIONARIES.get(bytes(data[:2]))
    reader = zlib.decompressobj(-15, dictionary) if dictionary else zstd.ZstdDecompressor()
    pieces = []
    with suppress(zlib.error, zstd.ZstdError):
        for start in range(2 if dictionary else 0, len(data), 64):
            pieces.append(reader.decompress(data[start : start + 64]))
            if reader.eof:
                break
    return b"".join(pieces)


def _pages(raw):
    if raw.startswith(b"SQLite format 3"):
        return {start // PAGE + 1: raw[start : start + PAGE] for start in range(0, len(raw), PAGE)}
    frames = range(32, len(raw), 24 + PAGE) if raw.startswith(b"\x37\x7f\x06") else ()  # a write-ahead log
    return {int.from_bytes(raw[at : at + 4]): raw[at + 24 : at + 24 + PAGE] for at in frames}


def _chain(pages, number):
    parts = {}
    # A page is empty if the indexer was just writing its frame.
    while number in pages and number not in parts and pages[number].startswith(b"\0"):
        parts[number], number = pages[number][4:], int.from_bytes(pages[number][:4])
    return b"".join(parts.values())
