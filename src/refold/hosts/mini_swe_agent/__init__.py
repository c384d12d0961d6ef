"""mini-swe-agent."""

from refold.hosts.host import Host, Logs, Markers

_NAME = "mini-swe-agent"
HOST = Host(__name__, _NAME, _NAME, Markers(output_tags="returncode"), Logs(is_one_document=True))
