"""What a new turn plainly refers to comes back unasked, and nothing else does."""

import pytest

from tests.exchange.support import extends, file_text

PAGES = {
    "name": ("Invoice INV-20931 was paid on 3 March, by transfer.", "Was INV-20931 ever paid?"),
    "words": (
        "The warranty excludes limescale and descaling damage.",
        "does the warranty cover limescale or descaling?",
    ),
    "chinese": ("保修条款不包括水垢造成的损坏。", "保修条款包括水垢吗"),
}
BROUGHT_BACK = "refold brought this back"


def read_and_fold(agent, fact):
    agent.use("fetch", {"url": "https://shop.example"}, f"{file_text(0, 20)}\n{fact}\n{file_text(0, 20)}")
    agent.work_through_folds(1)


@pytest.mark.parametrize(("fact", "question"), PAGES.values(), ids=PAGES)
def test_a_question_about_a_folded_page_gets_its_passage_once_and_keeps_the_cache(agent, fact, question):
    read_and_fold(agent, fact)
    assert fact not in agent.window
    for _ in range(2):
        agent.hear(question)
        before = agent.sent
        with agent.refold.steer("hold"):
            agent.work()
        assert agent.window.count(fact) == 1
        assert extends(agent.sent, before)
    assert fact not in agent.said_by("user")
    assert not agent.standin.refused


def test_an_error_that_names_something_folded_gets_it(agent):
    read_and_fold(agent, "Set LEDGER_REGION to eu before the first run.")
    agent.use("run", {"command": "./sync"}, "Error: LEDGER_REGION is not set", failed=True)
    agent.ask()
    assert "Set LEDGER_REGION to eu" in agent.window


@pytest.mark.parametrize("turn", ["Thanks, carry on.", "Is there a warranty?", "What about INV-99999?"])
def test_a_turn_that_refers_to_nothing_plainly_gets_nothing(agent, turn):
    read_and_fold(agent, PAGES["words"][0])
    agent.hear(turn)
    agent.ask()
    assert BROUGHT_BACK not in agent.window


def test_a_file_as_it_was_before_an_edit_is_not_brought_back(agent):
    agent.use("read", {"path": "conf.py"}, f"{file_text(0)}\nRETRY_LIMIT = 3")
    agent.use("run", {"command": "sed -i s/3/9/ conf.py"}, "")
    agent.work_through_folds(1)
    agent.hear("What is RETRY_LIMIT?")
    agent.ask()
    assert "RETRY_LIMIT = 3" not in agent.window
