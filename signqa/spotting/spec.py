"""What a SwinTextSpotter bundle holds. The defaults are those of the VinText configuration."""

from typing import Annotated

from pydantic import BaseModel, Field, PositiveInt

KIND = "swintextspotter"
SPEC = "spotter.json"
GRAPHS = DETECTOR, RECOGNISER, STEP = "detector", "recogniser", "step"
STRIDE = 32  # of the coarsest level; photos are padded to a multiple of it
SELECTED = 100  # proposals that the recogniser attends to
MAX_SYMBOLS = 100


class SpotterSpec(BaseModel, frozen=True):
    """The settings that a checkpoint does not record."""

    short_side: PositiveInt = 1000
    long_side: PositiveInt = 1824
    min_score: Annotated[float, Field(ge=0, le=1)] = 0.5

    def seen_size(self, width: int, height: int) -> tuple[int, int]:
        # The order of operations is detectron2's: another would round some sizes differently.
        short, long = (
            self.short_side * 1.0,
            self.short_side / min(width, height) * max(width, height),
        )
        if long > self.long_side:
            short, long = (side * (self.long_side / long) for side in (short, long))
        short, long = max(int(short + 0.5), 1), int(long + 0.5)
        return (long, short) if height < width else (short, long)
