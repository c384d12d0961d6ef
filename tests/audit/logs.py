"""Claude Code sessions written for these tests, and the commands that read them."""

import json
from datetime import UTC, datetime, timedelta

from typer.testing import CliRunner

from refold.cli.app import app
from tests.replay.recordings import result, text, use, write_lines

MODEL = "claude-sonnet-5"
# Its list prices, in dollars a token.
INPUT, WRITE, LONG_WRITE, READ, OUTPUT = 2e-6, 2.5e-6, 4e-6, 0.2e-6, 10e-6


def usage(fresh=0, read=0, write=0, output=0, **fields):
    counts = {"input_tokens": fresh, "cache_read_input_tokens": read, "cache_creation_input_tokens": write}
    return {**counts, "output_tokens": output, **fields}


class Claude:
    """Each line follows the one before, five seconds later."""

    def __init__(self, name="s", **everywhere):
        self.name, self.lines, self.tip, self.window = name, [], None, 0
        self.now = datetime(2026, 3, 1, 9, tzinfo=UTC)
        self.everywhere = everywhere

    def line(self, kind, **fields):
        self.wait(5)
        uuid = f"{self.name}-{len(self.lines)}"
        line = {"type": kind, "uuid": uuid, "parentUuid": self.tip, "timestamp": self.now.isoformat()}
        self.lines.append(line | self.everywhere | fields)
        self.tip = uuid
        return self

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        return self

    def say(self, words, **fields):
        return self.line("user", message={"role": "user", "content": words}, **fields)

    def reply(self, *blocks, billed=None, grow=1_000, model=MODEL, stop="end_turn"):
        """By default it reads the last prompt from the cache, and writes `grow` more tokens."""
        billed = billed or usage(read=self.window, write=grow, output=100)
        self.window = sum(billed[name] for name in usage() if name != "output_tokens")
        message = {"id": f"msg-{self.name}-{len(self.lines)}", "model": model, "role": "assistant"}
        for block in blocks or [text("Done.")]:
            self.line(
                "assistant", message=message | {"content": [block], "usage": billed, "stop_reason": stop}
            )
        return self

    def replies(self, count):
        for _ in range(count):
            self.say("Go on.").reply()
        return self

    def call(self, tool, output="ok", failed=False, **tool_input):
        call_id = f"call-{self.name}-{len(self.lines)}"
        return self.reply(use(call_id, tool, **tool_input)).say([result(call_id, output, is_error=failed)])

    def compact(self, summary, **about):
        about = {"trigger": "auto", "preTokens": self.window, **about}
        boundary = {"subtype": "compact_boundary", "parentUuid": None, "logicalParentUuid": self.tip}
        self.window = 0
        return self.line("system", compactMetadata=about, **boundary).say(summary, isCompactSummary=True)

    def save(self, folder, name=None):
        folder.mkdir(parents=True, exist_ok=True)
        return write_lines(folder / f"{name or self.name}.jsonl", self.lines)


RULE = "Never touch the billing tables without asking."


def forgetful():
    """A compaction that drops a rule, a failure and a name, after which the agent does things again."""
    session = Claude().say(f"Rename the export command to dump. {RULE}").reply(grow=100_000).say("Start.")
    session.call("Read", "LIMIT is in settings_v2.toml, see export_rows", file_path="/app/cli.py")
    session.call("Bash", "relation is locked by another process", failed=True, command="make migrate")
    session.compact("The user wants the export command renamed to dump. It is export_rows.")
    session.call("Read", file_path="/app/cli.py").call("Read", file_path="/app/new.py")
    session.call("Bash", command="grep export_rows settings_v2.toml brand_new.txt")
    session.call("Bash", "still locked", failed=True, command="make migrate", description="Try again")
    return session.reply()


def refold(*arguments, **options):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)


def audited(*arguments):
    return json.loads(refold("audit", *arguments, "--json").stdout)
