"""An agent that works, remembers and is killed. What it knows of its own is in a folder, as a client's is."""

import json
import os
import random
import signal
import sys
from contextlib import contextmanager

from refold.exchange.fold import ways
from refold.exchange.planner import Planner
from refold.replay.standin import tool_call
from refold.store.database import Database
from tests.exchange.support import Agent, extends, recall
from tests.faults.support import read_file

PHASES = ("fold", "hidden turn", "write", "from outside")
SAVED = ("history", "files_read")


class Trap:
    """Counts the function calls in one run of a phase, and is killed at a random one in a later run."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._length = self._calls = 0
        self._fatal = -1

    @contextmanager
    def armed(self):
        if self._length and self._random.random() < 0.6:
            self._fatal = self._random.randint(1, self._length)
        self._calls = 0
        sys.setprofile(self._step)
        try:
            yield
        finally:
            sys.setprofile(None)
            self._length, self._fatal = self._calls, -1

    def _step(self, *_):
        self._calls += 1
        if self._calls == self._fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def set_in(self, phase):
        write = Database.write

        @contextmanager
        def trapped_write(database, **options):
            with self.armed(), write(database, **options) as connection:
                yield connection

        if phase == "fold":
            ways.apply = self.armed()(ways.apply)
        elif phase == "hidden turn":
            Planner.answer = self.armed()(Planner.answer)
        elif phase == "write":
            Database.write = trapped_write


class Writer:
    def __init__(self, store, folder):
        self._folder = folder
        self._agent = agent = Agent(store, scope="team")
        self._state = load(folder) or {"step": 0, "sent": None, "now": agent.clock.now}
        if "history" in self._state:
            agent.history, agent.files_read = (self._state[name] for name in SAVED)
        else:
            agent.history[0]["content"] += f" You are {folder.name}."
        agent.clock.now = self._state["now"]
        self._sent = self._state["sent"]

    def step(self):
        agent, number = self._agent, self._state["step"]
        name = f"{self._folder.name}x{number}"
        if number % 3 == 0:
            self._acknowledge(agent.refold.remember(f"Written directly: {name}.").text)
            with agent.refold.steer("now"):
                read_file(agent, lines=30)
        elif number % 3 == 1:
            self._remember_in_a_hidden_turn(f"Written by the model: {name}.")
        else:
            draft = agent.refold.remember(f"Draft of {name}, by process {os.getpid()}.")
            self._acknowledge(agent.refold.correct(draft, f"Corrected: {name}, {os.getpid()}.").text)
            agent.ask(recall(query=name), tool_call("read", {"path": name}))
            agent.give("A long line of the file. " * 200)
        self._check_and_save()

    @property
    def has_folded(self):
        return any(report.decision.fold for report in self._agent.reports)

    def _remember_in_a_hidden_turn(self, text):
        def told(call):
            assert "remembered:" in json.dumps(call.body["messages"][-1]).lower()
            self._acknowledge(text)
            return tool_call("run", {"command": "make"})

        self._agent.ask(tool_call("refold_remember", {"text": text}), told)
        self._agent.give("Built. " * 200)

    def _acknowledge(self, text):
        with (self._folder / "acknowledged").open("a") as file:
            file.write(text + "\n")

    def _check_and_save(self):
        agent = self._agent
        report = agent.reports[-1]
        assert agent.standin.refused == []
        assert not report.store_failed
        assert report.decision.fold or not self._sent or extends(agent.sent, self._sent)
        self._sent = agent.sent
        self._state = {name: getattr(agent, name) for name in SAVED} | {
            "step": self._state["step"] + 1,
            "sent": self._sent,
            "now": agent.clock.now,
        }
        (self._folder / "next.json").write_text(json.dumps(self._state))
        (self._folder / "next.json").replace(self._folder / "state.json")


def load(folder):
    state = folder / "state.json"
    return json.loads(state.read_text()) if state.exists() else None


def live(store, folder, phase, seed, working):
    """Until it is killed or, with no phase, until a round of steps has folded. It tells `working` of each."""
    Trap(seed).set_in(phase)
    writer = Writer(store, folder)
    for done in range(1, 201):
        writer.step()
        working.send(None)
        if not phase and done >= 3 and writer.has_folded:
            break
