"""What each model allows. A name that is not recognised gets a 200k window and no model-specific rule."""

import re
from dataclasses import dataclass
from functools import lru_cache

_CLAUDE = re.compile(r"claude-(opus|sonnet|haiku|fable|mythos)-(\d)(?:[-.](\d)(?!\d))?")
_GPT = re.compile(r"gpt-(\d)(?:\.(\d))?")
_OPUS_MIN_CACHED = {(4, 5): 4096, (4, 6): 4096, (4, 7): 2048}


@dataclass(frozen=True)
class Model:
    window: int = 200_000
    max_output: int | None = None
    min_cached: int = 1024
    binds_thinking: bool = False
    keeps_old_thinking: bool = True
    takes_system_messages: bool = True
    takes_prefill: bool = True
    takes_thinking_budget: bool = True
    takes_thinking_off: bool = True
    takes_forced_tool: bool = True
    compacts: bool = True
    bills_cache_writes: bool = False

    @property
    def max_images(self) -> int:
        return 100 if self.window <= 200_000 else 600


@lru_cache(maxsize=256)
def find_model(name: str) -> Model:
    if claude := _CLAUDE.search(name):
        return _claude(claude[1], (int(claude[2]), int(claude[3] or 0)))
    if gpt := _GPT.search(name):
        return _gpt((int(gpt[1]), int(gpt[2] or 0)))
    return Model()


def _claude(family: str, version: tuple[int, int]) -> Model:
    if family == "haiku" and version < (5, 0):
        min_cached = 4096
    elif version < (5, 0) or (family, version) == ("sonnet", (5, 0)):
        min_cached = _OPUS_MIN_CACHED.get(version, 1024) if family == "opus" else 1024
    else:
        min_cached = 512
    # Where the provider may either refuse or allow a changed prefix, refusing is the useful answer in a test.
    binds_thinking = version >= (5, 1)
    return Model(
        window=1_000_000 if version >= (4, 6) else 200_000,
        max_output=128_000 if version >= (4, 6) else 64_000,
        min_cached=min_cached,
        binds_thinking=binds_thinking,
        keeps_old_thinking=version >= ((4, 5) if family == "opus" else (4, 6)),
        takes_system_messages=binds_thinking or (version >= (4, 8) and family not in ("sonnet", "haiku")),
        takes_prefill=version < (4, 6),
        takes_thinking_budget=version < (4, 7),
        takes_thinking_off=version < (5, 6),
        takes_forced_tool=family != "opus" or version < (5, 6),
        compacts=version >= (4, 6),
    )


def _gpt(version: tuple[int, int]) -> Model:
    if version >= (5, 6):
        return Model(window=922_000, bills_cache_writes=True)
    return Model(window=272_000 if version >= (5, 0) else 128_000)
