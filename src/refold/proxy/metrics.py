"""Prometheus metrics. No label names a scope or a session."""

import time

import msgspec
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from refold.proxy.request_log import RequestRecord

_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
_MOST_MODELS = 100  # their names come from clients, and every label value is kept for good


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"refold_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str) -> Histogram:
            return Histogram(f"refold_{name}", meaning, buckets=_SECONDS, registry=registry)

        self.open_requests = Gauge("refold_open_requests", "Requests in progress.", registry=registry)
        self.pruned_sessions = counter("pruned_sessions", "Sessions deleted for retention.")
        self._requests = counter("requests", "Finished requests.", "status", "managed")
        self._tokens = counter("tokens", "Billed tokens, hidden passes included.", "model", "kind")
        self._dollars = counter("dollars", "The bill, where prices are known.", "model")
        self._saving = Gauge(
            "refold_saving_dollars",
            "The estimated saving against the same clients without refold. It can fall.",
            ["model", "mode"],
            registry=registry,
        )
        self._folds = counter("folds", "Folds made.")
        self._hidden_turns = counter("hidden_turns", "Extra passes for refold's own tools.")
        self._store_failures = counter("store_failures", "Calls during which the store failed.")
        self._first_byte = histogram("first_byte_seconds", "Time to a response's head, upstream included.")
        self._duration = histogram("request_seconds", "Time to a response's end, upstream included.")
        self._models: set[str] = set()

    def count(self, logged: RequestRecord) -> None:
        report = logged.report
        self._requests.labels(logged.status, "yes" if report else "no").inc()
        self._duration.observe(time.monotonic() - logged.began)
        if logged.answered is not None:
            self._first_byte.observe(logged.answered - logged.began)
        if report is None:
            return
        self._folds.inc(report.decision.fold and not report.decision.shadow)
        self._hidden_turns.inc(report.hidden_turns)
        self._store_failures.inc(report.store_failed)
        if report.costs:
            model = self._label(report.model[:80])
            self._dollars.labels(model).inc(logged.dollars or 0)
            if logged.dollars is not None:
                self._saving.labels(model, "shadow" if report.decision.shadow else "live").inc(report.saving)
            for kind, count in msgspec.structs.asdict(logged.tokens).items():
                self._tokens.labels(model, kind).inc(count)

    def _label(self, model: str) -> str:
        if len(self._models) < _MOST_MODELS:
            self._models.add(model)
        return model if model in self._models else "other"
