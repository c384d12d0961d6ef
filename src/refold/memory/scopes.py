"""Scope names: which are valid, how they nest, and the one that a repository gets."""

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from refold.errors import InvalidInput
from refold.system.files import write_privately

MAX_SCOPE_LENGTH = 200
_MARK_FILE = "refold.json"
_REPOSITORY_SCOPE = re.compile(r"[A-Za-z0-9._-]{1,60}-[0-9a-f]{8}")


class _Mark(NamedTuple):
    scope: str
    id: str
    place: str  # where it was last seen


def check_scope(text: str) -> str:
    if not isinstance(text, str) or not text:
        raise InvalidInput('a scope is a name such as "my-project" or "acme/ann"')
    if len(text) > MAX_SCOPE_LENGTH:
        raise InvalidInput(f"a scope has at most {MAX_SCOPE_LENGTH} characters; this one has {len(text):,}")
    if not text.isprintable():
        raise InvalidInput(f"the scope {text!a} holds a character that cannot be printed")
    if any(part in ("", ".", "..") or part != part.strip() for part in text.split("/")):
        raise InvalidInput(f'the scope {text!r} must be names joined by single slashes, such as "acme/ann"')
    return text


def readable_scopes(scope: str) -> list[str]:
    """Those that enclose a scope, whose approved records it reads, and then itself."""
    parts = scope.split("/") if scope else []
    return ["/".join(parts[: length + 1]) for length in range(len(parts))]


def checkout_of(folder: Path) -> Path:
    """The root of the enclosing git checkout, or the folder itself if there is none."""
    folder = folder.resolve()
    return next((each for each in (folder, *folder.parents) if _git_directory(each)), folder)


def repository_scope(cwd: str | os.PathLike[str] | None = None) -> str:
    """The scope of the enclosing git repository, or of the folder itself if there is none.

    It is the folder's name and a hash of where the repository first lived. Its worktrees share it.
    """
    checkout = checkout_of(Path(cwd or Path.cwd()))
    git = _git_directory(checkout)
    home = checkout if git is None else git.parent if git.name == ".git" else git
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", home.name.removesuffix(".git")).strip("-.")[:60]
    by_place = f"{name or 'project'}-{hashlib.sha256(os.fsencode(home)).hexdigest()[:8]}"
    # A repository can commit a folder that is laid out as git's own, but not one of that name.
    return _kept_scope(git, by_place) if git and ".git" in git.parts and git.is_dir() else by_place


def _kept_scope(git: Path, by_place: str) -> str:
    """A mark among git's own files moves with the repository, and no clone gets it."""
    mark = _mark_in(git)
    if mark and mark.place == str(git):
        return mark.scope
    original = mark and _mark_in(Path(mark.place))
    is_moved = mark and not (original and original.id == mark.id)  # a copy leaves its original behind
    mark = (
        mark._replace(place=str(git)) if mark and is_moved else _Mark(by_place, os.urandom(8).hex(), str(git))
    )
    with suppress(OSError):
        write_privately(git / _MARK_FILE, json.dumps(mark._asdict()).encode())
    return mark.scope


def _mark_in(git: Path) -> _Mark | None:
    try:
        mark = _Mark(**json.loads((git / _MARK_FILE).read_bytes()))
        return mark if _REPOSITORY_SCOPE.fullmatch(mark.scope) and Path(mark.place).is_absolute() else None
    except (OSError, ValueError, TypeError):
        return None


def _git_directory(folder: Path) -> Path | None:
    """Read from git's files, so that git need not be installed or started."""
    marker = folder / ".git"
    try:
        if marker.is_dir():
            return marker.resolve()
        own = folder / os.fsdecode(marker.read_bytes()).removeprefix("gitdir:").strip()
        common = own / "commondir"
        return (own / os.fsdecode(common.read_bytes()).strip() if common.is_file() else own).resolve()
    except (OSError, ValueError):
        return None
