"""What `refold on` hands to each host's `connect`, and what it gathers from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from refold.errors import InvalidInput
from refold.hosts.settings.edits import Editor
from refold.hosts.wiring import PROVIDER_PATH, is_private_proxy


@dataclass
class SwitchPlan:
    address: str  # of the proxy, with its token
    server: Sequence[str]
    session_hook: Sequence[str]
    statusline: Sequence[str]
    earlier_routes: Mapping[str, str]
    editors: dict[Path, Editor]
    routes: dict[str, str] = field(default_factory=dict)  # the base URLs that the hosts had, by name
    variables: dict[str, str] = field(default_factory=dict)  # those that a host's settings give it
    # By host: a variable that its settings now override, for the proxy to heed, and the URL if it is unset.
    shadowed: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def editor(self, path: Path) -> Editor:
        if path not in self.editors:
            self.editors[path] = Editor(path)
        return self.editors[path]

    def url(self, name: str, own: str | None, provider: str) -> str:
        """The base URL that takes the place of the host's `own`, or if it has none, of the provider's."""
        if own and own.startswith(self.address):  # this command was started by the host
            own = self.earlier_routes.get(name)
        elif is_private_proxy(own):
            raise InvalidInput(
                f"the base URL of {name} is that of another refold, and where that leads is unknown. "
                "Leave `refold run`, or take the URL out of the host's settings."
            )
        if own:
            self.routes[name] = str(own)
        return f"{self.address}{PROVIDER_PATH}{name if own else provider}"
