"""Columns that are compressed on disk and plain to every caller."""

import sys
import zlib

import sqlalchemy as sa

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Part of the stored format: no value can be read without its dictionary, so these never change.
_JSON = (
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

_STEMS = (
    b"about after again also back befor between both could each first good here into just know last like "
    b"look make more most much next onli other over right same see should some still take than them then "
    b"there these thing think time two want way well what where which while work would need let now use "
    b"async await break case catch class const continu def default els export extend float func function "
    b"import int bool interfac nil none null packag privat public self static string struct throw tri var "
    b"void true fals add append arg array assert branch buffer build byte cach call chang check client close "
    b"code command commit config content context count creat current data debug delet directori empti end "
    b"entri event exist expect fail field file find fix format found get handl header index info input item "
    b"json key length line list load log main map messag method miss model modul name new number object open "
    b"option output pars pass path print process read remov request respons result run script server set "
    b"size sourc src start state status store system test text token type updat user valid valu version "
    b"warn write error err return "
)

# A short value is one of these marks and then raw Deflate, which makes it smaller than Zstandard would and
# reads it faster. A long one is a Zstandard frame, which is many times quicker to write.
_FOR_JSON, _FOR_TERMS = b"\xfd\x01", b"\xfd\x02"
DICTIONARIES = {_FOR_JSON: _JSON, _FOR_TERMS: _STEMS}
_LONGEST_DEFLATED = 4_096
_GAP = b"\0"  # which no JSON holds


def pack(plain: bytes, mark: bytes = _FOR_JSON, *, in_haste: bool = False) -> bytes:
    if len(plain) > _LONGEST_DEFLATED:
        return zstd.compress(plain)
    deflater = zlib.compressobj(1 if in_haste else 6, wbits=-13, memLevel=5, zdict=DICTIONARIES[mark])
    return mark + deflater.compress(plain) + deflater.flush()


def unpack(stored: bytes) -> bytes:
    """A second frame fills the gap in the first. A damaged value comes back as it is, and fails to parse."""
    dictionary = DICTIONARIES.get(stored[:2])
    reader = zlib.decompressobj(-13, dictionary) if dictionary else zstd.ZstdDecompressor()
    try:
        plain = reader.decompress(stored[2:] if dictionary else stored)
    except (zlib.error, zstd.ZstdError):
        return stored
    if not reader.eof:
        return stored
    return plain.replace(_GAP, unpack(reader.unused_data), 1) if reader.unused_data else plain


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
        return None if value is None else pack(value.encode(), _FOR_TERMS)

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else unpack(value).decode(errors="replace")
