"""The ways to fold. Each but `verbatim` falls back to it."""

from refold.exchange.folder import Folder
from refold.exchange.turn import Turn
from refold.exchange.ways.clearing import Clearing
from refold.exchange.ways.model import ModelNote
from refold.exchange.ways.provider import ProviderSummary
from refold.exchange.ways.verbatim import Verbatim

_WAYS = {"verbatim": Verbatim, "model": ModelNote, "provider": ProviderSummary, "clear": Clearing}


def way_for(turn: Turn, folder: Folder) -> Verbatim:
    return _WAYS[turn.engine.policy.checkpoint](turn, folder)
