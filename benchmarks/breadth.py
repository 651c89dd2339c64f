"""Every feature through each interface, at a usual size and at ten times that, and start-up.

The `SIGNQA_*` variables choose other models; with `SIGNQA_CAPTIONER`, captioning is timed too.
"""

import argparse
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.breadth_parts import inputs
from benchmarks.breadth_parts.cases import Bench
from benchmarks.breadth_parts.interfaces import Client, Commands, Library, served
from benchmarks.common import megabytes, report
from signqa.pipeline import Pipeline

USUAL = {
    "photo_megapixels": 2,
    "lines_per_photo": 6,
    "questions_per_photo": 8,
    "questions_per_file": 60,
    "photos_per_corpus": 6,
    "clients": 8,
    "records_per_store": 5000,
}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def start_up(folder: Path) -> dict[str, float]:
    def first_ask(number: int) -> float:
        [photo] = inputs.saved(folder, [inputs.new_sign()])
        commands = Commands(folder / f"first-{number}")
        return seconds(lambda: commands.run("ask", photo, "Quán tên gì?"))

    helps = [seconds(lambda: Commands(folder).run("--help")) for _ in range(5)]
    return {
        "help_s": statistics.median(helps),
        "first_ask_s": statistics.median(map(first_ask, range(3))),
    }


def compare(bench: Bench, name: str) -> list[dict[str, object]]:
    usual, large = (
        {case[:2]: seconds(case.work) / case.items for case in getattr(bench, name)(size)}
        for size in (USUAL[name], 10 * USUAL[name])
    )
    return [
        {
            "grows": name,
            "feature": key[0],
            "interface": key[1],
            "usual_us": round(1e6 * usual[key], 1),
            "tenfold_us": round(1e6 * large[key], 1),
            "growth": round(large[key] / usual[key], 2),
        }
        for key in usual
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=USUAL, default=list(USUAL))
    args = parser.parse_args()
    with TemporaryDirectory() as name:
        folder, store = Path(name), Path(name, "store")
        figures = start_up(folder)
        with served(store, figures) as http, Pipeline(store) as pipeline:
            bench = Bench(folder, Commands(store), Library(pipeline), Client(http))
            # Or loading the models would count against the usual size, and hide growth.
            warming = inputs.saved(folder, [inputs.new_sign(), inputs.new_sign()])
            for face, photo in zip((bench.library, bench.client), warming, strict=True):
                face.read([photo])
                face.ask([(photo, "Quán tên gì?")])
            rows = [row for grows in args.only for row in compare(bench, grows)]
    figures["command_peak_mb"] = bench.commands.peak_mb
    figures["python_peak_mb"] = megabytes(resource.getrusage(resource.RUSAGE_SELF))
    rounded = {name: round(value, 2) for name, value in figures.items()}
    report(rows, **rounded, worst_growth=max(row["growth"] for row in rows))


if __name__ == "__main__":
    main()
