"""refold: the log is the truth, the window is a view of it, and memory is records that cite it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from refold.api import Refold
    from refold.billing.cost import Cost, cost
    from refold.billing.prices import Price
    from refold.errors import Conflict, InvalidInput, NotFound, RefoldError, StoreError
    from refold.memory.forgetting import Forgotten
    from refold.memory.hits import Hit
    from refold.memory.pruning import Pruned
    from refold.reports.session_reports import CallSummary, SessionReport
    from refold.store.records import Kind, Record
    from refold.window.policy import Policy
    from refold.window.steering import Fold

__version__ = "0.2.0"

__all__ = [
    "CallSummary",
    "Conflict",
    "Cost",
    "Fold",
    "Forgotten",
    "Hit",
    "InvalidInput",
    "Kind",
    "NotFound",
    "Policy",
    "Price",
    "Pruned",
    "Record",
    "Refold",
    "RefoldError",
    "SessionReport",
    "StoreError",
    "cost",
]

_HOMES = {
    "Refold": "refold.api",
    "Policy": "refold.window.policy",
    "Fold": "refold.window.steering",
    "Hit": "refold.memory.hits",
    "Record": "refold.store.records",
    "Kind": "refold.store.records",
    "Forgotten": "refold.memory.forgetting",
    "Pruned": "refold.memory.pruning",
    "CallSummary": "refold.reports.session_reports",
    "SessionReport": "refold.reports.session_reports",
    "Price": "refold.billing.prices",
    "Cost": "refold.billing.cost",
    "cost": "refold.billing.cost",
}


def __getattr__(name: str) -> object:
    """Each name is imported on first use, so that importing refold costs nothing."""
    if name not in __all__:
        raise AttributeError(f"module 'refold' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_HOMES.get(name, "refold.errors")), name)
    return value
