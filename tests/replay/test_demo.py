import json

from typer.testing import CliRunner

from refold import Refold
from refold.cli.app import app
from refold.replay.demo import story


def test_the_demo_keeps_what_compaction_loses_for_less(tmp_path):
    outcome = CliRunner().invoke(app, ["demo", "--json", "--store", str(tmp_path / "demo.db")])
    demo = json.loads(outcome.stdout)
    own, compaction = demo["runs"]["refold"], demo["runs"]["compaction at 150k"]
    assert (own["rule_in_view"], own["failure_in_view"], own["recalled"]) == (True, True, True)
    assert not compaction["failure_in_view"]
    assert own["dollars"] < 0.6 * compaction["dollars"]
    assert not any(run["refusals"] for run in demo["runs"].values())
    assert story.DECISION in demo["checkpoint"]
    with Refold(tmp_path / "demo.db", "demo") as refold:
        (session,) = refold.sessions()
        assert len(refold.calls(session)) == len(own["windows"]) >= 300
