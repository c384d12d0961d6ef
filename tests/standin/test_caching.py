import pytest

from refold.replay.standin import StandIn, tool_call
from tests.standin.support import HOUR, MARKER, UNCHECKED, Clock, assistant, result, send, text, user, words

OPENING = [user(words(1000))]


@pytest.fixture
def standin():
    return StandIn(clock=Clock())


def billed(standin, messages, **fields):
    """Fresh, read, written for five minutes, written for an hour."""
    usage = send(standin, messages, **{"cache_control": MARKER, **fields})["usage"]
    return (usage["input_tokens"], usage["cache_read_input_tokens"], *usage["cache_creation"].values())


def test_only_the_new_part_is_written(standin):
    assert billed(standin, OPENING, cache_control=None) == (1000, 0, 0, 0)
    assert billed(standin, OPENING) == (0, 0, 1000, 0)
    longer = [*OPENING, user(text(words(50), MARKER), words(7))]
    assert billed(standin, longer, cache_control=None) == (7, 1000, 50, 0)


def test_a_hit_renews_the_entry_and_silence_expires_it(standin):
    reads = []
    for standin.clock.now in (0, 299, 598, 899):
        reads.append(billed(standin, OPENING)[1])
    assert reads == [0, 1000, 1000, 0]


def test_the_hour_outlives_the_five_minutes(standin):
    system = [text(words(600), HOUR)]
    assert billed(standin, OPENING, system=system) == (0, 0, 1000, 600)
    standin.clock.now = 3000
    assert billed(standin, OPENING, system=system) == (0, 600, 1000, 0)


def test_a_marker_behind_the_hit_is_renewed_too(standin):
    system = [text(words(600), MARKER)]
    for standin.clock.now in (0, 200, 400):
        billed(standin, OPENING, system=system)
    assert billed(standin, [user("new")], system=system) == (0, 600, 1, 0)


@pytest.mark.parametrize(("added", "read"), [(19, 1000), (20, 0)])
def test_the_look_back_covers_twenty_positions(standin, added, read):
    billed(standin, OPENING)
    assert billed(standin, [*OPENING, user(*["a"] * added)])[1] == read


def test_a_run_of_calls_or_results_is_one_position(standin):
    billed(standin, OPENING)
    ids = [f"id{number}" for number in range(30)]
    calls = assistant(*[tool_call("read", {}, id_) for id_ in ids])
    assert billed(standin, [*OPENING, calls, user(*map(result, ids))])[1] == 1000


def test_a_shared_prefix_without_an_entry_is_a_miss(standin):
    billed(standin, [*OPENING, user("one")])
    assert billed(standin, [*OPENING, user("two")]) == (0, 0, 1001, 0)


def test_each_model_has_its_own_cache_and_minimum(standin):
    billed(standin, OPENING)
    assert billed(standin, OPENING, model="claude-opus-5-6") == (0, 0, 1000, 0)
    assert billed(standin, OPENING, model=UNCHECKED) == (1000, 0, 0, 0)


def test_tool_choice_invalidates_messages_and_tools_everything(standin):
    system = [text(words(600), MARKER)]
    billed(standin, OPENING, system=system)
    assert billed(standin, OPENING, system=system, tool_choice={"type": "none"})[1] == 600
    assert billed(standin, OPENING, system=system, tools=[{"name": "new"}])[1] == 0


def test_the_order_of_keys_in_a_call_matters(standin):
    def history(arguments):
        return [*OPENING, assistant(tool_call("read", arguments, "a")), user(result("a"))]

    billed(standin, history({"x": 1, "y": 2}))
    assert billed(standin, history({"y": 2, "x": 1}))[1] == 0


def test_zero_max_tokens_warms_the_cache(standin):
    assert send(standin, OPENING, max_tokens=0, cache_control=MARKER)["content"] == []
    assert billed(standin, OPENING) == (0, 1000, 0, 0)
