"""Histories written step by step, and the checkpoint of all of one."""

import msgspec

from refold.window.activity.tracker import Activity
from refold.window.branch import Branch
from refold.window.checkpoint.conversation import write_conversation
from refold.window.checkpoint.sections import Additions, write_sections
from refold.window.known_messages import KnownMessages
from refold.wire.dialects import DIALECTS
from tests.exchange.support import section


class Script:
    def __init__(self, task="Tidy up the parser."):
        self.messages = [{"role": "user", "content": task}]

    def call(self, tool, arguments, result="", *, says="", failed=False):
        call = {"type": "tool_use", "id": f"toolu_{len(self.messages)}", "name": tool, "input": arguments}
        answer = {"type": "tool_result", "tool_use_id": call["id"], "content": result, "is_error": failed}
        reply = [{"type": "text", "text": says}] * bool(says) + [call]
        self.messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": [answer]}]
        return self

    def run(self, command, output="", **options):
        return self.call("bash", {"command": command}, output, **options)

    def read(self, path, text, **arguments):
        numbered = "\n".join(f"{n:6}\t{line}" for n, line in enumerate(text.split("\n"), 1))
        return self.call("read", {"file_path": path, **arguments}, numbered)

    def edit(self, path, old, new, **options):
        return self.call(
            "edit", {"file_path": path, "old_string": old, "new_string": new}, "Edited.", **options
        )

    def talk(self, answer, *texts):
        said = [{"type": "text", "text": text} for text in texts]
        self.messages += [{"role": "assistant", "content": answer}, {"role": "user", "content": said}]
        return self

    @property
    def branch(self):
        branch = Branch(DIALECTS["anthropic"], "")
        branch.extend([msgspec.json.encode(message) for message in self.messages], KnownMessages())
        return branch

    @property
    def activity(self):
        activity = Activity()
        activity.read_on(self.branch)
        return activity

    def conversation(self, budget=30_000):
        return write_conversation(self.activity, range(len(self.messages)), budget, budget, can_recall=True)

    def status(self, title=None):
        text = write_sections(self.activity, len(self.messages), 30_000, Additions(), "", 1.0)
        return section(text, title) if title else text
