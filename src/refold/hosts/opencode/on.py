"""OpenCode under `refold on`."""

import os

from refold.hosts.opencode import settings
from refold.hosts.settings.install import SERVER_NAME
from refold.hosts.settings.plan import SwitchPlan


def connect(plan: SwitchPlan) -> None:
    files = [path for path in settings.user_files() if path.exists()] or settings.user_files()[1:2]
    editors = list(map(plan.editor, files))
    config, strongest = settings.merged(editor.table() for editor in editors), editors[-1]
    if not strongest.get("$schema"):  # or OpenCode would rewrite the file to add it
        strongest.put(["$schema"], "https://opencode.ai/config.json")
    urls = settings.base_urls(config, os.environ)
    for name, own in urls.items():
        url = plan.url(settings.route_name(name), own, name)
        ending = "" if settings.route_name(name) in plan.routes else settings.PATH_ENDINGS.get(name, "")
        strongest.put(["provider", name, "options", "baseURL"], url + ending)
    strongest.put_table(["mcp", SERVER_NAME], {"type": "local", "command": list(plan.server)})
    plan.warnings += settings.unseen(config, urls)
