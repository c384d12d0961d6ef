"""One conversation is one session, whatever the client does to its history, and what is erased stays so."""

import random
from itertools import count

import httpx2
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from refold import Policy, Refold
from refold.replay.standin import StandIn, tool_call
from tests.exchange.support import TOOLS, Clock, file_text, recall
from tests.store.traces import files_holding

OPENING = "Hello, I need help with an order."


def plain(history):
    return history


def sliding(history):
    starts = [
        at
        for at, message in enumerate(history)
        if isinstance(message["content"], str) and message["role"] == "user"
    ]
    return history[starts[-3:][0] :]


def sliding_behind_the_task(history):
    return history if len(sliding(history)) >= len(history) - 1 else [history[0], *sliding(history)[1:]]


def clearing(history):
    def cleared(message):
        is_result = message["role"] == "user" and not isinstance(message["content"], str)
        return (
            {**message, "content": [{**message["content"][0], "content": "[cleared]"}]}
            if is_result
            else message
        )

    return [*map(cleared, history[:-5]), *history[-5:]]


def templating(history):
    at = max(
        at
        for at, message in enumerate(history)
        if message["role"] == "user" and isinstance(message["content"], str)
    )
    wrapped = f"Context: passage {at}.\n\nQuestion: {history[at]['content']}\nAnswer briefly."
    return [*history[:at], {"role": "user", "content": wrapped}, *history[at + 1 :]]


def prefilling(history):
    return [*history, {"role": "assistant", "content": "Well,"}]


HABITS = {
    each.__name__: each
    for each in (plain, sliding, sliding_behind_the_task, clearing, templating, prefilling)
}


class Shop:
    """One app, one store and one provider, for many people."""

    def __init__(self, store, scope="shop", **policy):
        self.clock, self.answers = Clock(), []
        self.standin = StandIn(lambda _: self.answers.pop(0), clock=self.clock, thinking=False)
        self._options = {"store": store, "scope": scope, "clock": self.clock, "policy": Policy(**policy)}
        self.refold = None
        self.restart()

    def restart(self):
        if self.refold:
            self.refold.close()
        self.refold = Refold(**self._options)
        self.http = httpx2.Client(
            transport=self.refold.transport(self.standin), base_url="http://stand-in.invalid"
        )

    @property
    def sent(self):
        return self.standin.calls[-1].content.decode()


class Chat:
    def __init__(self, shop, habit=plain, name=None):
        self.shop, self.habit, self.history, self.sessions = shop, habit, [], []
        self.headers = {"anthropic-version": "2023-06-01", **({"x-refold-session": name} if name else {})}

    def ask(self, *answers):
        self.shop.answers, self.shop.clock.now = list(answers), self.shop.clock.now + 5
        body = {
            "model": "claude-sonnet-4-5",
            "max_tokens": 99,
            "tools": TOOLS,
            "messages": self.habit(self.history),
        }
        response = self.shop.http.post("/v1/messages", json=body, headers=self.headers).raise_for_status()
        self.sessions.append(response.headers["x-refold-session"])
        self.history.append({"role": "assistant", "content": response.json()["content"]})

    def say(self, text, answer="OK.", *, looks_up=None, first=()):
        self.history.append({"role": "user", "content": text})
        if looks_up:
            self.ask(tool_call("read", {"query": "order"}))
            result = {
                "type": "tool_result",
                "tool_use_id": self.history[-1]["content"][-1]["id"],
                "content": looks_up,
            }
            self.history.append({"role": "user", "content": [result]})
        self.ask(*first, answer)
        return self


def ref_with(shop, word):
    return next(hit.ref for hit in shop.refold.recall(word) if word in hit.text)


@pytest.mark.parametrize("uses_tools", [True, False], ids=["tools", "short replies"])
@pytest.mark.parametrize("habit", HABITS)
def test_one_conversation_is_one_session_and_is_logged_once(location, habit, uses_tools):
    shop = Shop(location, ceiling=6_000)
    shop.refold.remember("Always answer in French.", pin=True)
    chat = Chat(shop, HABITS[habit])
    for number in range(12):
        chat.say(
            f"Where is parcel zx{number}q?",
            f"Reply {number}.",
            looks_up=uses_tools and f"depot{number}x\n{file_text(number, 30)}",
        )
        assert "Always answer in French" in shop.sent
        if number == 6:
            shop.restart()
    assert len(set(chat.sessions)) == len(shop.refold.sessions()) == 1
    assert not shop.standin.refused
    assert sum("depot3x" in hit.text for hit in shop.refold.recall("depot3x")) == uses_tools
    assert not any(hit.rewound for hit in shop.refold.recall("parcel", limit=50))


@pytest.mark.parametrize("habit", ["sliding", "clearing"])
def test_what_the_client_trimmed_stays_out_of_the_window_and_can_be_recalled_without_a_scope(tmp_path, habit):
    shop = Shop(tmp_path / "store.db", scope=None)
    chat = Chat(shop, HABITS[habit])
    for number in range(8):
        chat.say(f"Parcel {number}?", looks_up=f"It is in depot{number}x.")
    assert "depot1x" not in shop.sent
    chat.say("And the first?", first=[recall(query="depot1x")])
    assert "It is in depot1x." in shop.sent


@pytest.mark.parametrize("how", ["entry", "text"])
@pytest.mark.parametrize("habit", HABITS)
def test_erased_text_does_not_return_when_the_client_sends_it_again(location, habit, how):
    shop = Shop(location)
    chat = Chat(shop, HABITS[habit]).say(OPENING, "Reply.")
    for number in range(4):
        chat.say(f"Hello {number}", f"Reply {number}.")
    chat.say("My passport is zx4417093.", "Noted.")
    if how == "entry":
        shop.refold.forget(ref_with(shop, "zx4417093"))
    else:
        shop.refold.forget_text("zx4417093")
    for number in range(4):
        chat.say(f"More {number}", f"Further reply {number}.")
        assert "zx4417093" not in shop.sent
        shop.restart()
    assert not shop.refold.recall("zx4417093")


def test_forgetting_one_run_blanks_neither_the_next_nor_a_strangers(location):
    shop = Shop(location)
    last_night, stranger = (Chat(shop).say(OPENING, "Hello.").say(f"I am {name}.") for name in ("Ann", "Bob"))
    shop.refold.forget_session(last_night.sessions[0])
    tonight = Chat(shop).say(OPENING, "Hello.").say("I am Ann.")
    for chat in (stranger, tonight):
        chat.say("Go on.")
        assert OPENING in shop.sent
    assert sum(OPENING in hit.text for hit in shop.refold.recall("need help order")) == 2


def test_chats_that_open_with_the_same_examples_are_sessions_of_their_own(tmp_path):
    shop = Shop(tmp_path / "store.db")
    examples = [
        message
        for n in range(6)
        for message in ({"role": "user", "content": f"Q{n}"}, {"role": "assistant", "content": f"A{n}"})
    ]
    chats = [Chat(shop) for _ in range(3)]
    for number, chat in enumerate(chats):
        chat.history = list(examples)
        chat.say(f"I am number {number}.").say("Go on.")
    assert [len(set(chat.sessions)) for chat in chats] == [1, 1, 1]
    assert len(shop.refold.sessions()) == 3


@pytest.mark.parametrize(
    "guess", [["Hi", "OK.", "yes", "OK."], ["yes", "OK."], ["My PIN", "OK.", "yes", "OK."]]
)
def test_a_stranger_who_guesses_the_latest_turns_reaches_nothing_else(tmp_path, guess):
    shop = Shop(tmp_path / "store.db", scope=None)
    Chat(shop, name="ann").say("Hi").say("My PIN is quartz4417.").say(
        "yes", first=[recall(query="quartz4417")]
    )
    stranger = Chat(shop, name="ann")
    stranger.history = [
        {"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(guess)
    ]
    for _ in range(2):
        stranger.say("What was it?", looks_up="nothing", first=[recall(query="PIN")])
        assert "quartz4417" not in shop.sent


def test_an_app_prices_shows_and_deletes_a_chat_by_its_own_id(location):
    shop = Shop(location, scope=None)
    chats = {name: Chat(shop, lambda history: history[-1:], name) for name in ("chat-1", "chat-2")}
    for name, chat in chats.items():
        chat.headers["x-refold-scope"] = "acme/ann"
        chat.say(OPENING).say(f"This is {name} speaking.")
        assert chat.sessions == [name, name]
    assert [(each.label, each.calls) for each in shop.refold.sessions(scope="acme/ann")] == [
        ("chat-2", 2),
        ("chat-1", 2),
    ]
    assert len(shop.refold.calls("chat-1", scope="acme/ann")) == 2
    assert not shop.refold.sessions(scope="acme/bob")
    shop.refold.forget_session("chat-1", scope="acme/ann")
    assert [
        hit.text for hit in shop.refold.recall("speaking", scope="acme/ann") if "speaking" in hit.text
    ] == ["This is chat-2 speaking."]
    assert not any(name.startswith("x-refold") for name in shop.standin.calls[-1].headers)


def test_a_chat_that_is_copied_under_another_id_is_a_session_of_its_own(tmp_path):
    shop = Shop(tmp_path / "store.db")
    chat, copy = Chat(shop, name="one").say(OPENING, looks_up="found"), Chat(shop, name="two")
    copy.history = list(chat.history)
    for each in (copy, chat, copy):
        each.say("Go on.")
    assert sorted((each.label, each.calls) for each in shop.refold.sessions()) == [("one", 3), ("two", 2)]


def test_a_bad_id_is_refused(tmp_path):
    with pytest.raises(httpx2.HTTPStatusError, match="400"):
        Chat(Shop(tmp_path / "store.db"), name="x" * 201).say("Hi")


def test_a_rewound_turn_is_marked_and_its_record_is_not_briefed_until_the_branch_is_taken_up_again(location):
    shop = Shop(location)
    chat = Chat(shop).say(OPENING, looks_up="found")
    before = list(chat.history)
    chat.say("Ship it to Lisbon.", first=[tool_call("refold_remember", {"text": "Ships to Lisbon."})])
    rewound, chat.history = chat.history, before

    def state():
        Chat(shop).say("Where do I ship to?")
        return {
            hit.rewound for hit in shop.refold.recall("Lisbon") if "Lisbon" in hit.text
        }, "Ships to Lisbon." in shop.sent

    chat.say("Ship it to Porto.")
    assert state() == ({True}, False)
    chat.history = rewound
    chat.say("Thanks.")
    assert state() == ({False}, True)
    assert len(set(chat.sessions)) == 1


@pytest.mark.parametrize("scope", ["repo", None])
def test_a_session_that_its_host_compacted_elsewhere_is_linked_by_the_hosts_id_within_a_scope(
    tmp_path, scope
):
    shop = Shop(tmp_path / "store.db", scope)
    chat = Chat(shop)
    chat.headers["x-claude-code-session-id"] = "host-1"
    chat.say("Never touch the lexer.", looks_up="found")
    chat.history = []
    chat.say("This session is being continued from a previous conversation. The parser is half done.")
    assert (len(set(chat.sessions)) == 1) is ("Never touch the lexer." in shop.sent) is bool(scope)


def test_an_edit_to_a_folded_turn_takes_its_old_words_out_of_the_window(tmp_path):
    shop = Shop(tmp_path / "store.db", ceiling=6_000)
    chat = Chat(shop).say(OPENING, looks_up="found").say("My name is Marmaduke.")
    for number in range(12):
        chat.say(f"Parcel {number}?", looks_up=file_text(number, 30))
    chat.history[4] = {"role": "user", "content": "My name is private."}
    chat.say("Go on.")
    assert ("Marmaduke" in shop.sent, "My name is private." in shop.sent) == (False, True)
    assert len(set(chat.sessions)) == 1


@settings(max_examples=8, phases=[Phase.generate])
@given(seed=st.integers(0, 10**6), habits=st.lists(st.sampled_from(list(HABITS)), min_size=3, max_size=3))
def test_any_mix_of_habits_twins_rewinds_restarts_and_erasures(tmp_path_factory, seed, habits):
    chance, serial, folder = random.Random(seed), count(), tmp_path_factory.mktemp("mix")
    shop = Shop(folder / "store.db", ceiling=7_000)
    chats = [Chat(shop, HABITS[habit]).say(OPENING, "Hello.") for habit in habits]
    owners, erased = {}, set()
    for _ in range(24):
        chat, roll = chance.choice(chats), chance.random()
        own = [word for word, owner in owners.items() if owner is chat and word not in erased]
        if roll < 0.1:
            shop.restart()
        elif roll < 0.25 and own:
            erased.add(word := chance.choice(own))
            while hits := [hit for hit in shop.refold.recall(word) if word in hit.text]:
                shop.refold.forget(hits[0].ref)
        elif roll < 0.35 and len(own) > 1:
            del chat.history[-4:]
        word = f"secret{next(serial)}x"
        owners[word] = chat
        chat.say(f"It is {word}.", looks_up=file_text(len(owners), 25))
        assert word in shop.sent
        assert [
            each
            for each, owner in owners.items()
            if each in shop.sent and (owner is not chat or each in erased)
        ] == []
    assert not shop.standin.refused
    # Twins are one and the same until they part, so each may go on from the other's first call.
    assert all(len(set(chat.sessions[1:])) <= 1 for chat in chats)
    assert (
        len(shop.refold.sessions())
        == len(
            {chat.sessions[-1] for chat in chats if chat.sessions[1:]} | {chat.sessions[0] for chat in chats}
        )
        == 3
    )
    findable = {word for word in owners if any(word in hit.text for hit in shop.refold.recall(word))}
    assert findable == owners.keys() - erased
    shop.refold.close()
    assert not any(files_holding(folder / "store.db", word) for word in erased)
