"""The errors that refold raises. Each message says what was wrong and what to do about it."""


class RefoldError(Exception):
    """The base of every error that refold raises on purpose."""


class InvalidInput(RefoldError, ValueError):
    """The caller's input cannot be used. Nothing was changed."""


class NotFound(RefoldError, LookupError):
    """No such ref or id is visible from this scope."""


class Conflict(RefoldError):
    """Someone else changed the same thing first. Nothing was changed."""


class StoreError(RefoldError):
    """The store cannot be opened, read or written."""


def missing_extra(name: str) -> str:
    """pip does not reach the environment that pipx made for the command."""
    package = f"'./refold[{name}]'"
    return (
        f"refold's `{name}` extra. Naming your clone, run `pipx install --force {package}` for the command, "
        f"or `pip install {package}` for the library"
    )
