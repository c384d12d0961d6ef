"""Finding the package's regular expressions, how each is used, and the texts that make one backtrack."""

import ast
import random
import re
from importlib import import_module
from pathlib import Path
from re import _compiler, _parser

import refold
from tests.growth.measuring import CHARACTERS

_ROOT = Path(refold.__file__).parent
_METHODS = {"match", "fullmatch", "search", "findall", "finditer", "split", "sub", "subn"}
_ALPHABET = CHARACTERS + "".join(map(chr, range(33, 127)))
_LONG_REPEAT = 1_000
_MEMBERS_TRIED = 5


def in_package():
    """By name, each pattern with the methods that are called on it."""
    found = {}
    for path in sorted(_ROOT.rglob("*.py")):
        if re.search(r"^import re$", source := path.read_text(), re.MULTILINE):
            name = ".".join(path.relative_to(_ROOT).with_suffix("").parts).removesuffix(".__init__")
            found |= _in_module(name, vars(import_module(f"refold.{name}")), ast.parse(source))
    return found


def _in_module(module, names, tree):
    found, uses = {}, {}
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Attribute(ast.Name("re"), method), [ast.Constant(text), *_]) if (
                method in _METHODS
            ):
                flags = [ast.unparse(each.value) for each in node.keywords if each.arg == "flags"]
                flags += [text for each in node.args[2:] if (text := ast.unparse(each)).startswith("re.")]
                pattern = re.compile(node.args[0].value, eval(flags[0]) if flags else 0)
                found[f"{module}:{pattern.pattern[:30]}"] = pattern, {method}
            case ast.Attribute(ast.Name(name), method) if method in _METHODS:
                uses.setdefault(name, set()).add(method)
    for name, value in names.items():
        for suffix, pattern in _within(value):
            found[f"{module}.{name}{suffix}"] = pattern, uses.get(name, {"finditer"})
    return found


def _within(value, suffix=""):
    if isinstance(value, re.Pattern):
        yield suffix, value
    elif isinstance(value, str) and suffix and "(\\d" in value:  # a table that is compiled where it is used
        yield suffix, re.compile(value)
    elif isinstance(value, tuple | list | dict) and suffix.count("[") < 2:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _within(inner, f"{suffix}[{key}]")


def reading(pattern, method, text):
    """A job that reads the text as that method does."""
    text = text.encode() if isinstance(pattern.pattern, bytes) else text
    read = getattr(pattern, method if method in ("match", "fullmatch", "search") else "findall")
    return lambda: read(text)


def troubles(pattern):
    """Pairs of an opening and a unit to repeat after it: near misses at each repeat, and plain runs."""
    parsed, found = _parser.parse(pattern.pattern, pattern.flags), []
    whole = _sample(parsed, "", found, random.Random(0))
    found += [("", whole[:-1]), *(("", character) for character in CHARACTERS)]
    return [pair for pair in dict.fromkeys(found) if pair[1]]


def _sample(sequence, before, found, chance):
    """A text that the sequence matches. On the way, it adds to `found` the troubles of each part."""
    text = ""
    for kind, value in sequence:
        so_far = before + text
        match kind.name:
            case "LITERAL":
                text += chr(value)
            case "IN" | "ANY" | "NOT_LITERAL":
                text += next(iter(_members(sequence, (kind, value))), "")
            case "SUBPATTERN":
                text += _sample(value[-1], so_far, found, chance)
            case "ATOMIC_GROUP":
                text += _sample(value, so_far, found, chance)
            case "ASSERT" | "ASSERT_NOT":
                _sample(value[1], so_far, found, chance)
            case "BRANCH":
                text += chance.choice([_sample(branch, so_far, found, chance) for branch in value[1]])
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, body = value
                unit = _sample(body, so_far, found, chance)
                if most > _LONG_REPEAT:
                    members = _members(body, body[0]) if len(body) == 1 else []
                    others = chance.sample(members, min(len(members), _MEMBERS_TRIED))
                    units = [unit, *members[:2], *others, *(each for each in "é1" if each in members)]
                    found += [(so_far, each) for each in units]
                    found += [("", so_far + end) for end in ("", unit, "\n", unit + "\n")]
                text += unit * max(least, 1)
    return text


def _members(sequence, item):
    alone = _compiler.compile(_parser.SubPattern(sequence.state, [item]))
    return [character for character in _ALPHABET if alone.fullmatch(character)]
