"""Prometheus metrics, summed over every replica that the server has had.

Each process counts in memory-mapped files in one folder, which outlive it, and whichever replica
is scraped adds them up. No label takes its value from a request's own text.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import psutil
from prometheus_client import Counter, Gauge, Histogram, generate_latest, multiprocess, values
from prometheus_client.core import GaugeMetricFamily, Metric

from serving.models import Models

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_SIZES = (1, 2, 4, 8, 16, 32, 64)


def share_through(folder: Path) -> None:
    """Call it before `Metrics`. Ray has imported the library already, too early for a variable."""
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
    values.ValueClass = values.MultiProcessValue()  # type: ignore[no-untyped-call]


class Metrics:
    def __init__(self) -> None:
        self.requests = _counter("requests", "Requests ended.", "route", "method", "status")
        self.request_seconds = _histogram("request_seconds", "From headers to reply.", "route")
        self.queue_seconds = _histogram("queue_seconds", "An item's wait for its batch.", "stage")
        self.stage_seconds = _histogram("stage_seconds", "Time to run a batch.", "stage")
        self.batch_size = _histogram("batch_size", "Items in a batch.", "stage", _SIZES)
        self.pending = _gauge("pending_items", "Items waiting or running.", "stage")
        self.rejections = _counter("rejections", "Refusals for lack of room.", "queue")
        self.cache_hits = _counter("cache_hits", "Photos served from the store.")
        self.cache_misses = _counter("cache_misses", "Photos read.")
        self.store_refusals = _counter("store_refusals", "Uploads that the store had no room for.")
        self.answers = _counter("answers", "Questions answered, null included.", "model")
        self.abstentions = _counter("abstentions", "Answers that were null.", "model")
        _gauge("replicas", "Replicas running.").set(1)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(f"signqa_{name}", meaning, labels, registry=None)


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(f"signqa_{name}", meaning, labels, registry=None, multiprocess_mode="livesum")


def _histogram(
    name: str, meaning: str, label: str, buckets: tuple[float, ...] = _SECONDS
) -> Histogram:
    return Histogram(f"signqa_{name}", meaning, [label], registry=None, buckets=buckets)


class Scraper:
    """Adds what is the same in every replica: the store's size and the models."""

    def __init__(self, folder: Path, models: Models) -> None:
        self._folder, self._models = folder, models

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        # A dead replica's counts stand, but its gauges do not.
        files = [
            str(file)
            for file in self._folder.glob("*.db")
            if not file.name.startswith("gauge") or psutil.pid_exists(int(file.stem.split("_")[-1]))
        ]
        yield from multiprocess.MultiProcessCollector.merge(files)  # type: ignore[no-untyped-call]
        pipeline = self._models.pipeline
        stats = pipeline.store.stats()
        yield GaugeMetricFamily("signqa_store_images", "Photos in the store.", stats.images)
        yield GaugeMetricFamily("signqa_store_bytes", "The store's size.", stats.bytes)
        yield GaugeMetricFamily(
            "signqa_store_upload_bytes", "What counts against the limit.", stats.upload_bytes
        )
        models = GaugeMetricFamily(
            "signqa_model_info", "The models served.", labels=["role", "model", "fingerprint"]
        )
        models.add_metric(["reader", "reader", pipeline.reader.fingerprint], 1)
        for name, own in self._models.by_name.items():
            models.add_metric(["answerer", name, own.answerer.fingerprint], 1)
        yield models
