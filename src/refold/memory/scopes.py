"""Scope names: which are valid, how they nest, and the one that a repository gets."""

import hashlib
import os
import re
from pathlib import Path

from refold.errors import InvalidInput

MAX_SCOPE_LENGTH = 200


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


def repository_scope(cwd: str | os.PathLike[str] | None = None) -> str:
    """The scope of the enclosing git repository, or of the folder itself if there is none.

    It is the folder's name and a hash of where the repository lives, which its worktrees share.
    """
    folder = Path(cwd or Path.cwd()).resolve()
    home = next(filter(None, map(_git_directory, (folder, *folder.parents))), folder)
    if home.name == ".git":
        home = home.parent
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", home.name.removesuffix(".git")).strip("-.")[:60]
    return f"{name or 'project'}-{hashlib.sha256(os.fsencode(home)).hexdigest()[:8]}"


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
