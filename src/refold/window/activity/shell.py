"""A shell script as its simple commands. It is read, never run, so what cannot be told stays unknown."""

import posixpath
import re
from itertools import chain
from typing import NamedTuple

_LONGEST = 20_000  # characters, without here-documents
_TOKEN = re.compile(
    r"(?P<end>&&|\|\||[;\n()]|&(?!>))|(?P<pipe>\|&?)|(?P<redirect>[\d&]?>[>&|]?|<<?[-<]?)|(?P<comment>#[^\n]*+)"
    r"""|(?P<word>(?:'[^']*+'?|"(?:[^"\\]|\\.)*+"?|\\.|\$\([^()]*+\)|[^\s;|&<>()'"\\])++)""",
    re.DOTALL,
)
_QUOTING = re.compile(r"""\\\n|['"]""")
_HEREDOC = re.compile(r"""(?<!<)<<-? ?(['"]?)(\w{1,60})\1""")
_SETS_VARIABLE = re.compile(r"\w{1,100}=")
_LEAD_INS = {"env", "time", "sudo", "do", "then", "else", "if", "while", "!", "{", "command", "nice", "exec"}
_LAUNCHERS = {"npx", "bunx", "uvx"}
_LAUNCHING = {("uv", "run"), ("poetry", "run"), ("bundle", "exec"), ("pnpm", "exec"), ("python", "-m")}


class Command(NamedTuple):
    words: tuple[str, ...]  # from the program's name on
    folder: str = ""  # where it runs, as far as the script says
    writes: tuple[str, ...] = ()  # files that its output replaces
    appends: tuple[str, ...] = ()
    document: str | None = None  # its here-document, if the shell expands nothing in it
    piped: bool = False  # it reads the output of the command before

    @property
    def program(self) -> str:
        return self.words[0] if self.words else ""

    @property
    def operands(self) -> list[str]:
        return [word for word in self.words[1:] if word[:1] != "-"]

    def resolve(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, path))


def commands_in(script: str, folder: str = "") -> list[Command]:
    script, documents = _without_documents(script) if "<<" in script else (script, {})
    commands: list[Command] = []
    words: list[str] = []
    targets: dict[str, list[str]] = {}
    redirect, piped = "", False
    for token in chain(_TOKEN.finditer(script, 0, _LONGEST), _TOKEN.finditer(";")):
        if token.lastgroup == "redirect":
            redirect = token[0].lstrip("0123456789&")
        elif token.lastgroup == "word":
            word = _QUOTING.sub("", token[0])
            if word and not (redirect and word.startswith("/dev/")):
                (targets.setdefault(redirect, []) if redirect else words).append(word)
            redirect = ""
        elif token.lastgroup != "comment":
            document = next((documents.get(name) for name in targets.get("<<", ())), None)
            written, appended = tuple(targets.get(">", ())), tuple(targets.get(">>", ()))
            command = Command(_program_first(words), folder, written, appended, document, piped)
            if command.program == "cd":
                folder = command.resolve(words[-1])[-1_000:]
            elif command.words or written:
                commands.append(command)
            words, targets, piped = [], {}, token.lastgroup == "pipe"
    return commands if len(script) <= _LONGEST else [*commands, Command(("…",))]


def _without_documents(script: str) -> tuple[str, dict[str, str | None]]:
    """Each here-document's delimiter is made unique, and names its text."""
    kept, documents, lines = [], dict[str, str | None](), iter(script.split("\n"))
    for line in lines:
        if opened := _HEREDOC.search(line):
            body = []
            while (inner := next(lines, None)) is not None and inner.strip() != opened[2]:
                body.append(inner)
            name, text = f"document{len(documents)}", "\n".join(body)
            documents[name] = text if opened[1] or not set("$`\\").intersection(text) else None
            line = f"{line[: opened.start()]}<<{name}{line[opened.end() :]}"
        kept.append(line)
    return "\n".join(kept), documents


def _program_first(words: list[str]) -> tuple[str, ...]:
    at = 0
    while at < len(words):
        name = posixpath.basename(words[at]).removesuffix("3")
        if name in _LEAD_INS or name in _LAUNCHERS or _SETS_VARIABLE.match(words[at]):
            at += 1
        elif name == "timeout" or (name, *words[at + 1 : at + 2]) in _LAUNCHING:
            at += 2
        else:
            return (posixpath.basename(words[at]), *words[at + 1 :])
    return ()
