"""Names: what has to be typed exactly, and that no knowledge of the language would supply."""

import re
from functools import lru_cache

_SCANNED = 60_000
_WORD = re.compile(r"(?<![\w.-])[\w.-]{5,80}+(?![\w.-])", re.ASCII)
_POSITION = re.compile(r"(?<=\.[a-z])([a-z]{0,4})-\d+(?:-.*)?$")  # what a search puts after a file's name
_QUANTITY = re.compile(r"0[xo]\w++|v?[\d.-]++(?:e-?\d++|T[\d.-]++Z?|[A-Za-z]{1,3})?")
_ESCAPE = re.compile(r"\\[nrt]")
_SHORTEST_NUMBER = 7  # digits; a shorter number is a count or a line
_DECLARATION = re.compile(
    r"^[ \t]{0,16}(?:(?:export|default|pub(?:\(\w{1,9}\))?|public|private|protected|static|async"
    r"|abstract) ){0,4}"
    r"(?:def|class|func(?: \([^()\n]{0,80}\))?|fn|function\*?|type|interface|struct|enum|trait"
    r"|impl|module) (\w{1,80})",
    re.MULTILINE,
)
_GLOBAL = re.compile(r"(?:export |pub )?(?:const|var|static) [\w(]|[A-Z_][A-Z\d_]{2,60} = ")


def names_in(text: str) -> list[str]:
    """Identifiers, file names and ids, in order of first appearance. Measurements and dates are not names."""
    return list(
        dict.fromkeys(
            filter(None, map(_name, dict.fromkeys(_WORD.findall(_ESCAPE.sub(" ", text[:_SCANNED])))))
        )
    )


@lru_cache(maxsize=50_000)
def _name(word: str) -> str:
    """With the dot of a member, or the dashes of an option."""
    lead = next((each for each in ("--", ".") if word.startswith(each) and word[len(each)] not in ".-"), "")
    name = _bare(word.strip(".-"))
    return name and lead + name


def _bare(word: str) -> str:
    if word.isalpha():
        return "" if word[1:].islower() or word.isupper() else word
    if word.isdigit():
        return word * (len(word) >= _SHORTEST_NUMBER)
    is_prose = word.replace("-", "").isalpha() and word[1:].islower()
    return "" if is_prose or len(word) < 5 or _QUANTITY.fullmatch(word) else _POSITION.sub(r"\1", word)


def declared_in(code: str) -> list[str]:
    return list(dict.fromkeys(_DECLARATION.findall(code)))


def is_declaration(line: str) -> bool:
    return bool(_DECLARATION.match(line) or _GLOBAL.match(line))
