"""A flag for each field of `Policy`."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from refold.config import variable_for
from refold.window.policy import Policy

_MEANINGS = {
    "ceiling": "Always fold past this many tokens.",
    "checkpoint_budget": "The most tokens that a checkpoint takes.",
    "fidelity": "From 0 (cheapest) to 1 (keeps most).",
    "keep_tools": "Tools whose results stay in view, with commas between them.",
    "checkpoint": "Who writes it: verbatim, model, provider or clear.",
    "guidance": "What a model that writes a checkpoint is to keep.",
    "holdout": "Leave this share of sessions unmanaged, for `refold report`.",
    "shadow": "Archive, bill and decide, but change no request.",
}


def with_policy_flags(command: Callable[..., None]) -> Callable[..., None]:
    """They arrive in the command's `**policy`: as typed, or None."""
    signature = inspect.signature(command)
    *parameters, _ = signature.parameters.values()
    for name in Policy.__dataclass_fields__:
        default, flag = getattr(Policy(), name), name.replace("_", "-")
        meaning = f"{_MEANINGS.get(name, f'Sets Policy.{name}.')} Also {variable_for(name)}."
        meaning += f" Default: {default}." if default else ""
        kind: Any = Annotated[str | None, typer.Option(f"--{flag}", help=meaning, metavar="VALUE")]
        if isinstance(default, bool):
            kind = Annotated[bool | None, typer.Option(f"--{flag}/--no-{flag}", help=meaning)]
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        )
    vars(command)["__signature__"] = signature.replace(parameters=parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
