"""Prometheus metrics, of which one scrape covers every replica.

On one machine, each process counts in memory-mapped files in one folder, which outlive it, and
whichever replica is scraped adds them up. In the split placement it asks the others for a
snapshot. No label takes its value from a request's own text.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import psutil
from prometheus_client import Counter, Gauge, Histogram, generate_latest, multiprocess, values
from prometheus_client.core import GaugeMetricFamily, Metric

from featurestore.errors import StoreError
from featurestore.interface import PhotoStore
from featurestore.records import OCR
from serving.lineup import Lineup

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
        self.cache_fills = _counter("cache_fills", "Records fetched from object storage.")
        self.replicas = _gauge("replicas", "Replicas running.")
        self.replicas.set(1)

    def snapshot(self, **labels: str) -> list[Metric]:
        """This process's own values, with more labels."""
        families = [family for metric in vars(self).values() for family in metric.collect()]
        for family in families:
            kept = (sample for sample in family.samples if not sample.name.endswith("_created"))
            family.samples = [sample._replace(labels=sample.labels | labels) for sample in kept]
        return families


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(f"signqa_{name}", meaning, labels, registry=None)


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(f"signqa_{name}", meaning, labels, registry=None, multiprocess_mode="livesum")


def _histogram(
    name: str, meaning: str, label: str, buckets: tuple[float, ...] = _SECONDS
) -> Histogram:
    return Histogram(f"signqa_{name}", meaning, [label], registry=None, buckets=buckets)


def read_folder(folder: Path) -> list[Metric]:
    """The sum over every process that has shared its metrics through the folder."""
    # A dead replica's counts stand, but its gauges do not.
    files = [
        str(file)
        for file in folder.glob("*.db")
        if not file.name.startswith("gauge") or psutil.pid_exists(int(file.stem.split("_")[-1]))
    ]
    return list(multiprocess.MultiProcessCollector.merge(files))  # type: ignore[no-untyped-call]


def merged(snapshots: Iterable[Iterable[Metric]]) -> list[Metric]:
    """One family for each name, with the samples of all."""
    families: dict[str, Metric] = {}
    for family in chain.from_iterable(snapshots):
        if (first := families.setdefault(family.name, family)) is not family:
            first.samples += family.samples
    return list(families.values())


@dataclass(frozen=True)
class Scrape:
    """The replicas' counts, with what is the same in all: the store's size and the models."""

    counts: list[Metric]
    store: PhotoStore
    lineup: Lineup

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield from self.counts
        with suppress(StoreError):  # the rest matters most when the catalog is down
            stats = self.store.stats()
            yield GaugeMetricFamily("signqa_store_images", "Photos in the store.", stats.images)
            yield GaugeMetricFamily("signqa_store_bytes", "The store's size.", stats.bytes)
            yield GaugeMetricFamily(
                "signqa_store_upload_bytes", "What counts against the limit.", stats.upload_bytes
            )
        models = GaugeMetricFamily(
            "signqa_model_info", "The models served.", labels=["role", "model", "fingerprint"]
        )
        models.add_metric(["reader", "reader", self.lineup.makers[OCR]], 1)
        for name, card in self.lineup.answerers.items():
            models.add_metric(["answerer", name, card.fingerprint], 1)
        yield models
