"""What came of a call: whether it failed and why, or the lines that say what it achieved.

Many tools never set an error flag, and a pipe hides an exit code.
"""

import re

import msgspec

from refold.hosts.authorship import is_rejection
from refold.window.activity.envelopes import unwrap

_EDGE = 1_500  # status lines stand at the end of an output
_SCANNED = 20_000
_LONGEST_PLAIN_ERROR = 1_000

_ERROR_WORD = r"(?:\w{0,60}(?:Error|Exception)|ERROR|error|fatal|Failed|failed)"
_OPENS_WITH_ERROR = re.compile(
    rf"<tool_use_error>|{_ERROR_WORD}[:\[]|aborted\b|MCP error |Error (?:executing|calling) tool"
    r"|[\w. ]{1,40} (?:failed|rejected|timed out)(?::| for| by| after)|Traceback \(most recent"
    r"|HTTP(?:/[\d.]{1,4}| Error)? [45]\d\d\b|(?:错误|エラー|Fehler|Erreur|Errore?|Ошибка) ?[:：]"
    r"|\{'(?:error': (?:'[^']|\"[^\"]|\{'|True)|(?:ok|success)': False)"
    r"|\{\"(?:ok|success)\": ?false"
)
_MAY_OPEN_WITH_ERROR = re.compile(rf"{_ERROR_WORD} ")  # an article can open like this too, but is longer
_RUNNER_FAILED = re.compile(
    r"^(?:[ \t]{0,20}(?:--- FAIL: |Tests?:? .{0,80}\b[1-9]\d{0,6} failed|[1-9]\d{0,6} failing)|FAIL(?:ED)?\b"
    r"|(?:={1,99} )?\d{1,7} (?:failed|errors?)\b.{0,200} in \d|test result: FAILED"
    r"|Traceback \(most recent|panic: "
    r"|npm (?:ERR!|error)|error(?:\[E\d{1,5}\])?: |make(?:\[\d{1,3}\])?: \*\*\*|\S{1,300}: error TS\d"
    r"|.{0,20}BUILD FAIL|(?:vet: )?\S{1,300}\.go:\d{1,6}:\d{1,4}: |\S{0,40} ?ERROR task failed)",
    re.MULTILINE,
)
_TALLY = re.compile(
    r"\b\d{1,7} (?:pass(?:ed|ing)|failed|failing|issues?|errors?)\b|^Ran \d{1,7} test|All checks passed"
)
_PACKAGE_PASSED = re.compile(r"^ok {1,2}\t?(\S++)", re.MULTILINE)
_PACKAGE_FAILED = re.compile(r"^FAIL\t(\S++)", re.MULTILINE)
_TEST_PASSED = re.compile(r"^--- PASS: (\S++)", re.MULTILINE)
_TEST_FAILED = re.compile(r"^--- FAIL: (\S++)", re.MULTILINE)
_PYTEST_FAILED = re.compile(r"^FAILED (\S{1,300}::\S++)", re.MULTILINE)
_LINTED = re.compile(r"\b\d{1,7} issues?\b|All checks passed")
_NO_SUCH_PROGRAM = re.compile(
    r"command not found|no task \S{1,80} found|Missing script|No rule to make target"
    r"|\bcd:.{0,200}[Nn]o such file"
)
# A commit, a pushed branch, or the address of what was made.
_RECEIPT = re.compile(
    r"^(?:\[\S{1,200}(?: \(root-commit\))? [0-9a-f]{7,40}\] .*|https?://\S++$"
    r"| [ *+] (?:\[new \w{1,9}\]|\w{7,40}\.{2,3}\w{7,40}) .{1,200} -> .*)",
    re.MULTILINE,
)
_WRAPPER = re.compile(
    r"(?:Chunk ID|Wall time|Original token count|Total output lines|Output|Command):"
    r"|Process (?:exited|running)"
    r"|(?:Command exited with|Exit) code\b|</?(?:output|returncode)>|Traceback \(|FAIL$"
    r"|exit status \d{1,9}$|ok\s"
)
_SAYS_WHY = re.compile(
    r"(?i:error(?!s?[/.]\w|s v\d)|mismatch|, want |exception|fatal|panic|denied|refused|cannot"
    r"|can't|could not|not found|no such|undefined"
    r"|invalid|expected|unknown|missing|timed out|rejected)"
    r"|^E {2}"
)
# A task runner puts its tag before each line.
_AT_A_PLACE = re.compile(r"(?:\[\S{1,40}\] |vet: )?\S{1,200}\.\w{1,9}:\d{1,7}(:\d{1,5})?: (?!warning|[✓✔])")
_NOISE = re.compile(
    r"\bWARN|\b(?:INFO|DEBUG)\b|\bwarning\b|^=== (?:RUN|PAUSE|CONT)|^--- PASS|^> |ERROR task failed$"
)
_NAMES_FAILURE = re.compile(r"FAIL|failed|✗|✘|×")
_ESCAPE = re.compile(r"\x1b\[[0-9;]{0,40}[A-Za-z]")


class Outcome(msgspec.Struct, frozen=True):
    failed: bool = False
    rejected: bool = False  # by the user, so it never ran
    why: tuple[str, ...] = ()  # the most telling first
    tally: str = ""  # of a run of tests or a linter
    receipts: tuple[str, ...] = ()
    passed_packages: frozenset[str] = frozenset()
    failed_packages: frozenset[str] = frozenset()
    passed_tests: frozenset[str] = frozenset()
    failed_tests: frozenset[str] = frozenset()
    never_started: bool = False  # there is no such program, task or folder
    running_as: str = ""


def outcome_of(result: str, *, flagged: bool, shows_a_file: bool, is_check: bool = False) -> Outcome:
    """What `shows_a_file` may quote any failure, so only its envelope and its opening count."""
    output, failed, running_as = unwrap(result)
    if is_rejection(output):
        return Outcome(failed=True, rejected=True, why=(output.partition("\n")[0],))
    end = "" if shows_a_file else _ESCAPE.sub("", output[-_SCANNED if is_check else -_EDGE :])
    failed = (
        flagged or failed or (failed is None and _reads_as_error(output)) or bool(_RUNNER_FAILED.search(end))
    )
    packages = _PACKAGE_PASSED.findall(end)
    return Outcome(
        failed=failed,
        why=(_why(output) or ("(no output)",)) if failed else (),
        tally=_tally(end, packages),
        receipts=tuple(line.strip() for line in _RECEIPT.findall(end)[:3]),
        passed_packages=frozenset(packages),
        failed_packages=frozenset(_PACKAGE_FAILED.findall(end)),
        passed_tests=frozenset(_TEST_PASSED.findall(end)),
        failed_tests=frozenset(_TEST_FAILED.findall(end) + _PYTEST_FAILED.findall(end)),
        never_started=failed and _NO_SUCH_PROGRAM.search(end, 0, 400) is not None,
        running_as=running_as,
    )


def _tally(end: str, packages: list[str]) -> str:
    if tests := _TEST_PASSED.findall(end):
        return (
            "; ".join(f"--- PASS: {name}" for name in tests)
            if len(tests) <= 2
            else f"{len(tests)} tests passed"
        )
    if packages:
        passed = f"{len(packages)} package{'s' * (len(packages) > 1)} ok"
        return "; ".join([*_LINTED.findall(end)[-1:], passed])
    lines = (line.strip("= \t\r") for line in reversed(end[-_EDGE:].split("\n")))
    return next((line for line in lines if len(line) < 160 and _TALLY.search(line)), "")


def _reads_as_error(output: str) -> bool:
    opening = output[:400].lstrip()
    is_short = len(output) < _LONGEST_PLAIN_ERROR
    return bool(_OPENS_WITH_ERROR.match(opening) or (is_short and _MAY_OPEN_WITH_ERROR.match(opening)))


def _why(output: str) -> tuple[str, ...]:
    if len(output) > 2 * _SCANNED:
        output = output[:_SCANNED].rpartition("\n")[0] + "\n" + output[-_SCANNED:].partition("\n")[2]
    output = output.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
    stripped = (line.strip() for line in output.split("\n"))
    lines = list(dict.fromkeys(line for line in stripped if line and not _WRAPPER.match(line)))
    lines = [line for line in lines if not _NOISE.search(line, 0, 300)] or lines
    if "Traceback (most recent call last)" in output:
        lines.reverse()  # the cause comes last
    culprits = [line for line in lines if _NAMES_FAILURE.search(line, 0, 300)]
    causes = [line for line in lines if _AT_A_PLACE.match(line) or _SAYS_WHY.search(line, 0, 300)]
    if _TEST_FAILED.search(output):  # a test logs as it goes, and the line that stops it comes last
        causes = [line for line in causes if "_test.go:" in line][-1:] + causes
    else:  # a compiler or a linter gives the column too
        causes.sort(key=lambda line: not ((place := _AT_A_PLACE.match(line)) and place[1]))
    best = [*causes[:1], *culprits[:1], *causes[1:3]] or lines[:1] + lines[-1:]
    if best and all(len(line) > 300 for line in best):
        best += [line for line in lines if 12 <= len(line) <= 300][:1]
    best.sort(key=lambda line: not 12 <= len(line) <= 300)  # a line that can be quoted whole says most
    return tuple(dict.fromkeys(_ESCAPE.sub("", line[:2_000]) for line in best))
