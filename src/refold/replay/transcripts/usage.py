"""The providers' usage objects, as far as a transcript records them."""

import msgspec

from refold.replay.transcripts.model import RecordedUsage


class _CacheCreation(msgspec.Struct):
    ephemeral_1h_input_tokens: int | None = None


class AnthropicUsage(msgspec.Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_creation: _CacheCreation | None = None


class _PromptDetails(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class ChatUsage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None
    cache_creation_input_tokens: int | None = None  # LiteLLM's addition

    def recorded(self, response_id: str | None, model: str | None, time: float | None) -> RecordedUsage:
        details = self.prompt_tokens_details or _PromptDetails()
        read = details.cached_tokens or 0
        written = details.cache_write_tokens or self.cache_creation_input_tokens or 0
        fresh = max((self.prompt_tokens or 0) - read - written, 0)
        return RecordedUsage(response_id, model, time, fresh, read, written, self.completion_tokens or 0)
