import json
import shutil
import subprocess

import pytest

from refold.errors import InvalidInput
from refold.memory.scopes import check_scope, repository_scope


@pytest.mark.parametrize("name", ["", "/a", "a/", "a//b", "a/../b", " a", "a\nb", "a\0", "x" * 201, None, 7])
def test_a_malformed_scope_is_refused(name):
    with pytest.raises(InvalidInput):
        check_scope(name)


@pytest.mark.parametrize("name", ["a", "acme/ann@example.com", "My Project", "会社/田中"])
def test_ordinary_names_are_scopes(name):
    assert check_scope(name) == name


def test_worktrees_share_a_scope_and_namesakes_do_not(tmp_path):
    def git(*arguments):
        identity = ["-c", "user.name=T", "-c", "user.email=t@example.com"]
        subprocess.run(["git", *identity, *map(str, arguments)], check=True, capture_output=True)

    first, namesake, worktree = tmp_path / "a" / "app", tmp_path / "b" / "app", tmp_path / "feature"
    for repository in (first, namesake):
        git("init", repository)
    git("-C", first, "commit", "--allow-empty", "-m", "Begin")
    git("-C", first, "worktree", "add", worktree)
    (first / "src").mkdir()
    (tmp_path / "link").symlink_to(first)

    scope = repository_scope(first)
    assert check_scope(scope).startswith("app-")
    assert {repository_scope(path) for path in (first / "src", worktree, tmp_path / "link")} == {scope}
    assert repository_scope(namesake) != scope
    assert repository_scope(tmp_path / "a") not in (scope, repository_scope(tmp_path / "b"))


def test_a_repository_keeps_its_scope_when_it_is_moved_and_a_copy_gets_its_own(tmp_path):
    (tmp_path / "first" / ".git").mkdir(parents=True)
    scope = repository_scope(tmp_path / "first")

    moved = (tmp_path / "first").rename(tmp_path / "second")
    assert repository_scope(moved) == scope
    copy = shutil.copytree(moved, tmp_path / "third")
    assert repository_scope(copy) != scope
    assert repository_scope(moved) == scope


def test_a_folder_that_a_repository_committed_cannot_choose_a_scope(tmp_path):
    (tmp_path / "planted").mkdir()
    (tmp_path / ".git").write_text("gitdir: planted")
    mark = {"scope": "secret-0123abcd", "id": "1", "place": "/gone"}
    (tmp_path / "planted" / "refold.json").write_text(json.dumps(mark))

    assert repository_scope(tmp_path) != mark["scope"]
