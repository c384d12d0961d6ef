"""A transport that sends a request only if its dearest possible reply still fits under a spending cap."""

import time
from dataclasses import dataclass

import httpx2
import msgspec

from refold import cost
from refold.billing.prices import Catalog
from refold.errors import InvalidInput

_OUTPUT_LIMITS = ("max_tokens", "max_output_tokens", "max_completion_tokens")
_LONGEST_OUTPUT = 128_000  # for a request that takes no limit, such as /responses/compact
_PROVIDER_PROMPT = 2_000  # tokens that a provider adds for tools or a compaction
_BUSY = (429, 503, 529)
_WAITS = (5, 20, 60)  # seconds


class CapReached(Exception):
    pass


@dataclass(frozen=True)
class Refused:
    status: int
    message: str


class SpendingCap(httpx2.BaseTransport):
    """It sits under refold, so that notes, compactions, look-ups and retries all count."""

    def __init__(self, inner: httpx2.BaseTransport, dollars: float, model: str, catalog: Catalog) -> None:
        if catalog.rates(model) is None:
            raise InvalidInput(f"the price of {model!r} is unknown, and the cap needs it: give --price")
        self.dollars = dollars
        self.spent = 0.0
        self.refused: list[Refused] = []
        self._inner, self._model, self._catalog = inner, model, catalog
        self.reached = ""

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        for wait in _WAITS:
            if (response := self._send(request)).status_code not in _BUSY:
                return response
            time.sleep(wait)
        return self._send(request)

    def _send(self, request: httpx2.Request) -> httpx2.Response:
        dearest = self._dearest(request.read())
        if not self.reached and self.spent + dearest > self.dollars:
            self.reached = f"the next call could cost ${dearest:.2f}, which would pass the cap"
        # For good: refold carries on after a failed side call, and would be scored for another way's fold.
        if self.reached:
            raise CapReached(self.reached)
        before = self.spent
        self.spent += dearest  # this stands unless the provider says what it charged
        response = self._inner.handle_request(request)
        response.read()
        if response.is_client_error or response.status_code in _BUSY:
            self.spent = before
            if response.status_code not in _BUSY:
                self.refused.append(Refused(response.status_code, response.text[:300]))
        elif (charged := self._charged(response)) is not None:
            self.spent = before + charged
        return response

    def _dearest(self, content: bytes) -> float:
        """No token is shorter than a byte. A threshold compaction can run two passes."""
        body = msgspec.json.decode(content)
        prompt = len(content) + _PROVIDER_PROMPT
        output = next((body[name] for name in _OUTPUT_LIMITS if name in body), _LONGEST_OUTPUT)
        rates = self._catalog.rates(self._model, prompt)
        assert rates
        one_pass = prompt * max(rates.input, rates.cache_write_long) + output * rates.output
        return float(one_pass * (2 if "context_management" in body else 1))

    def _charged(self, response: httpx2.Response) -> float | None:
        try:
            return cost(response.json()["usage"], self._model, self._catalog).total
        except (ValueError, KeyError, TypeError, InvalidInput):
            return None
