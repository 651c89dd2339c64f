"""How often a running server copies the shop's name into its captions of generated signs."""

import argparse
import json
import sys
from pathlib import Path

import httpx

from benchmarks.common import report
from signqa.captioning.files import read_references
from signqa.captioning.scores import score_captions
from signqa.text import words
from training.captioning.signs import CAPTIONS

GOAL = 0.7


def names_in(folder: Path) -> dict[str, str]:
    rows = json.loads((folder / CAPTIONS).read_bytes()).values()
    return {row["image_id"]: row["name"] for row in rows}


def spaced(text: str) -> str:
    """So that `in` finds whole words, in any case but with every mark."""
    return f" {' '.join(words(text))} "


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("unseen", type=Path, help="from `signqa train captioned-signs`")
    parser.add_argument("trained_on", type=Path, help="the same, with another seed")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    args = parser.parse_args()
    names, known = names_in(args.unseen), set(map(spaced, names_in(args.trained_on).values()))
    trials, captions = [], []
    with httpx.Client(base_url=args.url, timeout=120, trust_env=False) as client:
        for image, name in zip(names, map(spaced, names.values()), strict=True):
            photo = {"image": (args.unseen / f"{image}.jpg").read_bytes()}
            found = client.post("/v1/caption", files=photo).raise_for_status().json()
            lines = client.get(f"/v1/images/{found['image_id']}").raise_for_status().json()["lines"]
            pointed, read = (" ".join(x["text"] for x in own) for own in (found["evidence"], lines))
            copied = name in spaced(found["caption"]) and name in spaced(pointed)
            trials.append((name not in known, name in spaced(read), copied))
            captions.append(found["caption"])
    rows = [
        {
            "signs": label,
            "count": len(own),
            "name_read": round(sum(trial[1] for trial in own) / len(own), 3),
            "name_copied": round(sum(trial[2] for trial in own) / len(own), 3),
        }
        for label, own in (("all", trials), ("new names", [x for x in trials if x[0]]))
        if own
    ]
    scores = score_captions(captions, list(read_references(args.unseen / CAPTIONS).values()))
    report(rows, **{name: round(score, 3) for name, score in scores.items()}, examples=captions[:5])
    sys.exit(sum(trial[2] for trial in trials) < GOAL * len(trials))


if __name__ == "__main__":
    main()
