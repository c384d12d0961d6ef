"""`refold.toml`. Flags outrank variables, which outrank the project's file, which outranks the user's."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_origin, get_type_hints

import platformdirs

from refold.errors import InvalidInput
from refold.memory.scopes import check_scope, checkout_of

if TYPE_CHECKING:
    from refold.window.policy import Policy

FILE_NAME = "refold.toml"
# They say where data goes or what is run, so a repository that someone else wrote has no say in them.
USER_ONLY: dict[str, type] = {
    **dict.fromkeys(("store", "scope", "anthropic_upstream", "openai_upstream", "prices", "redact"), str),
    **dict.fromkeys(("retain", "retain_size"), str),
    **dict.fromkeys(("embeddings", "auto_recall", "relay"), bool),
    "window": int,
}
_MOST_BYTES = 100_000


def user_file() -> Path:
    return platformdirs.user_config_path("refold") / FILE_NAME


def project_file(folder: Path) -> Path:
    return checkout_of(folder) / FILE_NAME


def variable_for(setting: str) -> str:
    return f"REFOLD_{setting.upper()}"


@cache
def policy_types() -> dict[str, Any]:
    from refold.window.policy import Policy

    hints = get_type_hints(Policy)
    return {name: hints[name] for name in Policy.__dataclass_fields__}


def fill_variables(settings: Mapping[str, Any]) -> None:
    """Each command reads a setting from its variable, so the user's file only has to supply those."""
    for name in USER_ONLY.keys() & settings.keys():
        if not os.environ.get(variable_for(name)):
            os.environ[variable_for(name)] = str(settings[name])


def policy_for(
    folder: Path | None, flags: Mapping[str, Any] = {}, users: Mapping[str, Any] | None = None
) -> "Policy":
    """`flags` are as typed. With no `folder`, no project has a say. `users` stands for the user's file."""
    from refold.window.policy import Policy

    settings = dict(read_user_file() if users is None else users)
    if folder and project_file(folder) != user_file():
        settings |= read_file(project_file(folder), is_users=False)
    for name in policy_types():
        if flags.get(name) is not None:
            settings[name] = _from_text(name, str(flags[name]), f"--{name.replace('_', '-')}")
        elif text := os.environ.get(variable_for(name)):
            settings[name] = _from_text(name, text, variable_for(name))
    return Policy(**{name: value for name, value in settings.items() if name not in USER_ONLY})


def read_user_file() -> dict[str, Any]:
    return read_file(user_file(), is_users=True)


def read_file(path: Path, *, is_users: bool) -> dict[str, Any]:
    if not path.is_file():
        return {}
    text = _text_of(path)
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        cause, _, place = str(error).partition(" (at ")
        line = place.removeprefix("line ").partition(",")[0] if "line " in place else len(text.splitlines())
        raise InvalidInput(f"{path}, line {line}: {cause}") from None
    settings = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        try:
            settings[name] = _checked(name, value, path, is_users)
        except ValueError as error:
            raise InvalidInput(f"{path}, line {next(_lines_setting(key, text), 1)}: {error}") from None
    return settings


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise InvalidInput(f"{path} is larger than {_MOST_BYTES:,} bytes")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from None


def _lines_setting(key: str, text: str) -> Iterator[int]:
    sets = re.compile(rf"""[\s\["']*+{re.escape(key)}["'\s]*+[=.\]]""").match
    return (number for number, line in enumerate(text.split("\n"), 1) if sets(line))


def _checked(name: str, value: Any, path: Path, is_users: bool) -> Any:
    if name in USER_ONLY:
        if not is_users:
            raise InvalidInput(f"a project cannot set {name}; move it to {user_file()}")
        return _user_setting(name, _converted(name, value, USER_ONLY[name]), path.parent)
    if name not in policy_types():
        import difflib

        near = difflib.get_close_matches(name[:100], [*policy_types(), *USER_ONLY], 1)
        hint = f"; did you mean {near[0]}?" if near else ""
        hint = "; settings go at the top, in no table" if isinstance(value, dict) else hint
        raise InvalidInput(f"there is no setting {name[:100]!a}{hint}")
    return _policy_setting(name, value)


def _user_setting(name: str, value: Any, folder: Path) -> Any:
    if name.endswith("_upstream") and not value.startswith(("http://", "https://")):
        raise InvalidInput(f"{name} is a URL that starts with http:// or https://")
    is_path = name == "prices" or (name == "store" and "://" not in value) or ".py:" in str(value)
    if is_path:
        return str(folder / Path(value).expanduser())
    return check_scope(value) if name == "scope" else value


def _policy_setting(name: str, value: Any, *, strict: bool = True) -> Any:
    from refold.window.policy import Policy

    kind = policy_types()[name]
    # `Policy` names the choices, which a failed conversion would not.
    value = _converted(name, value, str if get_origin(kind) is Literal else kind, strict=strict)
    Policy(**{name: value})
    return value


def _converted(name: str, value: Any, kind: Any, *, strict: bool = True) -> Any:
    import msgspec

    try:
        return msgspec.convert(value, kind, strict=strict)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"{name}: {error}") from None


def _from_text(name: str, text: str, source: str) -> Any:
    from refold.window.policy import Policy

    default, value = getattr(Policy(), name), text
    if isinstance(default, bool):
        value = {"yes": "1", "on": "1", "no": "0", "off": "0"}.get(text.lower(), text)
    listed = [word.strip() for word in text.split(",") if word.strip()]
    try:
        return _policy_setting(name, listed if isinstance(default, tuple) else value, strict=False)
    except ValueError as error:
        raise InvalidInput(f"{source}: {error}") from None
