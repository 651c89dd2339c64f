"""Counts the replies of one step, and sums them up."""

import json
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from http import HTTPStatus

import numpy as np
from numpy.typing import ArrayLike

from serving.loadtest.client import Reply

TIMEOUT, CONNECTION, BAD_REPLY, NOT_SENT = "timeout", "connection", "bad reply", "not sent"


@dataclass(frozen=True)
class Figures:
    """Rates are answers a second. Latencies are those of answered requests."""

    requests: int
    answers: int
    throughput: float
    goodput: float
    within_goal: float
    p50_ms: float | None
    p95_ms: float | None
    p99_ms: float | None
    hit_rate: float | None
    errors: dict[str, int]


@dataclass(frozen=True)
class Step:
    """One load, held for a time: `rate` for an open loop, `clients` for a closed one."""

    rate: float | None
    clients: int | None
    seconds: float
    total: Figures
    by_photo: dict[str, Figures]
    met_goal: bool
    client_cpu: float
    send_lag_p99_ms: float
    warnings: list[str]


@dataclass
class Tally:
    """Times are seconds since the step began."""

    latencies: "array[float]" = field(default_factory=lambda: array("d"))
    errors: Counter[str] = field(default_factory=Counter)
    answers: int = 0
    good_answers: int = 0
    hits: int = 0
    last_answer: float = 0

    def add(self, reply: Reply, items: int, latency: float, now: float, goal: float) -> bool:
        """Whether the reply is an answer."""
        if reply.status != HTTPStatus.OK:
            self.errors[str(reply.status)] += 1
            return False
        try:
            body = json.loads(reply.body)
            answers = body["answers"] if items > 1 else [body]
            self.hits += sum(answer["cached"] for answer in answers)
        except (ValueError, LookupError, TypeError):  # an item's error too
            self.errors[BAD_REPLY] += 1
            return False
        self.latencies.append(latency)
        self.answers += items
        self.good_answers += items if latency <= goal else 0
        self.last_answer = now
        return True


def figures(tallies: Sequence[Tally], seconds: float, goal: float) -> Figures:
    latencies = np.concatenate([[], *(tally.latencies for tally in tallies)])
    errors = sum((tally.errors for tally in tallies), Counter[str]())
    requests, answers = len(latencies) + errors.total(), sum(tally.answers for tally in tallies)
    # A backlog that is worked off after the last send was not served within the step's time.
    elapsed = max([seconds, *(tally.last_answer for tally in tallies)])
    return Figures(
        requests=requests,
        answers=answers,
        throughput=round(answers / elapsed, 2),
        goodput=round(sum(tally.good_answers for tally in tallies) / elapsed, 2),
        within_goal=int((latencies <= goal).sum()) / max(requests, 1),
        p50_ms=percentile_ms(latencies, 50),
        p95_ms=percentile_ms(latencies, 95),
        p99_ms=percentile_ms(latencies, 99),
        hit_rate=round(sum(tally.hits for tally in tallies) / answers, 4) if answers else None,
        errors=dict(sorted(errors.items())),
    )


def percentile_ms(seconds: ArrayLike, percent: int) -> float | None:
    """Always a value that was measured, never one between two."""
    if not (values := np.asarray(seconds)).size:
        return None
    return round(1000 * float(np.percentile(values, percent, method="inverted_cdf")), 1)
