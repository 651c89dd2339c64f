"""flan-t5-base on generated sign questions, beside transformers and CTranslate2 int8.

Every engine goes from text to text, greedily, on every core: one question at a time, and then all
at once, to batch as it likes. The last line of output is JSON.
"""

import argparse
import hashlib
import json
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median

from platformdirs import user_cache_path

from benchmarks.common import report
from benchmarks.decoding_parts.engines import MODEL, CTranslate2, Ours, Transformers
from benchmarks.decoding_parts.questions import Sign, signs
from signqa.backends.graph import CORES
from signqa.batching import batches
from signqa.text import canonical

TURN = 30  # lone questions. Engines take turns, so that a slow spell of the machine hits them all
# A batch that is over in a few seconds is run again, in turns, and the median counts.
BATCH_ROUNDS, STEADY_SECONDS = 5, 10
EAGER_QUESTIONS = 60  # transformers is timed on the first few, as it would take minutes over all
OURS, CT2, CT2_APART = "signqa int8", "CTranslate2 int8", "CTranslate2 int8, a batch a core"


def reference_answers(asked: Sequence[Sign], cache: Path) -> list[str]:
    """Those of transformers in fp32."""
    path = cache / f"answers-{hashlib.sha256(repr(asked).encode()).hexdigest()[:16]}.json"
    if not path.exists():
        path.write_text(json.dumps(Transformers()(asked)))
    return json.loads(path.read_text())


@dataclass
class Entrant:
    """An engine in one mode, and what it has done so far."""

    engine: Callable[[Sequence[Sign]], list[str]]
    asked: Sequence[Sign]
    seconds: list[float] = field(default_factory=list)
    answers: list[str] = field(default_factory=list)

    def answer(self, calls: Iterable[Sequence[Sign]]) -> list[str]:
        start = time.perf_counter()
        found = [answer for call in calls for answer in self.engine(call)]
        self.seconds.append(time.perf_counter() - start)
        return found


def race(singles: dict[str, Entrant], batched: dict[str, Entrant], count: int) -> None:
    for entrant in *singles.values(), *batched.values():
        entrant.engine(entrant.asked[:2])
    for start in range(0, count, TURN):
        for entrant in singles.values():
            entrant.answers += entrant.answer(batches(entrant.asked[start : start + TURN], 1))
    for _ in range(BATCH_ROUNDS):
        for entrant in batched.values():
            if min(entrant.seconds, default=0) < STEADY_SECONDS:
                entrant.answers = entrant.answer([entrant.asked])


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
    singles = {
        OURS: Entrant(ours, asked),
        f"{OURS}, no drafts": Entrant(Ours(args.cache, drafts=False), asked),
        CT2: Entrant(ct2, asked),
    }
    batched = {
        OURS: Entrant(Ours(args.cache), asked),
        CT2_APART: Entrant(CTranslate2(args.cache, workers=CORES), asked),
        CT2: Entrant(ct2, asked),
    }
    if not args.skip_transformers:
        eager = Transformers()
        for entrants in singles, batched:
            entrants["transformers fp32"] = Entrant(eager, asked[:EAGER_QUESTIONS])
    race(singles, batched, len(asked))
    rows, speed, same = [], {}, {}
    for mode, entrants, taken in ("single", singles, sum), ("batch", batched, median):
        for name, entrant in entrants.items():
            speed[name, mode] = len(entrant.asked) / taken(entrant.seconds)
            same[name, mode] = fmean(map(str.__eq__, entrant.answers, wanted))
            rows.append(
                {
                    "engine": name,
                    "mode": mode,
                    "questions": len(entrant.asked),
                    "answers_per_second": round(speed[name, mode], 2),
                    "agreement": round(same[name, mode], 3),
                }
            )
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
