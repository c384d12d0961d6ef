"""What a release reports about its store, in a form that a later version must report again."""

import json

_RECORD_FIELDS = (
    *("id", "lineage", "version", "scope", "kind", "text", "author", "source", "at", "pinned"),
    *("entry", "session", "quote", "reason", "path", "superseded_at"),
)


def records(rf):
    """Each current record's versions."""
    return [
        [{name: getattr(version, name) for name in _RECORD_FIELDS} for version in rf.history(record)]
        for record in rf.records()
    ]


def bills(rf):
    """By session. Savings are left out, since an estimate may improve."""
    found = {
        session.id: {
            "title": session.title,
            "folds": session.folds,
            "dollars": round(session.dollars, 9),
            "calls": [
                [call.id, call.at, call.size, round(call.dollars, 9), [each.kind for each in call.passes]]
                for call in rf.calls(session)
            ],
        }
        for session in rf.sessions()
    }
    return json.loads(json.dumps(found))
