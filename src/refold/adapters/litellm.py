"""refold under LiteLLM, which makes its own HTTP clients and takes a caller's for only some of its calls."""

import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any, Protocol

from refold.adapters.libraries import library_of, managed
from refold.exchange.engine import Engine

# LiteLLM has no setting that reaches all of its clients, so refold steps in where they are made.
_FACTORIES = (
    ("litellm.llms.custom_httpx.http_handler", "HTTPHandler", "create_client"),
    ("litellm.llms.custom_httpx.http_handler", "AsyncHTTPHandler", "create_client"),
    ("litellm.llms.openai.common_utils", "BaseOpenAILLM", "_get_sync_http_client"),
    ("litellm.llms.openai.common_utils", "BaseOpenAILLM", "_get_async_http_client"),
)
_IGNORED = (
    "LiteLLM uses a wrapped client only for some calls to OpenAI's Chat Completions. Its other calls are not "
    "archived, folded or billed. Call refold.adapters.litellm.attach(rf) in place of passing a client."
)


class _HasEngine(Protocol):
    engine: Engine


def attach(rf: _HasEngine) -> None:
    """Manage the model calls that LiteLLM makes in this process from now on, in place of any earlier `rf`."""
    for module, class_name, name in _FACTORIES:
        owner = getattr(import_module(module), class_name)
        factory = _managing(rf.engine, getattr(owner, name))
        is_static = isinstance(vars(owner)[name], staticmethod)
        setattr(owner, name, staticmethod(factory) if is_static else factory)
    litellm = import_module("litellm")
    litellm.in_memory_llm_clients_cache.flush_cache()
    for handler in (litellm.module_level_client, litellm.module_level_aclient):
        _manage(rf.engine, handler.client)


def _managing(engine: Engine, factory: Callable[..., Any]) -> Callable[..., Any]:
    original = getattr(factory, "unmanaged", factory)

    @wraps(original)
    def make(*args: Any, **options: Any) -> Any:
        return _manage(engine, original(*args, **options))

    make.unmanaged = original  # type: ignore[attr-defined]
    return make


def _manage(engine: Engine, http: Any) -> Any:
    """In place and below the client, whose rules for redirects, cookies and proxies thus still hold."""
    if library := library_of(http):
        http._transport = managed(engine, library, http._transport)
        http._mounts = {
            pattern: transport and managed(engine, library, transport)
            for pattern, transport in http._mounts.items()
        }
    return http


def warning_under_litellm(engine: Engine) -> property:
    """In place of an SDK client's `__class__`.

    LiteLLM drops a client that it has no use for, without a word or a hook. The only trace of its having
    been given one is that a failing `isinstance` asks the object for its `__class__`.
    """

    def own_class(client: object) -> type:
        if sys._getframe(1).f_globals.get("__name__", "").startswith("litellm."):
            engine.say_once(_IGNORED)
        return type(client)

    return property(own_class)
