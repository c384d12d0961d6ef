"""Codex under `refold on`. It gets no hook, which it would skip until the user had trusted it."""

import os

from refold.errors import InvalidInput
from refold.hosts.codex import HOST
from refold.hosts.codex.settings import BUILT_IN, base_url_key, folder
from refold.hosts.settings.install import SERVER_NAME
from refold.hosts.settings.plan import SwitchPlan
from refold.hosts.wiring import past_http_proxy


def connect(plan: SwitchPlan) -> None:
    config = plan.editor(folder() / "config.toml")
    provider = str(config.get("model_provider") or BUILT_IN)
    key = base_url_key(provider)
    if provider == BUILT_IN or config.table(*key[:-1]):
        config.put(key, plan.url(HOST.name, config.get(*key), "openai"))
    else:
        plan.warnings.append(
            f"Codex's calls do not pass through refold: list {provider} under model_providers."
        )
    if past_http_proxy(os.environ):
        raise InvalidInput("Codex would send its calls to your HTTP proxy: add 127.0.0.1 to NO_PROXY first")
    program, *arguments = plan.server
    config.put_table(["mcp_servers", SERVER_NAME], {"command": program, "args": arguments})
