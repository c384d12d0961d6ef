"""What a proxy is told when it starts."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from refold.billing.prices import Catalog, Price
from refold.errors import InvalidInput
from refold.proxy.access import Grant
from refold.proxy.upstreams import Upstreams

# A client sends its whole history every time, so this is far above what providers take. It fits in 1 GB.
MOST_BODY_BYTES = 100_000_000


@dataclass(frozen=True, kw_only=True)
class Settings:
    upstreams: Upstreams = field(default_factory=Upstreams)
    host: str = "127.0.0.1"
    port: int = 0
    grants: Sequence[Grant] = ()
    allowed_hosts: Collection[str] = ()
    allowed_origins: Collection[str] = ()
    max_body: int = MOST_BODY_BYTES
    timeout: float = 600.0  # of silence from the upstream
    drain: float = 30.0  # how long open calls may go on after a signal to stop
    hosts_only: bool = False  # relay the calls of other programs, which only inherited the address
    retain_seconds: float | None = None
    retain_bytes: int | None = None


class LocalCatalog(Catalog):
    """For a server whose window is set by how it was started, whatever its models are called."""

    def __init__(self, prices: Mapping[str, Price], window: int) -> None:
        super().__init__(prices)
        self._window = window

    def window(self, model: str) -> int:
        return self._window


def read_prices(path: Path) -> dict[str, Price]:
    try:
        return msgspec.toml.decode(path.read_bytes(), type=dict[str, Price])
    except (OSError, ValueError) as error:
        raise InvalidInput(f"cannot read prices from {path}: {error}") from None
