"""Reading speed, quality and memory, beside RapidOCR's defaults on the same photos.

Each reader is one whole process, start-up included, that reads every photo into an empty store.
The last line of output is the table in JSON.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import get_args

from benchmarks.common import SIGNQA, add_gold_arguments, load_photos, megabytes, report
from signqa.scoring.words import score_words
from signqa.settings import Quality

RAPIDOCR = """
import json, sys
from rapidocr import RapidOCR
engine = RapidOCR(params={"Global.log_level": "error"})
for photo in sys.argv[1:]:
    print(json.dumps({"lines": [{"text": text} for text in engine(photo).txts or ()]}))
"""


def run(command: list[str | Path]) -> tuple[list[list[str]], float, int]:
    """Each photo's lines, the seconds taken, and the peak memory in MB."""
    with tempfile.TemporaryDirectory() as store:
        variables = {**os.environ, "SIGNQA_STORE": store, "ORT_DISABLE_TELEMETRY": "1"}
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.PIPE, env=variables)
        rows = [json.loads(row) for row in process.stdout or ()]
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit(f"{command[0]} failed")
    return [[line["text"] for line in row["lines"]] for row in rows], seconds, megabytes(usage)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_gold_arguments(parser)
    parser.add_argument("--quality", nargs="*", choices=get_args(Quality), default=["balanced"])
    args = parser.parse_args()
    photos = load_photos(args)
    paths = [photo.image for photo in photos]
    commands = {"RapidOCR defaults": [sys.executable, "-c", RAPIDOCR, *paths]}
    for quality in args.quality:
        commands[f"signqa {quality}"] = [SIGNQA, "read", "--json", "--quality", quality, *paths]
    results = {name: run(command) for name, command in commands.items()}
    rows = []
    for name, (lines, seconds, peak) in results.items():
        scores = score_words([photo.lines for photo in photos], lines)
        rows.append(
            {
                "reader": name,
                "word_recall": round(scores.recall, 1),
                "word_precision": round(scores.precision, 1),
                "photos_per_second": round(len(photos) / seconds, 2),
                "speed_ratio": round(results["RapidOCR defaults"][1] / seconds, 2),
                "peak_mb": peak,
            }
        )
    report(rows)


if __name__ == "__main__":
    main()
