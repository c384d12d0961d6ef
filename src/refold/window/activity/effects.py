"""What a command does to files and to the world. One that is not known may have changed any file."""

import re
from typing import Literal, NamedTuple

from refold.window.activity.shell import Command

Fate = Literal[
    "created", "written", "changed", "deleted", "moved", "reverted", "stashed", "unstashed", "touched"
]


class FileEvent(NamedTuple):
    """`path` can be a folder or a pattern. A file that was "touched" may or may not have changed."""

    fate: Fate
    path: str
    to: str = ""


ANY_FILE = FileEvent("touched", "")

_LOOKING = frozenset(
    "cat head tail nl bat less grep egrep rg ag ls tree fd wc sort uniq cut tr diff cmp comm jq "  # noqa: SIM905
    "yq stat file du df "
    "pwd which type whoami date echo printf test [ [[ true false sleep ps lsof uname basename "
    "dirname realpath "
    "readlink column od xxd strings printenv export set for done fi } read exit".split()
)
_HARMLESS = frozenset({"mkdir", "rmdir", "chmod", "kill", "pkill", "open"})
_GIT_LOOKING = frozenset(
    "status diff log show blame grep ls-files ls-tree ls-remote rev-parse rev-list cat-file "  # noqa: SIM905
    "merge-base describe "
    "reflog shortlog for-each-ref show-ref check-ignore".split()
)
_GIT_HARMLESS = frozenset({"add", "branch", "tag", "remote", "fetch", "push", "config", "worktree", "init"})
_LOOKING_VERBS = frozenset(
    {"view", "list", "status", "diff", "checks", "doc", "env", "version", "show", "get"}
)
_FORMATTERS = frozenset(
    {"gofmt", "goimports", "black", "isort", "prettier", "rustfmt", "clang-format", "ruff"}
)
_DEED = re.compile(
    r"git (?:push|commit|tag [^-]|merge |rebase|cherry-pick|revert)"
    r"|gh \w+ (?:create|merge|comment|close|edit|delete|review|run)\b"
    r"|(?:npm|cargo|poetry|uv|pnpm|yarn) publish|twine upload|docker push|(?:\S{1,40} )?(?:sendmail|deploy)\b"
    r"|(?:kubectl|terraform|helm) (?:apply|delete|destroy|install|upgrade)"
    r"|(?:curl|gh api) .*(?:-X ?|--method |--request )(?:POST|PUT|PATCH|DELETE)"
    r"|(?:psql|mysql|sqlite3?) .*\b(?i:INSERT INTO|DELETE FROM|DROP TABLE|ALTER TABLE|UPDATE \w{1,60} SET)\b",
    re.DOTALL,
)


def without_git_options(command: Command) -> Command:
    words, at = command.words, 1
    while command.program == "git" and at + 1 < len(words) and words[at][:1] == "-":
        if words[at] == "-C":
            command = command._replace(folder=command.resolve(words[at + 1])[-1_000:])
        at += 2 if words[at] in ("-C", "-c") else 1
    return command._replace(words=(*words[:1], *words[at:]))


def is_deed(command: Command) -> bool:
    return _DEED.match(" ".join(command.words)[:2_000]) is not None and "--dry-run" not in command.words


def only_looks(command: Command) -> bool:
    program, words = command.program, command.words
    if command.writes or command.appends:
        return False
    if program in ("sed", "awk"):
        return not _edits_in_place(command)
    if program == "find":
        return {"-delete", "-exec", "-execdir"}.isdisjoint(words)
    if program == "git":
        verb = "".join(words[1:2])
        lists = verb in ("branch", "tag", "remote") and not command.operands[1:]
        return verb in _GIT_LOOKING or lists or words[1:3] in (("stash", "list"), ("stash", "show"))
    if program in ("gh", "go", "npm", "docker", "kubectl"):
        return not _LOOKING_VERBS.isdisjoint(words[1:3]) or (words[1:2] == ("api",) and not is_deed(command))
    return (program in _LOOKING and (program != "sort" or "-o" not in words)) or "--help" in words


def file_events(command: Command, *, is_check: bool) -> list[FileEvent]:
    events = [FileEvent("written", command.resolve(path)) for path in command.writes]
    events += [FileEvent("changed", command.resolve(path)) for path in command.appends]
    bare = command._replace(writes=(), appends=())
    if bare.words and not (is_check or only_looks(bare) or bare.program in _HARMLESS):
        events += _git_events(bare) if bare.program == "git" else _own_events(bare)
    return [ANY_FILE if set("$`{~").intersection(event.path + event.to) else event for event in events]


def _own_events(command: Command) -> list[FileEvent]:
    program, paths = command.program, list(map(command.resolve, command.operands))
    if program in ("rm", "unlink"):
        return [FileEvent("deleted", path) for path in paths]
    if program == "mv" and len(paths) > 1:
        return [FileEvent("moved", path, paths[-1]) for path in paths[:-1]]
    if program in ("cp", "tee", "touch"):
        return [FileEvent("touched" if program == "touch" else "written", path) for path in paths[-1:]]
    if program in ("sed", "perl") and _edits_in_place(command) and paths[1:]:
        return [FileEvent("changed", path) for path in paths[1:]]
    if program in _FORMATTERS and (named := [path for path in command.operands if set("./") & set(path)]):
        return [FileEvent("touched", command.resolve(path)) for path in named]
    is_remote = program in ("gh", "curl") and {"checkout", "-o", "-O", "--output"}.isdisjoint(command.words)
    return [] if is_remote else [ANY_FILE]


def _git_events(command: Command) -> list[FileEvent]:
    words, (verb, *operands) = command.words, command.operands or [""]
    named = list(words[words.index("--") + 1 :]) if "--" in words else operands
    if verb in _GIT_HARMLESS or (
        verb in ("checkout", "switch") and {"-b", "-c"} & set(words) and not operands[1:]
    ):
        return []
    if verb in ("rm", "mv"):
        return [] if "--cached" in words else _own_events(command._replace(words=words[1:]))
    if verb == "restore" and "--staged" in words and "--worktree" not in words:
        return []
    if verb == "restore" or (verb == "checkout" and ("--" in words or operands == ["."])):
        return [FileEvent("reverted", command.resolve(path)) for path in named]
    if verb == "checkout":  # a branch, or a file without the two dashes
        return [
            ANY_FILE,
            *(FileEvent("reverted", command.resolve(path)) for path in named if "." in path[1:]),
        ]
    if verb == "reset":
        return [FileEvent("reverted", ".")] if "--hard" in words else []
    if verb == "stash" and operands[:1] in (["pop"], ["apply"]):
        return [FileEvent("unstashed", ".")]
    if verb == "stash" and operands[:1] not in (["drop"], ["clear"]):
        return [FileEvent("stashed", command.resolve(path)) for path in (named if "--" in words else ["."])]
    return [ANY_FILE]  # a commit too, whose hooks often format


def _edits_in_place(command: Command) -> bool:
    return any(re.match(r"-[A-Za-z0]{0,4}i|--in-place", word) for word in command.words[1:])
