"""The share of questions that a cascade would escalate, against the local answerer's accuracy.

No endpoint is called. What one would add depends on its exact match on the escalated questions:
it must beat `local EM escalated`, and cannot lift the total past `ceiling`.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.common import add_gold_arguments, load_photos, report
from signqa.agents.cascade import escalates
from signqa.batching import unwrap
from signqa.pipeline import Pipeline
from signqa.scoring.answers import grade
from signqa.scoring.summary import percent


def row(threshold: float, scored: list[tuple[float, bool]]) -> dict[str, object]:
    marked = [(escalates(confidence, threshold), exact) for confidence, exact in scored]
    kept, sent = ([exact for own, exact in marked if own == side] for side in (False, True))
    return {
        "threshold": threshold,
        "escalated": percent(own for own, _ in marked),
        "local_EM_kept": percent(kept) if kept else None,
        "local_EM_escalated": percent(sent) if sent else None,
        "ceiling": percent(own or exact for own, exact in marked),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_gold_arguments(parser)
    parser.add_argument("--store", type=Path, metavar="DIR", help="default: a temporary one")
    args = parser.parse_args()
    asked = [(photo.image, qa) for photo in load_photos(args) for qa in photo.qa]
    with tempfile.TemporaryDirectory() as scratch, Pipeline(args.store or scratch) as pipeline:
        answers = map(unwrap, pipeline.ask_stream((image, qa.question) for image, qa in asked))
        scored = [
            (found.confidence, grade(found.answer, qa.answers, qa.type.lower()).exact)
            for found, (_, qa) in zip(answers, asked, strict=True)
        ]
    report([row(step / 10, scored) for step in range(10)], questions=len(scored))


if __name__ == "__main__":
    main()
