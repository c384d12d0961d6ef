"""Which entry of genai-prices' table a model id names. Does no arithmetic and never fetches.

genai-prices matches by prefix and substring, so it would price `claude-opus-4-10` as `claude-opus-4-1`.
Here an id has to name an entry exactly, once its date, platform and window suffix are taken off.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import MatchLogic, ModelInfo, Provider

MILLION_WINDOW_SUFFIX = "[1m]"

# What can surround an id without changing the model, outermost first.
_DECORATIONS = tuple(
    re.compile(pattern)
    for pattern in (
        r"\[1m\]$",
        r":(?:nitro|floor|exacto)$",  # OpenRouter's ways to choose a provider
        r"^(?:litellm_proxy|openrouter|vercel_ai_gateway)/",
        r"^(?:arn:aws[^/]*|(?:.*/)?models|azure(?:_ai|-openai)?(?:/(?:us|eu|global))?|bedrock(?:/converse)?)/",
        r"^(?:anthropic|openai|google|gemini|vertex_ai|deepseek|x-ai|xai|mistral(?:ai)?|moonshotai|z-ai)[/:]",
        r"^responses/",
        r"^(?:[a-z-]+\.)?anthropic\.",
        r"@(?:\d{8}|default|latest)$",
        r"(?<=\d)-v\d(?::\d)?$|(?<=sonnet)-v2$",
        r"-(?:20\d{6}|20\d\d-\d\d-\d\d|latest)$",
    )
)
_BEDROCK_CLAUDE = re.compile(r"(?:^|/)(?:(?P<region>[a-z-]+)\.)?anthropic\.claude")

# Missing from the table, and sold at the same prices as their twins.
_PRICED_AS = {"claude-mythos-5": "claude-fable-5", "claude-mythos-5-1": "claude-fable-5-1"}


@lru_cache(maxsize=1024)
def spellings(model: str) -> tuple[str, ...]:
    """The ids that mean this model, in lower case, from the one given to the plainest."""
    names = [model.lower()]
    for decoration in _DECORATIONS:
        if (plainer := decoration.sub("", names[-1])) != names[-1]:
            names.append(plainer)
    return tuple(names)


@lru_cache(maxsize=1024)
def find_listing(model: str) -> ModelInfo | None:
    # Imported late: the table takes a quarter of a second to load.
    from genai_prices.data_snapshot import get_snapshot

    providers = get_snapshot().providers
    names = spellings(model)
    if bedrock := _BEDROCK_CLAUDE.search(names[0]):
        reach = "global." if bedrock["region"] == "global" else "regional."
        if listing := _bedrock_listing(providers, reach, names[-1]):
            return listing
    for name in (*names, _PRICED_AS.get(names[-1])):
        if name and (listing := _makers_listing(providers, name)):
            return listing
    return None


@lru_cache(maxsize=1024)
def price_changes(model: str) -> tuple[float, ...] | None:
    """The times from which each set of prices held, from 0 on. None if they follow the time of day."""
    listing = find_listing(model)
    dated = listing.prices if listing and isinstance(listing.prices, list) else ()
    variants = (listing and listing.price_variants) or ()
    days = [getattr(each.constraint, "start_date", None) for each in (*dated, *variants) if each.constraint]
    if None in days:
        return None
    return (0.0, *sorted({datetime.combine(day, time(), UTC).timestamp() for day in days if day}))


def first_listed(listing: ModelInfo, context: Mapping[str, str]) -> datetime:
    """A tier's prices start on the day that the table first had them, but it was sold before that."""
    matching = (each for each in listing.price_variants or () if each.when.items() <= context.items())
    day = min((getattr(each.constraint, "start_date", date.min) for each in matching), default=date.min)
    return datetime.combine(day, time(), UTC)


def _bedrock_listing(providers: list[Provider], reach: str, plain_name: str) -> ModelInfo | None:
    listings = (listing for provider in providers if provider.id == "aws" for listing in provider.models)
    return next((x for x in listings if x.id.startswith(reach) and spellings(x.id)[-1] == plain_name), None)


def _makers_listing(providers: list[Provider], name: str) -> ModelInfo | None:
    maker = next((p for p in providers if p.model_match and p.model_match.is_match(name)), None)
    # A few OpenAI ids, such as codex-mini-latest, do not give away their maker.
    maker = maker or next((p for p in providers if p.id == "openai"), None)
    listings = maker.models if maker else ()
    return next((x for x in listings if x.id.lower() == name or _matches_whole(x.match, name)), None)


def _matches_whole(clause: MatchLogic, name: str) -> bool:
    from genai_prices import types

    match clause:
        case types.ClauseOr(clauses):
            return any(_matches_whole(each, name) for each in clauses)
        case types.ClauseAnd(clauses):
            return clause.is_match(name) and any(_matches_whole(each, name) for each in clauses)
        case types.ClauseEquals(text) | types.ClauseStartsWith(text) | types.ClauseContains(text):
            return text.lower() == name
        case types.ClauseRegex(pattern):
            return re.fullmatch(pattern, name) is not None
        case _:
            return False
