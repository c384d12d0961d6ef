"""Where things stand, and that none of it is stale."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.window.sessions import Script

FAILS = "E   KeyError: 'a'\n1 failed in 0.1s"


@pytest.mark.parametrize(
    ("failed", "passed", "closes"),
    [
        ("pytest tests/test_a.py::test_x", "pytest", True),
        ("pytest tests/test_a.py -k x", "cd app && python -m pytest -q tests 2>&1 | tail -3", True),
        ("go test ./a -run TestX", "mise run test", True),
        ("go build ./...", "env A=1 go test ./...", True),
        ("ruff check . && pytest", "pytest", False),
        ("pytest", "pytest tests/test_a.py", False),
        ("pytest tests/test_a.py", "pytest -k other", False),
        ("pytest", "npm test", False),
        ("go test -tags=integration ./...", "go test ./...", False),
        ("make lint", "make test", False),
        ("go build -tags=e2e ./a", "go vet -tags=e2e ./a", True),
        ("git fetch && git rebase origin/main", "git rebase origin/main", True),
        ("git rebase origin/main", "git rebase --continue", True),
        ("git push", "git push -u origin tidy", True),
        ("git push origin a", "git push origin b", False),
    ],
)
def test_a_failure_closes_when_a_later_run_covers_it(failed, passed, closes):
    script = Script().run(failed, FAILS, failed=True).run(passed, "3 passed in 0.1s")
    assert bool(script.status("Failed")) is not closes


def test_only_the_latest_failure_of_a_test_is_open():
    script = Script().run("cd app && go test", "sh: cd: app: No such file or directory", failed=True)
    script.run("make test && make lint", "--- FAIL: TestSum\n sum_test.go:4: no setup", failed=True)
    script.run("go test -run TestSum ./app", "--- FAIL: TestSum\n sum_test.go:9: off by one", failed=True)
    assert re.findall(r"failed: (\S+)", script.status("Failed")) == ["sum_test.go:9:"]
    assert "make test && make lint → failed (what failed in it was run" in script.status("Latest checks")


@pytest.mark.parametrize("line", ["--- FAIL: Test{}", "FAILED a.py::test_{}"])
def test_a_cause_is_not_given_as_open_once_its_test_has_moved_on(line):
    both = f"error: no setup\n{line.format('Sum')}\n{line.format('Mean')}"
    script = Script().run("make test", both, failed=True)
    script.run("make test-one", f"error: off by one\n{line.format('Sum')}", failed=True)
    first, second = script.status("Failed").splitlines()
    assert first.endswith(f"not run again since: {line.format('Mean').split()[-1]}")
    assert "off by one" in second
    assert "$ make test →" not in script.run("make test-two", line.format("Mean"), failed=True).status(
        "Failed"
    )


def test_an_amended_commit_and_a_place_that_a_file_has_left_are_not_named():
    script = (
        Script().run("git commit -m One", "[main 1111111] One").run("git commit -m Two", "[main 2222222] Two")
    )
    script.run("git commit --amend", "[main 3333333] Two").run("mv a.md b.md").run("mv b.md c.md")
    assert re.findall(r"main (\d)", script.status("Already done")) == ["1", "3"]
    assert "moved to c.md: {a.md, b.md}" in script.status("Files")


def test_a_search_that_finds_nothing_leaves_nothing_open():
    script = Script().run("grep -r nothing src", "Exit code 1", failed=True)
    assert not script.status("Failed")
    assert "failed" not in script.conversation().record


def test_a_task_that_does_not_exist_and_a_past_one_off_are_not_open():
    script = Script().run("make lint-all", "make: No rule to make target", failed=True)
    script.run("./probe.sh", "Error: no port", failed=True)
    assert re.findall(r"\$ (\S+)", script.status("Failed")) == ["./probe.sh"]
    assert not script.talk("It has no port.", "Now the printer.").status("Failed")


def test_a_check_says_whether_edits_followed():
    script = Script().run("pytest", "3 passed in 0.1s")
    assert "3 passed in 0.1s (no edit since)" in script.status("Latest checks")
    assert "may have changed files" in script.run("./migrate.sh").status("Latest checks")
    assert "files were changed after it" in script.edit("a.py", "a", "b").status("Latest checks")


def test_a_batch_of_refunds_is_a_deed_and_no_plan():
    batch = {"refunds": [{"order": "A-1", "amount": 5, "status": "pending"}]}
    script = Script().call("refund_orders", batch, '{"batch": "b_1"}')
    assert "A-1" in script.status("Already done")
    assert not script.status("Your to-do")


def test_a_move_by_a_tool_is_a_change_of_files():
    script = Script().call("move_file", {"source": "src/a.py", "destination": "lib/b.py"}, "Moved.")
    assert "moved to lib/b.py: src/a.py" in script.status("Files")


def test_only_whole_units_are_shown():
    whole, cut_off = (
        "func Whole() {\n\treturn first(1234567)\n}",
        "func CutOff() {\n\tvalue := second(1234567)",
    )
    script = Script().read("a.go", f"\tend(of, another)\n}}\n\n{whole}\n\n{cut_off}", offset=40, limit=9)
    code = script.edit("a.go", "first(", "third(").edit("a.go", "second(", "fourth(").status("Code")
    assert code.strip() == f"### a.go\n```\n{whole.replace('first', 'third')}\n```"


def test_measurements_and_line_numbers_are_not_names():
    output = "smarthttp.go-162-  x\nok 0.350s 0.387s 2027-01-04T10 0x1f4\n"
    output += "order 48213977 in us-east-1 by parseRef\n"
    names = Script().run("./report", output * 3).status("Names").partition(": ")[2]
    assert names.split() == ["48213977", "parseRef", "smarthttp.go", "us-east-1"]


FILES = ["src/a.py", "src/b.py", "lib/a.py"]
ACTIONS = "read part edit edit edit undo patch sed script revert reset delete move write test narrow".split()  # noqa: SIM905


class Project:
    """Real contents and real test results, beside the history of what an agent did to them."""

    def __init__(self):
        self.script, self.serial, self.undo = Script(), 0, {}
        self.committed = {path: {name: self.value() for name in "fgh"} for path in FILES}
        self.files = {path: dict(values) for path, values in self.committed.items()}
        self.fates, self.failing, self.changed_since_test = {}, set(), None

    def value(self):
        self.serial += 1
        return f"compute_the_value({self.serial}, exactly=True)"

    def text(self, path):
        return "\n\n\n".join(
            f"def {name}():\n    x = 1\n    return {value}" for name, value in self.files[path].items()
        )

    def do(self, action, path, name, passes):
        script, named = self.script, f"/project/{path}"
        if action in ("test", "narrow"):
            command = "pytest" if action == "test" else f"pytest tests/test_{name}.py"
            script.run(f"{command} | tail", "3 passed in 0.1s" if passes else FAILS)
            self.failing = (
                (self.failing | {command})
                if not passes
                else set()
                if action == "test"
                else self.failing - {command}
            )
            self.changed_since_test = False
            return
        before = repr(self.files)
        if action == "revert":
            script.run(f"git checkout -- {path}")
            self.files[path] = dict(self.committed[path])
        elif action == "reset":
            script.run("git reset --hard")
            self.files |= {each: dict(values) for each, values in self.committed.items()}
        elif action == "write":
            self.files[path] = {name: self.value()}
            script.call("write", {"file_path": named, "content": self.text(path)}, "Written.")
        elif name in self.files.get(path, ()):
            self.change(action, path, name)
        self.changed_since_test = self.changed_since_test or repr(self.files) != before

    def change(self, action, path, name):
        script, named, old, new = self.script, f"/project/{path}", self.files[path][name], self.value()
        if action == "read":
            script.read(named, self.text(path))
        elif action == "part":
            script.run(f"sed -n '2,9p' {path}", "\n".join(self.text(path).split("\n")[1:9]))
        elif action == "delete":
            script.run(f"rm {path}")
            del self.files[path]
        elif action == "move":
            script.run(f"git mv {path} old/{self.serial}.py")
            self.files[f"old/{self.serial}.py"] = self.files.pop(path)
        else:
            new = self.undo.pop((path, name), new) if action == "undo" else new
            self.files[path][name], self.undo[path, name] = new, old
            if action == "patch":
                hunk = f"@@\n-    return {old}\n+    return {new}"
                patch = f"*** Begin Patch\n*** Update File: {path}\n{hunk}\n*** End Patch"
                script.call("apply_patch", {"input": patch}, "Success.")
            elif action in ("sed", "script"):
                script.run(
                    f"sed -i 's/{old}/{new}/' {path}" if action == "sed" else "python tools/rewrite.py"
                )
            else:
                script.edit(named, old, new)


steps = st.tuples(st.sampled_from(ACTIONS), st.sampled_from(FILES), st.sampled_from("fgh"), st.booleans())


@settings(max_examples=150)
@given(st.lists(steps, min_size=4, max_size=25))
def test_no_statement_is_stale(actions):
    project = Project()
    for action in actions:
        project.do(*action)
    status, hidden_change = project.script.status, any(action[0] == "script" for action in actions)

    for path, code in re.findall(r"### (\S+)\n```\n(.*?)\n```", status("Code"), re.DOTALL):
        units = f"\n{project.text(path.removeprefix('/project/'))}\n\n"
        assert all(f"\n{unit}\n\n" in units for unit in code.split("\n⋮\n"))

    for fate, folder, names in re.findall(r"- (.*): (\S*/)\{?([^}\n]*)", status("Files")):
        for path in (f"{folder}{name}".removeprefix("/project/") for name in names.split(", ")):
            if fate != "may have changed":
                assert (path in project.files) is not fate.startswith(("deleted", "moved")), (fate, path)
            if fate.startswith("reverted") and not hidden_change:
                assert project.files[path] == project.committed[path]

    assert set(re.findall(r"\$ (.*) \| tail → failed", status("Failed"))) == project.failing
    if project.changed_since_test:
        assert "no edit since" not in status("Latest checks")
