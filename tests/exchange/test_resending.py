"""Erased text stays out however a client comes to send it again, and other chats and histories stay whole."""

import json

import pytest

from tests.exchange.test_client_habits import Chat, Shop, ref_with, sliding

SECRET = "My dog is called Zanzibar."
REPLY = "Try a salmon diet for six weeks, and keep a diary of all of his symptoms."
ERASURES = {
    "entry": lambda shop: shop.refold.forget(ref_with(shop, "Zanzibar")),
    "text": lambda shop: shop.refold.forget_text("Zanzibar"),
    "session": lambda shop: shop.refold.forget_session("c1"),
    "scope": lambda shop: shop.refold.forget_scope("shop"),
}


@pytest.fixture
def shop(tmp_path):
    made = Shop(tmp_path / "store.db")
    yield made
    made.refold.close()


def regenerate(chat):
    chat.history.pop()
    chat.ask("Another answer.")


def edit_the_opening(chat):
    chat.history[0] = {"role": "user", "content": "Good evening."}
    chat.say("And food?")


def move_to_another_api(chat):
    texts = [
        each["content"] if each["role"] == "user" else each["content"][0]["text"] for each in chat.history
    ]
    messages = [
        {"role": each["role"], "content": text} for each, text in zip(chat.history, texts, strict=True)
    ]
    chat.shop.answers = ["Fish."]
    body = {"model": "gpt-6.2-sol", "messages": [*messages, {"role": "user", "content": "And food?"}]}
    chat.shop.http.post("/v1/chat/completions", json=body).raise_for_status()


@pytest.mark.parametrize("erasure", ERASURES)
@pytest.mark.parametrize("resend", [regenerate, edit_the_opening, move_to_another_api])
def test_erased_text_stays_out(shop, erasure, resend):
    chat = Chat(shop, name="c1").say("Good morning.", "How can I help?").say(SECRET, REPLY)
    ERASURES[erasure](shop)
    resend(chat)
    assert "Zanzibar" not in shop.sent
    assert ("My dog is called" in shop.sent) is (erasure == "text")
    chat.say("Thanks.")
    assert "Zanzibar" not in shop.sent
    assert not [hit for hit in shop.refold.recall("Zanzibar") if "Zanzibar" in hit.text]


def test_a_named_chats_erased_opening_stays_out_and_a_new_chat_may_say_it(shop):
    chat = Chat(shop, name="c1").say(SECRET, REPLY)
    ERASURES["entry"](shop)
    regenerate(chat)
    assert "Zanzibar" not in shop.sent
    Chat(shop, name="c2").say(SECRET)
    assert "Zanzibar" in shop.sent


def test_deleting_a_twin_spares_a_client_that_drops_its_thinking(shop):
    shop.standin.thinking = True
    _, kept = (Chat(shop, name=name).say("Where is my order?", REPLY) for name in ("c1", "c2"))
    kept.history[-1]["content"] = REPLY
    ERASURES["session"](shop)
    kept.say("It is 4411.")
    assert "Where is my order?" in shop.sent
    assert len(shop.refold.calls("c2")) == 2


def test_a_turn_that_was_edited_away_early_in_a_named_chat_is_marked(shop):
    chat = Chat(shop, name="c1").say("Good morning.").say("Deliver to Oak Road.")
    del chat.history[2:]
    chat.say("I will collect it.")
    assert [hit.rewound for hit in shop.refold.recall('"Oak Road"') if "Oak" in hit.text] == [True]


def test_automatic_recall_reaches_what_the_client_trimmed(shop):
    shop._options["auto_recall"] = True
    shop.restart()
    chat = Chat(shop, sliding).say("My dog Zanzibar is allergic to chicken.", REPLY)
    for number in range(4):
        chat.say(f"Thanks, part {number}.", f"{REPLY} Note {number}.")
    chat.say("What is my dog Zanzibar allergic to?")
    assert "allergic to chicken" in json.dumps(shop.standin.calls[-1].body["messages"])


def test_a_providers_summary_after_the_kept_turns_starts_a_linked_history(shop):
    def send(*items):
        body = {"model": "gpt-6.2-sol", "store": False, "input": items}
        return shop.http.post("/v1/responses", json=body).raise_for_status().json()["output"]

    shop.answers = [REPLY, "A summary.", "OK."]
    task = [{"role": "user", "content": text} for text in ("Good morning.", SECRET)]
    summary = send(*task, *send(*task), {"type": "compaction_trigger"})
    send(*task, *summary, {"role": "user", "content": "Go on."})
    (session,) = shop.refold.sessions()
    *_, last = shop.refold.calls(session)
    assert last.decision.reason == "the first call of a session"
