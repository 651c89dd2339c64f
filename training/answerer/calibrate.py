"""Fits an answerer's confidence to how often it is right on photos that it has not seen."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from signqa.answering.answerer import Answerer
from signqa.answering.calibration import Calibration, Group, log_odds
from signqa.answering.decoding import find
from signqa.scoring.answers import grade
from training.stored import StoredPhoto

# A group with few answers stays near the line that fits all of them.
_PULL = np.diag([30.0, 2.0])


def calibrate(answerer: Answerer, photos: Sequence[StoredPhoto]) -> Calibration:
    trials: dict[Group, list[tuple[float, bool]]] = defaultdict(list)
    for photo in photos:
        encoded = answerer.encode([(photo.reading, qa.question) for qa in photo.qa])
        for qa, item in zip(photo.qa, encoded, strict=True):
            found = find(item.context, item.windows)
            trials[found.group].append(
                (found.confidence, grade(found.answer, qa.answers, qa.type).exact)
            )
    common = fit_line([trial for own in trials.values() for trial in own], (1, 0))
    return Calibration({group: fit_line(own, common) for group, own in trials.items()})


def fit_line(trials: list[tuple[float, bool]], prior: tuple[float, float]) -> tuple[float, float]:
    """Logistic regression of being right on the confidence's log-odds."""
    inputs = np.array([(log_odds(confidence), 1) for confidence, _ in trials]).reshape(-1, 2)
    right, line = np.array([right for _, right in trials]), np.array(prior, float)
    # This bounds the loss's curvature, so that every step is downhill.
    curvature = inputs.T @ inputs / 4 + _PULL
    for _ in range(200):
        slope = inputs.T @ (1 / (1 + np.exp(-inputs @ line)) - right) + _PULL @ (line - prior)
        line -= np.linalg.solve(curvature, slope)
    return round(float(line[0]), 3), round(float(line[1]), 3)
