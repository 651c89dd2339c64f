"""Turns the model's own confidence into the chance that an answer is exactly right."""

import math
from typing import Literal

from pydantic import RootModel

CALIBRATION = "calibration.json"
Group = Literal["span", "null", "colour", "choice"]
_EDGE = 1e-4


def log_odds(chance: float) -> float:
    chance = min(max(chance, _EDGE), 1 - _EDGE)
    return math.log(chance / (1 - chance))


class Calibration(RootModel[dict[Group, tuple[float, float]]]):
    """A slope and an intercept on the log-odds, for each group of answers that has been fitted."""

    def apply(self, group: Group, confidence: float) -> float:
        slope, intercept = self.root.get(group, (1, 0))
        return 1 / (1 + math.exp(-slope * log_odds(confidence) - intercept))
