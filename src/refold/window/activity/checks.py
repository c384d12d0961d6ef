"""Runs of tests, builds and linters, and which run covers which."""

import posixpath
import re
from itertools import pairwise
from typing import Literal, NamedTuple

from refold.window.activity.shell import Command

CheckKind = Literal["test", "build", "lint"]

_FAMILIES = {
    "go": "go",
    "cargo": "rust",
    "mvn": "java",
    "gradle": "java",
    "gradlew": "java",
    "dotnet": ".net",
}
_FAMILIES |= dict.fromkeys(("npm", "pnpm", "yarn", "bun", "deno"), "js")
_TASK_RUNNERS = frozenset({"make", "mise", "just", "task", "rake", "tox", "nox"})
_TOOLS: dict[str, tuple[CheckKind, str]] = {"tsc": ("build", "js"), "rspec": ("test", "ruby")}
_TOOLS |= dict.fromkeys(("pytest", "unittest", "runtests.py"), ("test", "python"))
_TOOLS |= dict.fromkeys(("jest", "vitest", "mocha"), ("test", "js"))
_LINTERS = frozenset({"ruff", "mypy", "pyright", "flake8", "pylint", "eslint", "golangci-lint", "shellcheck"})
_TASKS: dict[str, CheckKind] = {"test": "test", "tests": "test", "build": "build", "compile": "build"}
_TASKS |= dict.fromkeys(("lint", "vet", "clippy", "check", "typecheck"), "lint")
_NARROWING = frozenset({"-k", "-run", "-t", "--grep", "--filter", "--testNamePattern", "-bench", "-skip"})
_NARROWING |= {
    "--deselect",
    "--ignore",
    "--lf",
    "--last-failed",
    "-short",
    "--collect-only",
    "--co",
    "--no-run",
}
_WIDENING = frozenset({"-tags", "-m", "--features", "--config"})
_REWRITING = re.compile(r"--?(?:fix|write|u|update\S{0,20}|snapshot-update)(?:=|$)|format$")
_TAKES_VALUE = frozenset({"-count", "-timeout", "-n", "-p", "-j", "-o", "--maxfail", "--tb", "-parallel"})


class Check(NamedTuple):
    kind: CheckKind
    family: str  # of tools that see the same code; empty for a task runner, which may start any
    paths: frozenset[str]  # empty for the whole project
    filters: frozenset[str]  # each leaves something out
    extras: frozenset[str]  # each takes in something that a plain run leaves out
    rewrites: bool = False  # it may change files

    def covers(self, failed: "Check") -> bool:
        """Whether this passing shows that what `failed` would now pass too."""
        compiles = self.kind == "test" or self.family == failed.family != ""
        same_kind = self.kind == failed.kind or (failed.kind == "build" and compiles)
        same_family = self.family == failed.family or not (self.family and failed.family)
        inside = all(any(_holds(own, path) for own in self.paths) for path in failed.paths or ["/"])
        takes_in = failed.extras <= self.extras or not self.extras.isdisjoint(("all", "ci"))
        return (
            same_kind
            and same_family
            and (not self.paths or inside)
            and self.filters <= failed.filters
            and takes_in
        )


def check_of(command: Command) -> Check | None:
    program, arguments, extras = command.program, list(command.words[1:]), set[str]()
    if program in _TOOLS or program in _LINTERS:
        kind, family = _TOOLS.get(program, ("lint", program))
    elif program in _FAMILIES or program in _TASK_RUNNERS:
        task = next((word for word in command.operands if word != "run"), "")
        name, *suffixes = re.split("[:_-]", task)
        if name not in _TASKS and not (program in ("tox", "nox") and not task):
            return None
        kind, family, extras = _TASKS.get(name, "test"), _FAMILIES.get(program, ""), set(suffixes) - {"unit"}
        arguments = arguments[arguments.index(task) + 1 :] if task else []
    else:
        return None
    paths, filters = set[str](), set[str]()
    for before, word in pairwise(["", *arguments]):
        flag, _, value = word.partition("=")
        if before in _WIDENING or flag in _WIDENING:
            extras |= set((word if before in _WIDENING else value).split(",")) - {""}
        elif before in _NARROWING or flag in _NARROWING:
            filters.add(word if before in _NARROWING else value or flag)
        elif word[:1] != "-" and before not in _TAKES_VALUE and word not in ("check", "run"):
            paths.add(posixpath.normpath(word.removesuffix("...") or "."))
    # A project's own lint task often formats as well.
    is_own_task = program in _TASK_RUNNERS or (family == "js" and program in _FAMILIES)
    rewrites = (kind == "lint" and is_own_task) or any(map(_REWRITING.match, arguments))
    whole = "." in paths
    return Check(
        kind, family, frozenset(() if whole else paths), frozenset(filters), frozenset(extras), rewrites
    )


def _holds(outer: str, path: str) -> bool:
    return path == outer or path.startswith((f"{outer}/", f"{outer}::"))
