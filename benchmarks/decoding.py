"""flan-t5-base on generated sign questions, beside transformers and CTranslate2 int8.

Every engine goes from text to text, greedily, on every core: one question at a time, and then all
at once, to batch as it likes. The last line of output is JSON.
"""

import argparse
import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean, median

from platformdirs import user_cache_path

from benchmarks.common import report
from benchmarks.decoding_engines import MODEL, CTranslate2, Ours, Transformers
from benchmarks.decoding_questions import Sign, signs
from signqa.backends.graph import CORES
from signqa.batching import batches
from signqa.text import canonical

Engine = Callable[[Sequence[Sign]], list[str]]
TURN = 30  # lone questions. Engines take turns, so that a slow spell of the machine hits them all
# A batch that is over in a few seconds is run again, in turns, and the median counts.
BATCH_ROUNDS, STEADY_SECONDS = 5, 10
OURS, CT2, CT2_APART = "signqa int8", "CTranslate2 int8", "CTranslate2 int8, a batch a core"


def reference_answers(asked: Sequence[Sign], cache: Path) -> list[str]:
    """Those of transformers in fp32."""
    path = cache / f"answers-{hashlib.sha256(repr(asked).encode()).hexdigest()[:16]}.json"
    if not path.exists():
        path.write_text(json.dumps(Transformers()(asked)))
    return json.loads(path.read_text())


def race(
    entrants: dict[tuple[str, str], Engine], asked: Sequence[Sign]
) -> dict[tuple[str, str], tuple[float, list[str]]]:
    """For each engine and mode, its answers a second and its answers."""
    seconds, answers = defaultdict(list), defaultdict(list)

    def run(key: tuple[str, str], calls: list[Sequence[Sign]]) -> list[str]:
        start = time.perf_counter()
        found = [answer for call in calls for answer in entrants[key](call)]
        seconds[key].append(time.perf_counter() - start)
        return found

    for engine in entrants.values():
        engine(asked[:2])
    singles, batched = ([key for key in entrants if key[1] == x] for x in ("single", "batch"))
    for part in batches(asked, TURN):
        for key in singles:
            answers[key] += run(key, list(batches(part, 1)))
    for _ in range(BATCH_ROUNDS):
        for key in batched:
            if not seconds[key] or min(seconds[key]) < STEADY_SECONDS:
                answers[key] = run(key, [asked])
    taken = {key: (sum if key in singles else median)(seconds[key]) for key in entrants}
    return {key: (len(asked) / taken[key], answers[key]) for key in entrants}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=210)
    parser.add_argument("--seed", type=int, default=0, help="of the questions")
    parser.add_argument("--skip-transformers", action="store_true", help="do not time it")
    parser.add_argument(
        "--cache",
        type=Path,
        default=user_cache_path("signqa", appauthor=False) / "bench-decoding",
        help="keeps the converted models and the fp32 answers (default: %(default)s)",
    )
    parser.add_argument("--prepare", action="store_true", help="fill the cache, and time nothing")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    asked = signs(args.questions, args.seed)
    wanted = reference_answers(asked, args.cache)
    ours, ct2 = Ours(args.cache), CTranslate2(args.cache, workers=1)
    if args.prepare:
        return
    entrants: dict[tuple[str, str], Engine] = {
        (OURS, "single"): ours,
        (OURS, "batch"): Ours(args.cache),
        (f"{OURS}, no drafts", "single"): Ours(args.cache, drafts=False),
        (CT2, "single"): ct2,
        (CT2_APART, "batch"): CTranslate2(args.cache, workers=CORES),
        (CT2, "batch"): ct2,
    }
    if not args.skip_transformers:
        eager = Transformers()
        entrants |= {("transformers fp32", mode): eager for mode in ("single", "batch")}
    results = race(entrants, asked)
    speed = {key: rate for key, (rate, _) in results.items()}
    same = {key: fmean(map(str.__eq__, got, wanted)) for key, (_, got) in results.items()}
    rows = [
        dict(zip(("engine", "mode"), key, strict=True))
        | {"answers_per_second": round(speed[key], 2), "agreement": round(same[key], 3)}
        for key in entrants
    ]
    counts, texts = ours.counts, [canonical(" ".join(sign.lines)) for sign in asked]
    copied = [f" {canonical(a)}" in f" {text}" for a, text in zip(wanted, texts, strict=True)]
    report(
        rows,
        model=MODEL,
        questions=len(asked),
        threads=CORES,
        not_copied=round(1 - fmean(copied), 3),
        tokens_per_answer=round(counts["tokens"] / counts["answers"], 2),
        steps_per_answer=round(counts["steps"] / counts["answers"], 2),
        draft_acceptance=round(counts["accepted"] / max(counts["drafted"], 1), 3),
        single_vs_ct2=round(speed[OURS, "single"] / speed[CT2, "single"], 2),
        batch_vs_ct2=round(
            speed[OURS, "batch"] / max(speed[CT2, "batch"], speed[CT2_APART, "batch"]), 2
        ),
        batch_vs_ct2_one_worker=round(speed[OURS, "batch"] / speed[CT2, "batch"], 2),
        agreement=round(min(same[OURS, "single"], same[OURS, "batch"]), 3),
    )


if __name__ == "__main__":
    main()
