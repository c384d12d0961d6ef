"""Claude Code under `refold on`. Its terminal, background jobs and IDE extensions read the same settings."""

import os
import shlex
from urllib.parse import urlsplit

from refold.hosts.claude_code import HOST
from refold.hosts.claude_code.settings import ALLOWED_TOOLS, BASE_URL, folder, servers_file, status_command
from refold.hosts.settings.install import SERVER_NAME
from refold.hosts.settings.plan import SwitchPlan
from refold.hosts.wiring import kept_features, past_http_proxy, unseen_routes

_ANTHROPIC = "api.anthropic.com"


def connect(plan: SwitchPlan) -> None:
    settings = plan.editor(folder() / "settings.json")
    own = {name: str(value) for name, value in settings.table("env").items()}
    variables = {**os.environ, **own}
    changes = {
        BASE_URL: plan.url(HOST.name, variables.get(BASE_URL), "anthropic"),
        **past_http_proxy(variables),
    }
    if urlsplit(plan.routes.get(HOST.name, "")).hostname in (None, _ANTHROPIC):
        changes |= {name: os.environ.get(name, value) for name, value in kept_features(own).items()}
    for name, value in changes.items():
        settings.put(["env", name], value)
    if BASE_URL not in own:
        plan.shadowed[HOST.name] = [BASE_URL, f"https://{_ANTHROPIC}"]
    plan.variables |= own
    plan.warnings += unseen_routes(variables)

    hook = {"type": "command", "command": shlex.join(plan.session_hook), "timeout": 15}
    settings.append(["hooks", "SessionStart"], {"hooks": [hook]})
    for tool in ALLOWED_TOOLS:
        settings.append(["permissions", "allow"], tool)
    status = status_command(plan.statusline, settings.get("statusLine", "command"))
    settings.put_table(["statusLine"], {"type": "command", "command": status})
    program, *arguments = plan.server
    plan.editor(servers_file()).put_table(
        ["mcpServers", SERVER_NAME], {"command": program, "args": arguments}
    )
