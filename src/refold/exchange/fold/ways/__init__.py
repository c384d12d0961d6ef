"""The ways to fold. Each but `verbatim` falls back to it."""

from refold.exchange.fold.folder import Folder
from refold.exchange.fold.ways.clearing import Clearing
from refold.exchange.fold.ways.model import ModelNote
from refold.exchange.fold.ways.provider import ProviderSummary
from refold.exchange.fold.ways.verbatim import Verbatim
from refold.exchange.turn import Turn

_WAYS = {"verbatim": Verbatim, "model": ModelNote, "provider": ProviderSummary, "clear": Clearing}


def way_for(turn: Turn, folder: Folder) -> Verbatim:
    return _WAYS[turn.engine.policy.checkpoint](turn, folder)
