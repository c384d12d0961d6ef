"""Whether a call failed, and the lines that say why. Many tools never set an error flag."""

import re

import msgspec

_EDGE = 1_500  # status lines stand at the start or the end of an output
_SCANNED = 20_000

_EXIT_CODE = re.compile(
    r"^[\[(<]?(?:(?:The )?(?:Process|Command) (?:exited|failed|finished) with (?:exit )?(?:code|status)"
    r"|Exit (?:code|status)|exit_?code|return ?code)[:=> ]+(-?\d+)"
    r"|\"(?:exit_?[cC]ode|returncode)\": ?(-?\d+)",
    re.MULTILINE | re.IGNORECASE,
)
_STILL_RUNNING = re.compile(r"^Process running with session|^Command running in background", re.MULTILINE)
_OPENS_WITH_ERROR = re.compile(
    r"\s*(?:<tool_use_error>|(?:\w*Error|ERROR|error|\w*Exception|fatal|Failed|failed)[:\[]|aborted\b"
    r"|[\w. ]{1,40} (?:failed|rejected|timed out)(?::| for| by| after)|Traceback \(most recent"
    r"|HTTP(?:/[\d.]+| Error)? [45]\d\d\b|(?:错误|エラー|Fehler|Erreur|Errore?|Ошибка) ?[:：]"
    r"|\{'(?:error': (?:'[^']|\"[^\"]|\{'|True)|(?:ok|success)': False))"
)
# An article can open like this too, but is longer.
_MAY_OPEN_WITH_ERROR = re.compile(r"\s*(?:\w*Error|ERROR|error|\w*Exception|fatal|Failed|failed) ")
_LONGEST_PLAIN_ERROR = 1_000
_FAILED_STATUSES = ("error", "failed", "declined")
_RUNNER_FAILED = re.compile(
    r"^(?:\s*--- FAIL: |FAIL(?:ED)?\b|(?:=+ )?\d+ (?:failed|errors?)\b.* in \d"
    r"|\s*Tests?:? .*\b[1-9]\d* failed"
    r"|\s*[1-9]\d* failing|test result: FAILED|Traceback \(most recent|panic: |npm (?:ERR!|error)"
    r"|error(?:\[E\d+\])?: |make(?:\[\d+\])?: \*\*\*|\S+: error TS\d|.*BUILD FAIL)",
    re.MULTILINE,
)
_RUNNER_PASSED = re.compile(
    r"^ok\s|^PASS\b|^OK\b|\b\d+ pass(?:ed|ing)\b|test result: ok|All checks passed", re.M
)
_WRAPPER = re.compile(
    r"(?:Chunk ID|Wall time|Original token count|Total output lines|Output|Command):"
    r"|Process (?:exited|running)"
    r"|(?:Command exited with|Exit) code\b|</?(?:output|returncode)>|Traceback \(|FAIL$|exit status \d+$"
)
_SAYS_WHY = re.compile(
    r"(?i:error|exception|fatal|panic|denied|refused|cannot|can't|could not|not found|no such|undefined"
    r"|invalid|expected|unknown|missing|timed out|rejected)|^\S+\.\w+:\d+(?::\d+)?: (?!warning)|^E {2,}"
)
_NAMES_FAILURE = re.compile(r"FAIL|failed|✗|✘|×")
_OUTPUT_HEADER = re.compile(
    r"\A(?:Command|Chunk ID|Exit code|Wall time):.*?^Output:\n?", re.DOTALL | re.MULTILINE
)
_ESCAPE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class Outcome(msgspec.Struct, frozen=True):
    failed: bool = False
    why: tuple[str, ...] = ()  # the most telling first
    tests_passed: bool = False
    finished: bool = True


def output_of(result: str) -> str:
    """A result without the header that a shell tool puts before the output."""
    if result.startswith('{"output":'):
        try:
            return str(msgspec.json.decode(result)["output"])
        except msgspec.DecodeError:
            return result
    header = _OUTPUT_HEADER.match(result, 0, _SCANNED)
    return result[header.end() :] if header else result


def outcome_of(result: str, *, flagged: bool, shows_a_file: bool) -> Outcome:
    output = output_of(result)
    header = result[: len(result) - len(output)] if result.endswith(output) else result[-_EDGE:]
    last_line = output.rstrip()[-200:].rpartition("\n")[2]
    status = _EXIT_CODE.search(header) or _EXIT_CODE.match(output) or _EXIT_CODE.match(last_line)
    end = "" if shows_a_file else output[-_EDGE:]
    failed = (
        flagged
        or (status is not None and int(status[1] or status[2]) != 0)
        or (status is None and _reads_as_error(output))
        or _RUNNER_FAILED.search(end) is not None
    )
    if failed:
        return Outcome(True, _why(output) or (status[0] if status else "(no output)",))
    finished = not _STILL_RUNNING.search(header or output[:200])
    return Outcome(tests_passed=_RUNNER_PASSED.search(end) is not None, finished=finished)


def _reads_as_error(output: str) -> bool:
    if _OPENS_WITH_ERROR.match(output, 0, 200):
        return True
    if not output.lstrip().startswith("{"):
        return len(output) < _LONGEST_PLAIN_ERROR and _MAY_OPEN_WITH_ERROR.match(output) is not None
    try:
        fields = msgspec.json.decode(output[:_SCANNED])
    except (ValueError, RecursionError):
        return False
    denied = fields.get("ok") is False or fields.get("success") is False
    return bool(fields.get("error")) or denied or fields.get("status") in _FAILED_STATUSES


def _why(output: str) -> tuple[str, ...]:
    if len(output) > 2 * _SCANNED:
        output = output[:_SCANNED].rpartition("\n")[0] + "\n" + output[-_SCANNED:].partition("\n")[2]
    stripped = (line.strip() for line in output.split("\n"))
    lines = list(dict.fromkeys(line for line in stripped if line and not _WRAPPER.match(line)))
    if "Traceback (most recent call last)" in output:
        lines.reverse()  # the cause comes last
    causes = [line for line in lines if _SAYS_WHY.search(line, 0, 300)]
    culprits = [line for line in lines if _NAMES_FAILURE.search(line, 0, 300)]
    best = [*causes[:1], *culprits[:1], *causes[1:3]] or lines[:1] + lines[-1:]
    if best and all(len(line) > 300 for line in best):
        best += [line for line in lines if 12 <= len(line) <= 300][:1]
    best.sort(key=lambda line: not 12 <= len(line) <= 300)  # a line that can be quoted whole says most
    return tuple(dict.fromkeys(_ESCAPE.sub("", line) for line in best))
