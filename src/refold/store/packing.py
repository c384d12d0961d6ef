"""Columns that are compressed on disk and plain to every caller."""

import sys
import zlib
from contextlib import suppress

import sqlalchemy as sa

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Part of the stored format: no value can be read without it, so it never changes. Its end counts most.
DICTIONARY = (
    b'{"type":"image","source":{"type":"base64","media_type":"image/png","data":"'
    b'{"type":"reasoning","id":"rs_","summary":[{"type":"summary_text","text":"}],"encrypted_content":"'
    b'{"type":"function_call","call_id":"call_","name":"","arguments":"{\\"command\\":\\"'
    b'{"type":"function_call_output","call_id":"call_","output":"","status":"completed"'
    b'{"type":"message","role":"assistant","content":[{"type":"output_text","text":"","annotations":[]'
    b'"input_text"{"role":"tool","tool_call_id":"","tool_calls":[{"id":"","type":"function","function":{'
    b'{"role":"assistant","content":[{"type":"thinking","thinking":"","signature":"'
    b'"},{"type":"text","text":""},{"type":"tool_use","id":"toolu_","name":"","input":{"file_path":"'
    b'{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_","content":"'
    b'","is_error":true,"cache_control":{"type":"ephemeral"}}]}'
    b'{"fold":true,"reason":"a fold would free only  tokens","moment":"closed","cold":true,"due":true,"way":"'
    b'{"reason":"the rent paid has not reached a fold\'s price","size":,"freed":,"rent":0.0,"price":0.0'
    b',"saving":0.00,"payback":,"holdout":0.0,"saved":0.0'
    b'{"tools":"","layers":[["","lasting"],["","passing"]],"patches":{"},"inserts":{"},"prefix":"'
    b'","stripped":,"stale":,"seen":,"records":["],"long_cache":true,"meter":{"reported":,"estimated":'
    b',"unfolded":,"expected":,"rent":0.0,"spent":0.,"unmanaged":0.,"other":[[],[[[-1,,3600],[,300]],[[-1,'
    b',300]]],0,false,false],"warm_calls":,"cold_calls":0000000000001,99999999999'
)

# Deflate makes short values smaller and reads them faster. Zstandard is many times quicker on long ones.
_LONGEST_DEFLATED = 4_096
_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_GAP = b"\0"  # which no JSON holds


def pack(plain: bytes) -> bytes:
    if len(plain) > _LONGEST_DEFLATED:
        return zstd.compress(plain)
    deflater = zlib.compressobj(wbits=13, memLevel=5, zdict=DICTIONARY)
    return deflater.compress(plain) + deflater.flush()


def unpack(stored: bytes) -> bytes:
    """A second frame fills the gap in the first. A damaged value comes back as it is, and fails to parse."""
    with suppress(zlib.error, zstd.ZstdError):
        is_long = stored.startswith(_ZSTANDARD)
        reader = zstd.ZstdDecompressor() if is_long else zlib.decompressobj(zdict=DICTIONARY)
        plain = reader.decompress(stored)
        if reader.eof:
            return plain.replace(_GAP, unpack(reader.unused_data), 1) if reader.unused_data else plain
    return stored


def with_gap(plain: bytes, start: int, stop: int) -> bytes:
    return plain[:start] + _GAP + plain[stop:]


class Packed(sa.TypeDecorator[bytes]):
    impl = sa.LargeBinary
    cache_ok = True

    @property
    def python_type(self) -> type:
        return bytes

    def process_bind_param(self, value: bytes | None, dialect: sa.Dialect) -> bytes | None:
        return None if value is None else pack(value)

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> bytes | None:
        return None if value is None else unpack(value)


class PackedText(sa.TypeDecorator[str]):
    impl = sa.LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> bytes | None:
        return None if value is None else pack(value.encode())

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else unpack(value).decode(errors="replace")
