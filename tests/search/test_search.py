from datetime import UTC, datetime

import pytest

from refold.memory.search import shortlist
from refold.memory.search.passages import PASSAGE_LENGTH
from refold.memory.search.query import parse
from refold.wire.dialects import DIALECTS
from tests.search.logbook import assistant, call, result, user


def ids(found):
    return [item.entry_id for item in found]


def test_code_errors_accents_and_unspaced_text_are_found(index, log):
    queries = {
        "Edited src/billing/rate_card.py today": ["src/billing/rate_card.py", "rate_card.py", "rate card"],
        "class RetryBudgetTracker {}": ["RetryBudgetTracker", "retry_budget_tracker", "retrybudgettracker"],
        "ECONNREFUSED 127.0.0.1:5432": ["econnrefused", "127.0.0.1:5432"],
        "Rendez-vous au café à Genève": ["cafe geneve", "Genève"],
        "我们每周二部署数据库": ["数据库", "什么时候部署"],
        "東京のサーバーで猫を飼う": ["サーバー", "猫"],
        "Сервер перезапущен": ["сервер"],
    }
    for entry_id, own in zip(log.add_apart(*queries), queries.values(), strict=True):
        for query in own:
            assert ids(index.search(query, "team")) == [entry_id], query


def test_a_hit_is_one_short_verbatim_passage_of_its_entry(index, log):
    lines = [f"{number}: nothing to see" for number in range(3_000)]
    lines[2_000] = "2000: QUOTA_LIMIT = 417"
    message = user([{"type": "text", "text": "Here."}, *result("c1", "\n".join(lines))["content"]])
    _, entry_id = log.add(call("c1", "read", path="limits.py"), message, session="s", at=5.0)
    (found,) = (item for item in index.search("QUOTA_LIMIT", "team") if item.entry_id == entry_id)
    assert (found.session, found.role, found.source, found.at) == ("s", "user", "tool", 5.0)
    assert lines[2_000] in found.text
    assert len(found.text) <= PASSAGE_LENGTH
    assert DIALECTS["anthropic"].read(message).text.startswith(found.text, found.offset)


def test_any_string_is_a_query(index, log):
    (entry_id,) = log.add("a walrus\x00 'quoted' \\ text", scope="team")
    noise = ["", " ", "\x00", '"', "'", "a AND (b", "NEAR(", "*", "x:y ^z", "!a & <->", "\\", "%_", "\ud800"]
    for query in [*noise, "31 February 0000", "9999-99", " ".join(f"w{n}" for n in range(150_000))]:
        assert index.search(query, "team") == []
        assert index.search_records(query, ["team"]) == []
        assert ids(index.search(f"{query} walrus", "team")) == [entry_id]


def test_the_end_of_a_megabyte_line_is_found(index, log):
    log.add("QUJD" * 250_000 + ";needleAtTheEnd")
    assert index.search("needleAtTheEnd", "team")[0].text.endswith("needleAtTheEnd")


def test_thinking_and_refolds_own_tools_are_not_indexed(index, log):
    thought = assistant([{"type": "thinking", "thinking": "walrus", "signature": "s"}])
    opening = log.add("Go", thought, call("c1", "mcp__refold__refold_recall", query="walrus"), session="s")
    index.catch_up("team")
    *_, kept = log.add(
        call("c2", "grep"), result("c1", "walrus"), result("c2", "walrus"), session="s", after=opening
    )
    assert [item.entry_id for item in index.search("walrus", "team")] == [kept]


def test_an_unreadable_entry_does_not_block_the_rest(index, log):
    _, good = log.add_apart(user([{"no": "type"}]), "walrus")
    assert ids(index.search("walrus", "team")) == [good]


def test_a_scope_sees_only_itself(index, log):
    scopes = ["acme", "acme/ann", "acme/bob", ""]
    written = {scope: log.add("walrus", scope=scope, session="same") for scope in scopes}
    for scope in scopes:
        index.catch_up(scope)
    assert ids(index.search("walrus", "acme/ann", ancestors=written["acme"])) == written["acme/ann"]
    assert ids(index.search("walrus", "acme")) == written["acme"]
    assert index.search("walrus", "", ancestors=written["acme"]) == []
    assert index.search("walrus", "") == []


def test_without_a_scope_strangers_change_nothing(index, log):
    opening = log.add("Hello, about the walrus", scope="", session="first")
    mine = opening + log.add(assistant("The walrus is fed"), scope="", session="mine", after=opening)
    alone = index.search("walrus", "", ancestors=mine)
    log.add(*["walrus walrus"] * 300, scope="", session="first", after=opening)
    index.catch_up("")
    assert index.search("walrus", "", ancestors=mine) == alone
    assert set(ids(alone)) == set(mine)


def test_folded_turns_rank_above_those_in_view_and_those_above_other_sessions(index, log):
    mine = log.add("Go", "walrus one", *["so"] * 3, "walrus two")
    *_, other = log.add("Go", "walrus six")
    found = ids(index.search("walrus", "team", ancestors=mine, folded=3))
    assert [entry_id for entry_id in found if entry_id in (mine[1], mine[-1], other)] == [
        mine[1],
        mine[-1],
        other,
    ]


def test_filters_apply_before_anything_is_cut_off(index, log, monkeypatch):
    monkeypatch.setattr(shortlist, "_POSTINGS_PER_TERM", 20)
    monkeypatch.setattr(shortlist, "_POSTINGS_IN_ALL", 20)
    early = log.add(assistant("walrus"), session="early", at=1.0)
    log.add(*["walrus"] * 200, at=5.0)
    late = log.add("a walrus among many other words", at=9.0)
    for only in ({"session": "early"}, {"until": 1.0}, {"role": "assistant"}):
        assert ids(index.search("walrus", "team", **only)) == early
    assert ids(index.search("walrus", "team", since=9.0)) == late


@pytest.mark.parametrize("in_all", [0, 60, 15_000], ids=["all common", "one rare", "all rare"])
@pytest.mark.parametrize("said", ["harbour, and a walrus", "walrus harbour ferry"])
def test_an_old_meeting_of_common_words_is_found(index, log, monkeypatch, in_all, said):
    monkeypatch.setattr(shortlist, "_POSTINGS_PER_TERM", 20)
    monkeypatch.setattr(shortlist, "_POSTINGS_IN_ALL", in_all)
    (wanted,) = log.add(said)
    log.add_apart(*["walrus"] * 50, *["ferry"] * 55, *["harbour"] * 60)
    for query in ("ferry harbour walrus", f'"{said}"'):
        for role in (None, "user"):
            assert index.search(parse(query), "team", role=role)[0].entry_id == wanted


def test_neither_a_huge_entry_nor_repeats_crowd_out_the_rest(index, log):
    (wanted,) = log.add("the walrus sleeps")
    log.add_apart("walrus tusk\n" * 10_000, *["walrus, walrus"] * 10)
    assert wanted in ids(index.search("walrus", "team", limit=3))


def test_an_answer_is_found_by_its_question(index, log):
    _, answer = log.add(assistant("Which port does staging use?"), "8443")
    assert answer in ids(index.search("staging port", "team"))


def test_a_result_is_found_by_its_call_but_unrelated_calls_are_not(index, log):
    turns = log.add(call("a", "ls"), result("a", "x.txt"), call("b", "cat", path="motd"), result("b", "Hi"))
    assert set(ids(index.search("motd", "team"))) == set(turns[2:])


@pytest.mark.parametrize("scope", ["team", ""])
def test_of_parallel_calls_each_finds_its_own_output(index, log, scope):
    def file(name):
        lines = [f"{name} opens", *(f"line {number} is plain" for number in range(200))]
        return "\n".join([*lines, f"timeout = {name}", *lines[1:]])

    calls = [
        *call("a", "read", path="src/rates.py")["content"],
        *call("b", "read", path="lib/tax.py")["content"],
    ]
    outputs = [*result("a", file("first"))["content"], *result("b", file("second"))["content"]]
    turns = log.add(assistant(calls), user(outputs), scope=scope)

    def shown(query):
        [found] = [item for item in index.search(query, scope, ancestors=turns) if item.source == "tool"]
        return found.text

    assert shown("rates.py").startswith("first opens")
    assert shown("lib/tax.py").startswith("second opens")
    assert "timeout = second" in shown("timeout in tax.py")


def test_a_late_output_is_found_by_its_call_within_the_filter_and_the_branch(index, log):
    opening = log.add(call("a", "run", command="make lint"), "Hm.", assistant("Soon."), scope="", session="s")
    index.catch_up("")
    mine = log.add(result("a", "3 errors"), scope="", session="s", after=opening, at=9.0)
    log.add(result("a", "a stranger's errors"), scope="", session="s", after=opening)
    index.catch_up("")
    found = index.search("lint", "", ancestors=opening + mine)
    assert [item.text for item in found if item.source == "tool"] == ["3 errors"]
    assert mine[0] not in ids(index.search("lint", "", ancestors=opening + mine, until=5.0))


def test_a_forgotten_call_no_longer_finds_its_output(database, index, log):
    turns = log.add(call("a", "cat", path="motd"), result("a", "Hi"))
    index.catch_up("team")
    with database.write() as connection:
        index.remove(connection, turns[:1])
    assert index.search("motd", "team") == []


@pytest.mark.parametrize("form", ["name", "prefix"])
def test_the_speaker_asked_about_comes_first(index, log, form):
    def said(name, text):
        return user(text, name=name) if form == "name" else user(f"{name}: {text}")

    ann, bob = log.add_apart(said("Ann", "Bob, I adopted a cat"), said("Bob", "Ann, I adopted a dog"))
    assert ids(index.search("What did Ann adopt?", "team")) == [ann, bob]
    assert ids(index.search("What did Bob adopt?", "team")) == [bob, ann]


def test_pronouns_choose_between_user_and_assistant(index, log):
    mine, yours = log.add_apart("I cooked a hot curry for six", assistant("Cook curry, mild curry"))
    assert index.search("Which curry did I cook?", "team")[0].entry_id == mine
    assert index.search("Which curry did you say to cook?", "team")[0].entry_id == yours


def test_a_date_in_the_query_favours_that_time(index, log):
    (march,) = log.add("released alpha", at=datetime(2024, 3, 9, tzinfo=UTC).timestamp())
    (june,) = log.add("released gamma", at=datetime(2024, 6, 9, tzinfo=UTC).timestamp())
    for when in ("in March", "on 8 March, 2024", "on March 9th", "2024-03-09"):
        assert ids(index.search(f"released {when}", "team")) == [march, june]
    assert ids(index.search("released march", "team")) == [june, march]
