"""The window of a past call, rebuilt from the log and the view that was stored with it."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import msgspec

from refold.errors import NotFound
from refold.exchange.engine import Kept
from refold.exchange.session.placing import positions_in
from refold.store import log
from refold.store import sessions as stored
from refold.store.database import Database
from refold.store.log import CallRow, Entry
from refold.window.branch import FORGOTTEN, Branch
from refold.window.known_messages import KnownMessages
from refold.window.policy import Decision
from refold.window.view import DROPPED, View, recent_pieces
from refold.wire.chain import ref_of
from refold.wire.dialect import Dialect, Piece
from refold.wire.dialects import DIALECTS
from refold.wire.message import Json, Text, ToolSpec

# "patch" stands in for an entry: a preview of it, or a reply with the hidden turns that led to it.
# "insert" is a briefing or a notice, and "hidden" a turn that refold answered during this very call.
Origin = Literal["checkpoint", "log", "patch", "insert", "hidden", "missing"]

_PRUNED = "[pruned from the log]"
_ERASED = "[refold's text here was erased, since it quoted something that was forgotten or pruned]"


class SeenMessage(msgspec.Struct, frozen=True):
    origin: Origin
    message: Json  # in the call's dialect; for "missing", a note in its place
    tokens: int  # an estimate
    ref: str | None = None  # of the entry that this is, or stands in for


class SeenWindow(msgspec.Struct, frozen=True, kw_only=True):
    """The last pass of a call. Each message is as it was first logged, so cache markers and empty fields
    may differ from what was sent, and rendering may have joined adjacent tool results.
    """

    call: str
    session: str
    dialect: str
    preamble: Json  # the request's system prompt and the client's tools, under their own field names
    tools: list[ToolSpec]  # refold's own
    messages: list[SeenMessage]
    folded: int  # how many entries the checkpoint stands for
    gaps: list[str]  # what can no longer be shown; empty if the window is whole


def window_at(database: Database, call_id: str, session: str | None = None) -> SeenWindow:
    """Naming the `session` makes the call quicker to find."""
    with database.read() as connection:
        call = stored.call_with_id(connection, call_id, session)
        if call is None:
            raise NotFound(f"unknown call {call_id!a}")
        shadow = msgspec.json.decode(call.decision, type=Decision).shadow
        view = View() if shadow else msgspec.json.decode(call.view, type=View)
        recent = [entry for entry in log.ancestry(connection, call.request) if entry.position >= view.cut]
        beside = stored.entries_beside(connection, recent)
        blobs = log.read_blobs(connection, [call.preamble, *view.blobs()])
    return _Rebuild(call, view, recent, beside, blobs).window()


class _Rebuild:
    def __init__(
        self,
        call: CallRow,
        view: View,
        recent: Sequence[Entry],
        beside: Sequence[Entry],
        blobs: Mapping[str, bytes],
    ) -> None:
        self._call, self._view, self._bodies = call, view, blobs
        self._dialect = DIALECTS[call.dialect]
        self._entries = {entry.position: entry for entry in recent}
        self._gaps: dict[str, None] = {}
        self._kept = {blob: Kept(self._dialect, body) for blob, body in blobs.items()}
        self._branch = self._read_branch(beside)

    def window(self) -> SeenWindow:
        view, preamble = self._view, self._preamble()
        messages = [
            _seen("checkpoint" if layer.blob in self._kept else "missing", piece)
            for layer in view.layers
            for piece in self._pieces(layer.blob)
        ]
        hidden = self._hidden()
        # A message keeps its digest when its thinking is left out, so the digest carries the label across.
        labels: dict[bytes, deque[tuple[Origin, str | None]]] = defaultdict(deque)
        for piece, origin, ref in self._labelled(hidden):
            labels[piece.shape.digest].append((origin, ref))
        for piece in recent_pieces(self._branch, _from_cut(view), self._pieces, hidden):
            origin, ref = found.popleft() if (found := labels[piece.shape.digest]) else ("insert", None)
            messages.append(_seen(origin, piece, ref))
        return SeenWindow(
            call=self._call.id,
            session=self._call.session,
            dialect=self._call.dialect,
            preamble=preamble,
            tools=self._own_tools(preamble),
            messages=messages,
            folded=view.cut,
            gaps=list(self._gaps),
        )

    def _read_branch(self, beside: Sequence[Entry]) -> Branch:
        """From the cut on, since what lies before it is never rendered."""
        dialect, cut = self._dialect, self._view.cut
        incidental: dict[int, list[bytes]] = defaultdict(list)
        for other in beside:
            if other.body and dialect.shape(other.body).incidental:
                incidental[other.position].append(other.body)
        raws: list[bytes] = []
        for position in range(cut, self._call.length):
            entry = self._entries.get(position)
            raws += incidental[position]
            if entry is None:
                raws.append(_note(dialect, _PRUNED, "user"))
                self._gaps["Some messages have since been pruned."] = None
            elif entry.body is None:
                raws.append(_note(dialect, FORGOTTEN, entry.role))
                self._gaps["Some messages have been forgotten."] = None
            else:
                raws.append(entry.body)
        branch = Branch(dialect, self._call.scope)
        branch.extend(raws, KnownMessages())
        return branch

    def _pieces(self, blob: str) -> Sequence[Piece]:
        if blob in self._kept:
            return self._kept[blob].pieces
        self._gaps["Some of what refold added has since been erased."] = None
        return [self._dialect.piece(self._dialect.user_turn([Text(_ERASED)]))]

    def _labelled(self, hidden: Sequence[Piece]) -> Iterator[tuple[Piece, Origin, str | None]]:
        view, trimmed = self._view, positions_in(self._view.trimmed)
        for position in range(view.cut, self._call.length):
            entry, patch = self._entries.get(position), view.patches.get(position)
            ref = ref_of(entry.id) if entry else None
            if patch is None and position not in trimmed:
                for piece in self._branch.pieces(position - view.cut):
                    yield piece, "log" if entry and entry.body else "missing", ref
            elif patch:
                for piece in self._pieces(patch):
                    yield piece, "patch" if patch in self._kept else "missing", ref
            if insert := view.inserts.get(position):
                for piece in self._pieces(insert):
                    yield piece, "insert" if insert in self._kept else "missing", None
        for piece in hidden:
            yield piece, "hidden" if view.patches[self._call.length] in self._kept else "missing", None

    def _hidden(self) -> Sequence[Piece]:
        """The reply is stored after the hidden turns that led to it, and is taken off again."""
        patch = self._view.patches.get(self._call.length)
        if not patch:
            return ()
        pieces = self._pieces(patch)
        end = len(pieces)
        while end and pieces[end - 1].shape.role != "assistant":
            end -= 1
        start = end
        while start and pieces[start - 1].shape.role == "assistant":
            start -= 1
        opened = {call for piece in pieces[start:end] for call in piece.shape.opens}
        closed = {call for piece in pieces[end:] for call in piece.shape.closes}
        # Results that answer all of the last calls were sent. Otherwise those calls ended the exchange.
        return pieces if end < len(pieces) and opened <= closed else pieces[:start]

    def _preamble(self) -> Json:
        if self._call.preamble not in self._bodies:
            self._gaps["The system prompt and the client's tools have since been erased."] = None
        return msgspec.json.decode(self._bodies.get(self._call.preamble, b"{}"), type=dict)

    def _own_tools(self, preamble: Json) -> list[ToolSpec]:
        if self._view.withheld or self._view.tools not in self._bodies:
            return []
        request = {"model": self._call.model, "messages": [], "input": [], **preamble}
        taken = self._dialect.parse(msgspec.json.encode(request), "").preamble.tool_names
        tools = msgspec.json.decode(self._bodies[self._view.tools], type=list[ToolSpec])
        return [tool for tool in tools if tool.name not in taken] if taken else []


def _from_cut(view: View) -> View:
    """The view of a branch that starts at the cut."""
    trimmed = dict.fromkeys(positions_in(view.trimmed), DROPPED)
    return View(
        patches={position - view.cut: blob for position, blob in (trimmed | dict(view.patches)).items()},
        inserts={position - view.cut: blob for position, blob in view.inserts.items()},
        stripped=view.stripped - view.cut,
    )


def _seen(origin: Origin, piece: Piece, ref: str | None = None) -> SeenMessage:
    return SeenMessage(origin, msgspec.json.decode(piece.raw, type=dict), piece.shape.tokens, ref)


def _note(dialect: Dialect, text: str, role: str) -> bytes:
    return msgspec.json.encode(dialect.user_turn([Text(text)]) | {"role": role})
