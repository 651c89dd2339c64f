"""A test's results as a table, as JSON and as a plot."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from serving.loadtest.loops import best
from serving.loadtest.results import Figures, Step

_PERCENTILES = ("p50", "p95", "p99")


def load_name(step: Step) -> str:
    return f"{step.rate:g}/s" if step.rate else f"{step.clients} at once"


def one_line(step: Step) -> str:
    total = step.total
    p99 = "" if total.p99_ms is None else f", p99 {total.p99_ms:g} ms"
    return f"{load_name(step)}: {total.throughput:g} answers/s{p99}, errors: {_errors(total)}"


def as_json(steps: Sequence[Step], **settings: object) -> dict[str, object]:
    top = best(steps)
    return settings | {"max_rate": top and top.rate, "steps": [asdict(step) for step in steps]}


def print_table(steps: Sequence[Step]) -> None:
    numbers = "answers/s", "goodput", *(f"{name} ms" for name in _PERCENTILES), "hits"
    columns = (Column(name, justify="right", no_wrap=True) for name in numbers)
    table = Table(
        Column("load", no_wrap=True),
        *columns,
        "goal",
        Column("errors", overflow="fold"),
        box=box.SIMPLE_HEAD,
        padding=(0, 1, 0, 0),
        show_edge=False,
    )
    for step in _by_load(steps):
        goal = "met" if step.met_goal else "missed"
        table.add_row(load_name(step), *_numbers(step.total), goal, _errors(step.total))
        if len(step.by_photo) > 1:
            for kind, own in sorted(step.by_photo.items(), reverse=True):
                table.add_row(f"  {kind}", *_numbers(own), "", _errors(own), style="dim")
    console = Console()
    console.width = console.width if console.is_terminal else 120
    console.print(table)


def plot(steps: Sequence[Step], goal_ms: float, path: Path) -> None:
    """Latency against throughput, in the format that the file's name gives."""
    from matplotlib.figure import Figure  # slow to import
    from matplotlib.ticker import LogLocator

    answered = [step.total for step in _by_load(steps) if step.total.answers]
    figure = Figure(figsize=(7, 4.2), dpi=130, layout="constrained")
    axes = figure.add_subplot(xlabel="answers per second", ylabel="latency, ms", yscale="log")
    for name in _PERCENTILES:
        latencies = [getattr(total, f"{name}_ms") for total in answered]
        axes.plot([total.throughput for total in answered], latencies, marker="o", label=name)
    axes.axhline(goal_ms, color="grey", linestyle="--", label=f"goal, {goal_ms:g} ms")
    axes.set_xlim(left=0)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path)


def _by_load(steps: Sequence[Step]) -> list[Step]:
    return sorted(steps, key=lambda step: (step.clients or 0, step.rate or 0))


def _numbers(own: Figures) -> list[str]:
    values = own.throughput, own.goodput, own.p50_ms, own.p95_ms, own.p99_ms
    hits = "-" if own.hit_rate is None else f"{own.hit_rate:.1%}"
    return [*("-" if value is None else f"{value:.1f}" for value in values), hits]


def _errors(own: Figures) -> str:
    return ", ".join(f"{count} × {name}" for name, count in own.errors.items()) or "0"
