"""How many replicas a deployment of models needs. Serve's controller runs this.

Serve's own policy counts ongoing requests, but the gates refuse what would queue, so an overload
would look like a steady load. So replicas report their batches and the refusals meant for them.
"""

import time
from typing import Any

from ray.serve.config import AutoscalingContext

# A replica is wanted for every two full batches: one that runs, and one that fills meanwhile.
TARGET_BATCHES = 2
_NOTABLE_REFUSALS = 0.01  # as a share of the items served
_HEADROOM = 0.8


class Traffic:
    """Counts a replica's items for `policy`."""

    def __init__(self) -> None:
        self.served = self.refused = 0
        self._since = time.monotonic()

    def report(self, batches: float) -> dict[str, float]:
        """`batches` is the work in the replica now. The others are rates since the last report."""
        seconds, self._since = max(time.monotonic() - self._since, 1e-3), time.monotonic()
        rates = {"served": self.served / seconds, "refused": self.refused / seconds}
        self.served = self.refused = 0
        return rates | {"batches": batches}


def policy(context: AutoscalingContext) -> tuple[float, dict[str, Any]]:
    """Serve applies its delays and bounds to the result."""
    running, peak = context.current_num_replicas, context.policy_state.get("peak", 0)
    if not running:
        return context.target_num_replicas, {}
    reports = context.aggregated_metrics or {}
    batches, served, refused = (
        sum(reports.get(name, {}).values()) for name in ("batches", "served", "refused")
    )
    wanted = batches / TARGET_BATCHES
    if refused > _NOTABLE_REFUSALS * served:
        # At most double: clients that retry count many times.
        wanted = max(wanted, running * (1 + refused / max(served, refused)))
    if wanted > running:
        peak = max(peak, served / running)
    elif peak:
        # Queues are short once there are enough replicas, which is no reason to remove one.
        wanted = max(wanted, min(running, served / (_HEADROOM * peak)))
    return wanted, {"peak": peak}
