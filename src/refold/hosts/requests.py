"""Which host sent a request, and for what."""

import html
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from refold.hosts.host import Host, Role
from refold.hosts.registry import HOSTS

SUBAGENT_SUFFIX, HELPER_SUFFIX = " (subagent)", " (helper)"
_SUFFIXES: dict[Role, str] = {"main": "", "subagent": SUBAGENT_SUFFIX, "helper": HELPER_SUFFIX}
_LONGEST_ID = 100


class Sender(NamedTuple):
    host: Host
    session: str  # the host's own id, which its subagents and helpers may share
    headers: Mapping[str, str]

    def label(self, *, has_tools: bool) -> str:
        return self.session + _SUFFIXES[self.host.requests.role(self.headers, has_tools)]

    def folder(self, body: bytes) -> Path | None:
        if self.host.requests.folder and (found := re.search(self.host.requests.folder, body)):
            with suppress(ValueError, OSError):
                text = json.loads(b'"%s"' % found[1])
                names = (Path(text), Path(html.unescape(text)))  # some hosts write it as XML
                return next((path for path in names if path.is_absolute() and path.is_dir()), None)
        return None


def sender_of(headers: Mapping[str, str]) -> Sender | None:
    found = ((host, headers.get(name)) for host in HOSTS for name in host.session_headers)
    return next((Sender(host, session[:_LONGEST_ID], headers) for host, session in found if session), None)


def session_in(label: str | None) -> str | None:
    return label and label.removesuffix(SUBAGENT_SUFFIX).removesuffix(HELPER_SUFFIX)


def is_subscription(headers: Mapping[str, str]) -> bool:
    return any(host.requests.is_subscription(headers) for host in HOSTS)


def quota_in(headers: Mapping[str, str]) -> dict[str, float]:
    """The share used of each period's allowance, going by a reply's headers."""
    given = {
        period: headers.get(name, "")
        for host in HOSTS
        for name, period in host.requests.quota_headers.items()
    }
    return {
        period: float(share) for period, share in given.items() if re.fullmatch(r"\d(\.\d{1,30})?", share)
    }
