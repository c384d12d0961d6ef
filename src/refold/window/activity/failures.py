"""Which failures still stand, and the latest run of each check."""

from dataclasses import dataclass

from refold.window.activity.checks import Check
from refold.window.activity.effects import only_looks
from refold.window.activity.files import normal, same_file
from refold.window.activity.steps import Step
from refold.wire.message import input_text

_MOST_OPEN = 300


@dataclass
class OpenFailure:
    step: Step  # the latest attempt
    times: int
    uncovered: list[Check]  # of the script's checks, those that no later run has shown to pass
    tests: frozenset[str]  # of those that failed in it, the ones that have not been run again


def attempt_of(step: Step) -> str:
    """The same for two steps that try the same thing."""
    return (
        step.intent.headline if step.intent.is_command else f"{step.call.name} {input_text(step.call.input)}"
    )


class FailureHistory:
    def __init__(self) -> None:
        self.open: dict[str, OpenFailure] = {}  # the latest last
        self.latest_checks: dict[Check, Step] = {}

    def read(self, step: Step) -> None:
        intent, outcome = step.intent, step.outcome
        if (
            outcome.rejected
            or (outcome.never_started and intent.checks)
            or (outcome.running_as and not outcome.failed)
        ):
            return
        for check in intent.checks:
            self.latest_checks = {
                old: run for old, run in self.latest_checks.items() if not check.covers(old)
            }
            self.latest_checks[check] = step
            if len(self.latest_checks) > _MOST_OPEN:
                del self.latest_checks[next(iter(self.latest_checks))]
        if rerun := outcome.failed_tests | outcome.passed_tests:
            for each in self.open.values():
                each.tests -= rerun
        if not outcome.failed:
            if self.open:
                self.open.pop(attempt_of(step), None)
            if self.open and intent.kind not in ("read", "look"):
                self.open = {key: each for key, each in self.open.items() if not _closes(step, each)}
        elif not _found_nothing(step):
            before = self.open.pop(attempt_of(step), None)
            self.open = {key: each for key, each in self.open.items() if not _is_overtaken(each, step)}
            self.open[attempt_of(step)] = OpenFailure(
                step, before.times + 1 if before else 1, list(intent.checks), outcome.failed_tests
            )
            if len(self.open) > _MOST_OPEN:
                del self.open[next(iter(self.open))]

    def note_new_request(self) -> None:
        """A failed one-off script stays in the conversation, but is no part of the next piece of work."""
        self.open = {key: each for key, each in self.open.items() if not _is_one_off(each.step)}


def _is_one_off(step: Step) -> bool:
    return step.intent.is_command and step.intent.kind == "other" and not step.intent.checks


def _found_nothing(step: Step) -> bool:
    """A look at files that fails is an answer, and leaves nothing to mend."""
    return step.intent.is_of_files and step.intent.kind in ("read", "look")


def _is_overtaken(failure: OpenFailure, later: Step) -> bool:
    """A later failure of the same checks, or of the same tests, says what is wrong now."""
    checks = later.intent.checks
    if failure.step.outcome.failed_tests and not failure.tests:
        return True
    return bool(checks) and set(checks) == set(failure.step.intent.checks)


def _closes(step: Step, failure: OpenFailure) -> bool:
    """It also strikes the checks that `step` covers off the failure."""
    failed, checks = failure.step, step.intent.checks
    if failed.intent.checks:
        failure.tests = failure.tests.difference(*(each.filters for each in checks))
        if failed.outcome.failed_tests and not failure.tests:
            return True
        packages = failed.outcome.failed_packages
        if packages and packages <= step.outcome.passed_packages and not any(each.filters for each in checks):
            return True
        failure.uncovered = [old for old in failure.uncovered if not any(new.covers(old) for new in checks)]
        return not failure.uncovered
    if failed.intent.kind == "edit":
        return any(same_file(normal(failed.intent.path), normal(event.path)) for event in step.intent.events)
    tried, worked = _aims(failed), _aims(step)
    resumed = [set(command.words[:2]) for command in step.intent.commands if "--continue" in command.words]
    # What comes earlier in a script only prepares its last command.
    return any(
        any(aim <= other for other in worked) or any(each <= aim for each in resumed) for aim in tried[-1:]
    )


def _aims(step: Step) -> list[set[str]]:
    """What a script's commands set out to do, without their options and free text."""
    acting = (command for command in step.intent.commands if not only_looks(command))
    return [{command.program, *(word for word in command.operands if " " not in word)} for command in acting]
