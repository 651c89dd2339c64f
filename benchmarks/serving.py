"""Our server beside two peers, with the same model, stored photos and client.

The servers run one at a time on loopback, and the client shares their cores.
docs/loadtest.md explains each figure. The last line of output is JSON.
"""

import argparse
import asyncio
import json
import sys
from collections.abc import Sequence

import uvloop

from benchmarks.common import add_gold_arguments, report
from benchmarks.serving_cpu import SUPPORTED, cpu_per_answer, with_named_threads
from benchmarks.serving_setup import OURS, Corpus, Server, running, temporary_corpus
from serving.loadtest.loops import best, sweep
from serving.loadtest.report import one_line
from serving.loadtest.results import Step
from serving.loadtest.workload import new_calls
from signqa.backends.graph import CORES

BATCH = 64
UPLOADERS = 8 * CORES
# Each peer tries these, and is measured with the one that is fastest on this machine.
PEERS = {
    "plain": [f"--threads {threads}" for threads in sorted({1, CORES})],
    "litserve": [
        # Batches of 64 add no throughput, and two of them outlast the goal.
        "--workers 1 --fronts 1 --batch 32 --wait-ms 15",
        f"--workers {CORES} --fronts 1 --batch 16 --wait-ms 5",
        f"--workers {CORES} --fronts 1 --batch 32 --wait-ms 15",
        f"--workers {CORES} --fronts {CORES} --batch 16 --wait-ms 5",
    ],
}


class Bench:
    def __init__(self, corpus: Corpus, seconds: float) -> None:
        self._corpus, self._seconds = corpus, seconds

    async def ours(self) -> tuple[Step, dict[str, float | None]]:
        _say("signqa")
        async with running(OURS, self._corpus, with_named_threads()) as server:
            steps = await self._sweep(server)
            peak = max(step.total.goodput for step in steps)
            figures = await self._cpu(server) | await self._overload(server)
            return _limit(steps), figures | await self._uploads(server, peak / 4)

    async def peer(self, name: str) -> tuple[Step, str]:
        def command(flags: str) -> list[str]:
            return [sys.executable, "-m", f"benchmarks.peers.{name}_server", *flags.split()]

        rates = {}
        for flags in PEERS[name]:
            _say(f"{name} {flags}")
            async with running(command(flags), self._corpus) as server:
                rates[flags] = (await self._saturate(server)).total.throughput
        fastest = max(rates, key=rates.__getitem__)
        _say(f"{name} {fastest}, the fastest")
        async with running(command(fastest), self._corpus) as server:
            return _limit(await self._sweep(server)), fastest

    async def _saturate(self, server: Server) -> Step:
        await server.run(self._corpus.calls(), self._seconds / 8).closed_loop(BATCH)  # to warm up
        return _told(await server.run(self._corpus.calls(), self._seconds / 2).closed_loop(BATCH))

    async def _sweep(self, server: Server) -> list[Step]:
        """The closed loop's step, which tells where to start, and then the sweep's."""

        async def measure(rate: float) -> Step:
            return _told(await server.run(self._corpus.calls(), self._seconds).open_loop(rate))

        probe = await self._saturate(server)
        return [probe, *await sweep(measure, round(0.9 * probe.total.throughput), growth=1.15)]

    async def _cpu(self, server: Server) -> dict[str, float | None]:
        if not SUPPORTED:
            return {}
        calls = self._corpus.calls
        model, single = await cpu_per_answer(server, calls(), BATCH // 2, self._seconds)
        _, batched = await cpu_per_answer(server, calls(BATCH), 2, self._seconds)
        return {
            "model_cpu_ms": model,
            "overhead_ms_per_answer": single,
            "overhead_ms_per_batch_item": batched,
        }

    async def _overload(self, server: Server) -> dict[str, float | None]:
        """The peak is measured just before each overload, as a shared machine's speed drifts."""
        pairs = []
        for _ in range(5):
            await asyncio.sleep(2)  # or the last overload's shortened queue would lower the peak
            peak = (await self._saturate(server)).total.throughput
            # The server lets in one burst after a calm spell. The first step uses that up.
            for seconds in (1, self._seconds):
                step = await server.run(self._corpus.calls(), seconds).open_loop(round(3 * peak))
            pairs.append((round(_told(step).total.goodput / peak, 3), peak))
        share, peak = sorted(pairs)[len(pairs) // 2]
        return {"peak_goodput": peak, "overload_goodput_share": share}

    async def _uploads(self, server: Server, rate: float) -> dict[str, float | None]:
        def upload() -> asyncio.Task[Step]:
            run = server.run(new_calls(self._corpus.files, store=True), 1.5 * self._seconds)
            return asyncio.create_task(run.closed_loop(UPLOADERS))

        alone, uploads = _told(await upload()), upload()
        await asyncio.sleep(self._seconds / 4)
        asked = _told(await server.run(self._corpus.calls(), self._seconds).open_loop(round(rate)))
        return {
            "new_photos_per_second": alone.total.throughput,
            "during_uploads_rate": asked.rate,
            "during_uploads_p99_ms": asked.total.p99_ms,
            "during_uploads_within_goal": round(asked.total.within_goal, 4),
            "during_uploads_new_photos_per_second": _told(await uploads).total.throughput,
        }


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _told(step: Step) -> Step:
    _say("\n    ".join([f"  {one_line(step)}", *step.warnings]))
    return step


def _limit(steps: Sequence[Step]) -> Step:
    return best([step for step in steps if step.rate]) or sys.exit("no rate met the goal")


def _row(server: str, settings: str, step: Step) -> dict[str, object]:
    return {
        "server": server,
        "settings": settings,
        "answers_per_second": step.total.throughput,
        "p50_ms": step.total.p50_ms,
        "p99_ms": step.total.p99_ms,
        "client_cpu": step.client_cpu,
    }


async def compare(bench: Bench, with_peers: bool) -> None:
    ours, figures = await bench.ours()
    rows = [_row("signqa", "defaults", ours)]
    for name in PEERS if with_peers else ():
        step, flags = await bench.peer(name)
        rows.append(_row(name, flags, step))
        figures[f"vs_{name}"] = round(ours.total.throughput / step.total.throughput, 2)
    for name, value in figures.items():
        print(f"{name.replace('_', ' ')}: {value}")
    report(rows)
    print(json.dumps({"answers_per_second": ours.total.throughput} | figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_gold_arguments(parser)
    parser.add_argument("--photos", type=int, default=64, help="use the first N photos")
    parser.add_argument("--seconds", type=float, default=5, help="each step's length")
    parser.add_argument("--only-ours", action="store_true", help="leave out the peers")
    args = parser.parse_args()
    with temporary_corpus(args) as corpus:
        uvloop.run(compare(Bench(corpus, args.seconds), not args.only_ours))


if __name__ == "__main__":
    main()
