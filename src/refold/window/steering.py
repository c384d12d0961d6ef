"""What an `on_fold` callback is given."""

from collections.abc import Callable
from dataclasses import dataclass, field

from refold.window.policy import Decision


@dataclass
class Fold:
    """A fold that is about to commit."""

    session: str
    scope: str | None
    decision: Decision
    checkpoint: str  # as the model would read it
    additions: list[str] = field(default_factory=list)
    postponed: bool = False

    def add(self, text: str) -> None:
        """Put text in this checkpoint, as quoted data."""
        self.additions.append(text)

    def postpone(self) -> None:
        """Put the fold off until a later call. A fold that a limit forces goes ahead anyway."""
        self.postponed = True


OnFold = Callable[[Fold], object]
