"""Anthropic's memory tool, with refold's records as its backend. Importing this needs the `anthropic` SDK."""

from typing import Any

from anthropic.lib.tools import ToolError
from anthropic.tools.memory import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool
from anyio import to_thread

from refold.errors import InvalidInput, RefoldError
from refold.memory import files
from refold.memory.scopes import check_scope
from refold.memory.service import Memory


def memory_tool(memory: Memory, scope: str | None, **options: Any) -> "MemoryTool":
    """`options` are those of the SDK's tool, such as `cache_control`."""
    return MemoryTool(memory, _required(scope), **options)


def async_memory_tool(memory: Memory, scope: str | None, **options: Any) -> "AsyncMemoryTool":
    return AsyncMemoryTool(memory, _required(scope), **options)


class MemoryTool(BetaAbstractMemoryTool):
    def __init__(self, memory: Memory, scope: str, **options: Any) -> None:
        super().__init__(**options)
        self._memory, self._scope = memory, scope

    def call(self, input: object) -> str:
        return _run(self._memory, self._scope, input)

    def execute(self, command: object) -> str:
        return self.call(command)

    view = create = str_replace = insert = delete = rename = execute


class AsyncMemoryTool(BetaAsyncAbstractMemoryTool):
    def __init__(self, memory: Memory, scope: str, **options: Any) -> None:
        super().__init__(**options)
        self._memory, self._scope = memory, scope

    async def call(self, input: object) -> str:
        return await to_thread.run_sync(_run, self._memory, self._scope, input)

    async def execute(self, command: object) -> str:
        return await self.call(command)

    view = create = str_replace = insert = delete = rename = execute


def _run(memory: Memory, scope: str, command: Any) -> str:
    """The command is the model's input, or the SDK's typed form of it."""
    if hasattr(command, "to_dict"):
        command = command.to_dict(warnings=False)
    if not isinstance(command, dict):
        raise ToolError("the input must be a JSON object")
    try:
        return files.run(memory, scope, command)
    except RefoldError as error:
        raise ToolError(str(error)) from error


def _required(scope: str | None) -> str:
    if scope is None:
        raise InvalidInput('the memory tool needs a scope: name one, as in Refold(scope="my-project")')
    return check_scope(scope)
