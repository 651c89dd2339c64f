"""Every feature through each interface, at a usual size and at ten times that, and start-up."""

import argparse
import gc
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.breadth_parts import inputs, workshop
from benchmarks.breadth_parts.cases import Bench, Case
from benchmarks.breadth_parts.endpoint import endpoint
from benchmarks.breadth_parts.interfaces import Client, Commands, Library, served
from benchmarks.breadth_parts.lineups import LINEUPS, USUAL
from benchmarks.common import megabytes, report, show
from signqa.pipeline import Pipeline
from signqa.settings import variable

Row = dict[str, object]
EXAMPLES = 60  # in an epoch of training


def seconds(work: Callable[[], object]) -> float:
    gc.collect()  # or making the inputs could be paid for here
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(
    models: str, grows: str, size: int, cases: Callable[[int], Iterable[Case]]
) -> Iterator[Row]:
    print(f"{models}: {grows}", file=sys.stderr)
    usual, large = (
        {case[:2]: seconds(case.work) / case.items for case in cases(own)}
        for own in (size, 10 * size)
    )
    for key in usual:
        yield {
            "models": models,
            "grows": grows,
            "feature": key[0],
            "interface": key[1],
            "usual_us": round(1e6 * usual[key], 1),
            "tenfold_us": round(1e6 * large[key], 1),
            "growth": round(large[key] / usual[key], 2),
        }


def make_models() -> tuple[list[Row], dict[str, object]]:
    """The trainers' rows, and the seconds that each export took."""
    commands = Commands(Path("store").absolute())

    def export(kinds: Iterable[str]) -> dict[str, float]:
        run = partial(workshop.export, commands, trained_size=10 * EXAMPLES)
        return {kind: round(seconds(partial(run, kind)), 1) for kind in kinds}

    workshop.write_checkpoints()
    exports = export(workshop.PUBLISHED)
    rows = list(compare("all", "examples", EXAMPLES, partial(workshop.training, commands)))
    exports |= export(workshop.TRAINED)
    return rows, {"export_s": exports, "training_peak_mb": commands.peak_mb}


def first_ask(folder: Path) -> float:
    [photo] = inputs.saved(folder, [inputs.new_sign()])
    return seconds(partial(Commands(photo.with_name("store")).run, "ask", photo, "Quán tên gì?"))


def time_lineup(name: str, only: Iterable[str]) -> tuple[list[Row], dict[str, float]]:
    """Its rows, and its start-up and memory. It has a process to itself."""
    lineup, rows = LINEUPS[name], []
    for setting, bundle in lineup.bundles.items():
        os.environ[variable(setting)] = str(Path(bundle).absolute())
    with TemporaryDirectory() as scratch:
        folder, store = Path(scratch), Path(scratch, "store")
        figures = {"first_ask_s": statistics.median(first_ask(folder) for _ in range(3))}
        with served(store, figures, lineup.split) as http, Pipeline(store) as pipeline:
            bench = Bench(lineup, folder, Commands(store), Library(pipeline), Client(http))
            bench.warm()
            for grows in filter(lineup.usual.__contains__, only):
                rows += compare(name, grows, lineup.usual[grows], partial(bench.cases, grows))
    figures["command_peak_mb"] = bench.commands.peak_mb
    figures["python_peak_mb"] = megabytes(resource.getrusage(resource.RUSAGE_SELF))
    return rows, {key: round(value, 2) for key, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=USUAL, default=list(USUAL))
    parser.add_argument("--models", nargs="+", choices=LINEUPS, default=list(LINEUPS))
    parser.add_argument(
        "--folder", type=Path, help="keeps the trained models; a later run then times no training"
    )
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        (folder := args.folder or Path(scratch)).mkdir(exist_ok=True)
        with chdir(folder), endpoint(Path("agents.toml")):
            helps = (seconds(partial(Commands(folder).run, "--help")) for _ in range(5))
            help_seconds = round(statistics.median(helps), 2)
            wanted = (own for name in args.models for own in LINEUPS[name].bundles.values())
            rows, making = ([], {}) if all(map(os.path.exists, wanted)) else make_models()
            start_up = {}
            with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
                for name in args.models:
                    own, start_up[name] = pool.submit(time_lineup, name, args.only).result()
                    rows += own
    show([{"models": name} | own for name, own in start_up.items()])
    report(
        rows,
        **making,
        help_s=help_seconds,
        **start_up.pop("built-in", {}),
        other_models=start_up,
        worst_growth=max(row["growth"] for row in rows),
    )


if __name__ == "__main__":
    main()
