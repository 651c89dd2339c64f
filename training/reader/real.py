"""Real training crops: detected lines, labelled by matching them to the photo's transcript."""

import json
import random
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from rapidfuzz import fuzz, process

from export.recogniser import Recogniser
from signqa.backends.graph import Array
from signqa.errors import BadImage
from signqa.images import decode
from signqa.reading.alphabet import INDEX
from signqa.reading.crops import HEIGHT, cut, extent, natural_width
from signqa.reading.ctc import best_path
from signqa.reading.detector import Detector
from signqa.text import normalise, strip_marks
from training.labelled import LabelledPhoto
from training.loop import mixed_precision

_MIN_SIMILARITY = 72


@dataclass(frozen=True)
class RealLine:
    """`gaps` says where words part, as shares of the length; it is empty where that is unsure."""

    photo: Path
    quad: list[list[float]]
    text: str
    gaps: list[float]


def _bare(text: str) -> str:
    return strip_marks(text).lower().replace(" ", "")


@lru_cache(1)  # all of a photo's lines are matched in a row
def _runs(transcript: str) -> list[tuple[str, int]]:
    """Each run of up to 30 words, with its bare length."""
    words = normalise(transcript).split()
    ends = [0, *accumulate(len(_bare(word)) for word in words)]
    return [
        (" ".join(words[start:end]), ends[end] - ends[start])
        for start in range(len(words))
        for end in range(start + 1, min(start + 30, len(words)) + 1)
    ]


def match_transcript(read: str, transcript: list[str]) -> str | None:
    """The run of transcript words that a rough reading stands for, if one is close."""
    length = len(_bare(read))
    # A match of another length would teach the model to invent or skip letters.
    slack = (length + 4) // 9
    runs = [run for run, own in _runs(" ".join(transcript)) if abs(own - length) <= slack]
    close = process.extract(read, runs, scorer=fuzz.ratio, processor=_bare, limit=8)
    if not close or close[0][1] < _MIN_SIMILARITY:
        return None
    best = max(close, key=lambda match: (match[1], fuzz.ratio(match[0], read)))[0]
    return best if set(best) <= INDEX.keys() else None


def _decoded(path: Path) -> Array:
    try:
        return decode(path.read_bytes())
    except BadImage as error:
        raise BadImage(f"{path}: {error}") from error


def mine(
    photos: list[LabelledPhoto], model: Recogniser, pixels: int, cache: Path
) -> list[RealLine]:
    """Labels the photos' lines with the model as it stands, once for each `cache` file."""
    if not cache.exists():
        detector = Detector()
        found = []
        # By number, so that a run resumes after its photos have moved.
        for number, photo in enumerate(photos):
            if not photo.lines:
                continue
            image = _decoded(photo.image)
            for quad in detector.detect(image, pixels):
                with torch.no_grad(), mixed_precision():
                    log_probs = model(torch.from_numpy(cut(image, quad))[None])[0].numpy()
                read = best_path(log_probs)
                if text := match_transcript(read.text, photo.lines):
                    gaps = [
                        (read.columns[i] + 0.5) / len(log_probs)
                        for i, character in enumerate(read.text)
                        if character == " "
                    ]
                    agree = list(map(len, read.text.split(" "))) == list(map(len, text.split()))
                    found.append([number, quad.tolist(), text, gaps if agree else []])
        cache.with_suffix(".part").write_text(json.dumps(found))
        cache.with_suffix(".part").replace(cache)
    return [
        RealLine(photos[number].image, *rest) for number, *rest in json.loads(cache.read_text())
    ]


class RealCrops:
    """Keeps only a small patch around each line in memory."""

    def __init__(self) -> None:
        self._patches: list[tuple[Array, Array, RealLine]] = []

    def __len__(self) -> int:
        return len(self._patches)

    def add(self, lines: list[RealLine]) -> None:
        load = lru_cache(1)(_decoded)
        for line in lines:
            image = load(line.photo)
            quad = np.array(line.quad, np.float32)
            length, height = extent(quad)
            # The patch is the line in the middle of a frame twice as tall, cut as two strips.
            along, down = (quad[1] - quad[0]) * height / length / 2, (quad[3] - quad[0]) / 2
            upper = np.array([quad[0] - along - down, quad[1] + along - down])
            width = natural_width(quad) + HEIGHT
            strips = [
                cut(image, np.concatenate([edge, edge[::-1] + 2 * down]), width)
                for edge in (upper, upper + 2 * down)
            ]
            left, right, top, bottom = HEIGHT / 2, width - HEIGHT / 2, HEIGHT / 2, 1.5 * HEIGHT
            inner = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
            self._patches.append((np.concatenate(strips), inner, line))

    def draw(self, rng: random.Random) -> tuple[Array, Array, str]:
        """A patch, and the corners and text of its line or of some of the line's words."""
        patch, quad, line = rng.choice(self._patches)
        if not line.gaps or rng.random() < 0.3:
            return patch, quad, line.text
        words, edges = line.text.split(), [0, *line.gaps, 1]
        count = min(rng.choice((1, 1, 2, 3, 5)), len(words))
        start = rng.randint(0, len(words) - count)
        part = quad.copy()
        part[[0, 3], 0] = np.interp(edges[start], (0, 1), quad[:2, 0])
        part[[1, 2], 0] = np.interp(edges[start + count], (0, 1), quad[:2, 0])
        return patch, part, " ".join(words[start : start + count])
